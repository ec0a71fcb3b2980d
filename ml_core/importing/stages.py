"""The import stage and the preview endpoint, which parse files outside the web process."""

from pathlib import Path

from ml_core.importing.source import Source
from ml_core.pipeline.context import Context
from ml_core.pipeline.inference import InferenceEndpoint
from ml_core.pipeline.scores import Scores
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import Stage

ROW_COUNT_SCORE = "rows"


class ImportSettings(Settings):
    """The settings of an import job or a preview.

    Attributes:
        folders: The directories from which files may be read.
        nonce: A random value. A job's key cannot cover the bytes of `sources`, so this keeps two
            imports from sharing a key.
    """

    kind: str
    sources: list[Source]
    folders: list[str]
    nonce: str = ""

    @property
    def allowed_directories(self) -> list[Path]:
        return [Path(directory) for directory in self.folders]


def run_import(settings: ImportSettings, context: Context) -> Scores:
    """Write the corpus and its profile to `context.output`."""
    from ml_core.corpora.profile import write_profile
    from ml_core.importing.importer import import_corpus
    from ml_core.pipeline.saved_state import StateCheckpoints

    corpus = import_corpus(
        settings.kind,
        settings.sources,
        context.output,
        allowed_directories=settings.allowed_directories,
        on_progress=context.report_progress,
        checkpoints=StateCheckpoints(context),
    )
    write_profile(corpus)
    return {ROW_COUNT_SCORE: corpus.rows}


IMPORT = Stage(
    name="import",
    version=1,
    settings=ImportSettings,
    function="ml_core.importing.stages:run_import",
    queue="cpu",
    inputs=(),
)
PREVIEW_ENDPOINT = InferenceEndpoint(
    name="preview",
    query=ImportSettings,
    function="ml_core.importing.preview:preview_import",
    timeout_seconds=60,
)
