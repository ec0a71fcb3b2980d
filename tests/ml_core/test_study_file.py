"""Reading study files."""

from pathlib import Path

import pytest

from ml_core import registry
from ml_core.errors import UserError
from ml_core.sample import STUDY_FILES
from ml_core.study_file import CorpusEntry, read_study_file

EXAMPLE_FILES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
EXPONENTIAL_ALIASES = "a0: &a0 [0, 0]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(40)
)


def test_examples_directory_has_study_files():
    assert EXAMPLE_FILES


@pytest.mark.parametrize("path", [*EXAMPLE_FILES, *STUDY_FILES], ids=lambda path: path.stem)
def test_example_uses_existing_settings_and_roles(path):
    study = read_study_file(path)

    roles = registry.get_study_type(study.type).roles(study.resolve_settings())

    assert set(study.corpora) <= {role.name for role in roles}
    assert study.resolve_sweep() == study.sweep


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("type: evaluation\ncorpora: {}\ntype: vokenization", "type is set twice"),
        ("type: [", "not valid YAML"),
        ("type: evaluation\ncorpra: {}", "Did you mean corpora"),
        ("type: vokenisation\ncorpora: {}", "No such study type"),
        pytest.param("type: " + "[" * 5000, "nested more than 20 levels", id="deep"),
        pytest.param(EXPONENTIAL_ALIASES, "more than 20,000 values", id="aliases"),
        ("type: &name [*name]", "more than 20,000 values"),
        pytest.param("type: " + "9" * 5000, "not valid YAML", id="digits"),
        ("type: vokenization\ncorpora: {}\nsettings: {model: {layers: 1000000}}", "is 256"),
        ('type: evaluation\ncorpora: {a: {name: a, sources: "a\\0"}}', "null character"),
    ],
)
def test_read_study_file_reports_cause_of_error(tmp_path, content, expected_message):
    path = tmp_path / "study.yaml"
    path.write_text(content)

    with pytest.raises(UserError, match=expected_message) as error:
        read_study_file(path).resolve_settings()
    assert str(tmp_path) not in str(error.value)


def test_read_study_file_parses_norwegian_code_and_exponent_notation(tmp_path):
    path = tmp_path / "study.yaml"
    content = (
        "type: vokenization\n"
        "corpora: {}\n"
        "settings: {languages: [no, EN], umap: no, pretraining: {learning_rate: 1e-3}}"
    )
    path.write_text(content, encoding="utf-8-sig", newline="\r\n")

    settings = read_study_file(path).resolve_settings()

    assert settings.languages == ["no", "en"]
    assert settings.umap is False
    assert settings.pretraining.learning_rate == 0.001


def test_read_study_file_expands_aliases(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("type: evaluation\ncorpora: {}\nsettings: {tasks: {a: &a {epochs: 7}, b: *a}}")

    assert read_study_file(path).resolve_settings().tasks["b"].epochs == [7]


def test_resolve_sources_treats_unknown_user_as_directory_name():
    entry = CorpusEntry(name="text", sources="~no-such-user/text")

    assert entry.resolve_sources(Path("/data"))[0].path == "/data/~no-such-user/text"
