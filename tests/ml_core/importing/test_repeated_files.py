"""Files that several sources lead to, and files in a format that no reader supports."""

import pytest

from ml_core.errors import UserError
from ml_core.importing.importer import import_corpus
from ml_core.importing.read_context import FileSkipReason
from ml_core.importing.source import Source
from tests.support.files import encode_zip

TEXT = b"a dog runs\na cat sleeps\n"


@pytest.mark.parametrize(
    "paths",
    [
        ["text/en.txt", "text/en.txt"],
        ["text", "text/../text/en.txt"],
        ["text.zip", "text.zip"],
    ],
)
def test_import_reads_a_repeated_file_once_and_lists_it(tmp_path, paths):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/en.txt").write_bytes(TEXT)
    (tmp_path / "text.zip").write_bytes(encode_zip({"en.txt": TEXT}))

    corpus = import_corpus("text", [tmp_path / path for path in paths], tmp_path / "corpus")

    assert corpus.rows == 2
    assert corpus.manifest.files[1].skip_reason == FileSkipReason.REPEATED


def test_import_reads_a_file_again_with_other_options(tmp_path):
    path = tmp_path / "en.txt"
    path.write_bytes(TEXT)
    sources = [path, Source(path=str(path), split="dev")]

    assert import_corpus("text", sources, tmp_path / "corpus").rows == 4


@pytest.mark.parametrize(
    ("kind", "file_name", "content", "expected"),
    [
        ("classification", "en.xls", b"\xd0\xcf\x11\xe0\0\0", "Save it as .xlsx or .csv"),
        ("text", "en.pdf", b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", "Export its text"),
    ],
)
def test_import_names_the_remedy_for_an_unsupported_format(
    tmp_path, kind, file_name, content, expected
):
    (tmp_path / file_name).write_bytes(content)

    with pytest.raises(UserError, match=expected):
        import_corpus(kind, [tmp_path / file_name], tmp_path / "corpus")
