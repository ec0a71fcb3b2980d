"""The sample studies, which are launched on the first start."""

import tempfile
import threading
from pathlib import Path

from ml_core import sample
from ml_core.importing.source import Source
from ml_core.sample import emoji
from ml_core.sample.generator import CORPUS_DIRECTORIES, SampleGenerator
from ml_core.study_file import read_study_file
from webapp.accounts.models import User
from webapp.core import home
from webapp.corpora.services import find_or_register_corpus, import_temporarily
from webapp.studies.models import Study
from webapp.studies.study_files import launch_study_file

# While this file exists in the home directory, deleted samples are not launched again.
MARKER_FILE = "sample-launched"
STUDY_NAMES = [f"sample-{path.stem}" for path in sample.STUDY_FILES]

launch_in_progress = threading.Event()  # `vokenlab up` serves pages from the same process


def _register_sample_corpora(user: User) -> None:
    with tempfile.TemporaryDirectory() as data_directory:
        generator = SampleGenerator(emoji.load_emoji_concepts(), Path(data_directory))
        generator.write(lines=6000, examples=600)
        for name, kind in CORPUS_DIRECTORIES.items():
            sources = [Source(path=f"{data_directory}/{name}")]
            with import_temporarily(kind, sources, generated=True) as stored_corpus:
                find_or_register_corpus(f"sample-{name}", stored_corpus, [], user)


def launch_samples(user: User) -> None:
    """Register the sample corpora and launch the sample studies as `user`, once per home."""
    marker_path = home.resolve_path(MARKER_FILE)
    if marker_path.exists():
        return
    launch_in_progress.set()
    try:
        _register_sample_corpora(user)
        for path in sample.STUDY_FILES:
            study_file = read_study_file(path)
            if not Study.objects.filter(name=study_file.name).exists():
                launch_study_file(study_file, path.parent, user)
    finally:
        launch_in_progress.clear()
    marker_path.touch()
