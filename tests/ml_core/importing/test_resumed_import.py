import csv
import os
import shutil
from unittest import mock

import pytest
from PIL import Image

from ml_core.corpora.store import IMAGES_FILE, Corpus
from ml_core.importing import image_store
from ml_core.importing.source import Source
from ml_core.importing.stages import IMPORT, ImportSettings
from ml_core.pipeline.context import Context, StageStopped

IMAGE_COUNT = 400
STOPPED_IMAGE_COUNT = 256  # two batches


@pytest.fixture
def source_directory(tmp_path):
    """A table of distinct images, and then a duplicate of one, and a missing one."""
    directory = tmp_path / "source"
    directory.mkdir()
    for number in range(IMAGE_COUNT):
        Image.new("RGB", (2, 2), (number % 256, number // 256, 0)).save(directory / f"{number}.png")
    shutil.copy(directory / "0.png", directory / f"{IMAGE_COUNT}.png")
    with (directory / "en.csv").open("w", newline="") as file:
        rows = [(f"{number}.png", f"Color {number}") for number in range(IMAGE_COUNT + 2)]
        csv.writer(file).writerows([("image", "caption"), *rows])
    return directory


def run_import(source, directory, previous_attempts=(), stop_after=None, **options):
    """Return the manifest and the images of the corpus, and how many images were decoded."""
    settings = ImportSettings(
        kind="captions", sources=[Source(path=str(source))], folders=[str(source.parent)]
    )
    decoded = []
    validate_image = image_store.validate_image
    context = Context(
        {},
        directory,
        previous_attempts,
        stop_requested=lambda: len(decoded) == stop_after,
        **options,
    )
    with mock.patch.object(
        image_store, "validate_image", lambda data: decoded.append(validate_image(data))
    ):
        IMPORT.run(settings, context)
    corpus = Corpus.open(context.output)
    return (corpus.manifest, corpus.images.to_pylist()), len(decoded)


@pytest.fixture
def stopped_attempt(source_directory, tmp_path):
    with pytest.raises(StageStopped):
        run_import(source_directory, tmp_path / "stopped", stop_after=STOPPED_IMAGE_COUNT)
    return tmp_path / "stopped"


def test_resumed_import_reads_only_new_image_files(source_directory, stopped_attempt, tmp_path):
    expected, _ = run_import(source_directory, tmp_path / "uninterrupted")
    for number in range(STOPPED_IMAGE_COUNT):
        path = source_directory / f"{number}.png"
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    corpus, decoded_count = run_import(
        source_directory, tmp_path / "resumed", [stopped_attempt], checkpoint_seconds=0
    )

    assert corpus == expected
    assert decoded_count == IMAGE_COUNT - STOPPED_IMAGE_COUNT
    assert not (stopped_attempt / "output" / IMAGES_FILE).exists()


def test_resumed_import_reads_replaced_image_files(source_directory, stopped_attempt, tmp_path):
    same_size_path = source_directory / "1.png"
    same_size_path.write_bytes(bytes(same_size_path.stat().st_size))
    same_time_path = source_directory / "2.png"
    status = same_time_path.stat()
    Image.new("RGB", (64, 64), "blue").save(same_time_path)
    os.utime(same_time_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    expected, _ = run_import(source_directory, tmp_path / "uninterrupted")

    corpus, _ = run_import(source_directory, tmp_path / "resumed", [stopped_attempt])

    assert corpus == expected


def test_resumed_import_replaces_damaged_images(source_directory, stopped_attempt, tmp_path):
    expected, _ = run_import(source_directory, tmp_path / "uninterrupted")
    path = stopped_attempt / "output" / IMAGES_FILE
    content = path.read_bytes().replace(b"IDAT", b"XXXX", 3)
    path.write_bytes(content[: len(content) * 3 // 4])

    corpus, _ = run_import(source_directory, tmp_path / "resumed", [stopped_attempt])

    assert corpus == expected


def test_import_without_a_checkpoint_leaves_no_files(source_directory, tmp_path):
    with pytest.raises(StageStopped):
        run_import(source_directory, tmp_path / "stopped", stop_after=0)

    assert list((tmp_path / "stopped").iterdir()) == []
