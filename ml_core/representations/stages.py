"""The stages that evaluate sentence representations: retrieval and UMAP."""

from ml_core.core.fields import Precision
from ml_core.pipeline.model_references import ModelRef
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import Stage, StageInput

MAX_INPUT_LENGTH = 256  # in tokens, including special tokens


class RetrievalInputSettings(Settings):
    """Which sentences retrieval reads, and how it tokenizes them.

    Attributes:
        model: The encoder, or None if it is the output of the job passed as the input `encoder`.
        source_language: The language of the candidates. Every other language supplies queries.
        max_sentences: The maximum number of distinct sentences per language.
        max_length: Longer inputs are truncated, as are those that exceed the encoder's positions.
    """

    model: ModelRef | None
    source_language: str
    max_sentences: int = 5000
    max_length: int = MAX_INPUT_LENGTH


class SentenceRetrievalSettings(RetrievalInputSettings):
    """The settings of sentence retrieval with one encoder."""

    precision: Precision


class UmapSettings(Settings):
    """UMAP's `n_neighbors`, `min_dist` and `random_state`."""

    neighbours: int = 15
    min_distance: float = 0.1
    seed: int = 0


SENTENCE_RETRIEVAL = Stage(
    name="sentence-retrieval",
    version=1,
    settings=SentenceRetrievalSettings,
    function="ml_core.representations.sentence_retrieval:run_sentence_retrieval",
    inputs=(StageInput("text"), StageInput("encoder", required=False)),
)
RETRIEVAL_COVERAGE = Stage(
    name="retrieval-coverage",
    version=1,
    settings=RetrievalInputSettings,
    function="ml_core.representations.sentence_retrieval:measure_retrieval_coverage",
    queue="cpu",
    inputs=SENTENCE_RETRIEVAL.inputs,
)
SENTENCE_VECTORS = Stage(
    name="sentence-vectors",
    version=1,
    settings=SentenceRetrievalSettings,
    function="ml_core.representations.sentence_retrieval:save_sentence_vectors",
    inputs=SENTENCE_RETRIEVAL.inputs,
)
UMAP = Stage(
    name="umap",
    version=2,
    settings=UmapSettings,
    function="ml_core.representations.projection:project_sentences",
    queue="cpu",
    inputs=(StageInput("vectors"),),
)
