"""The stages of a vokenization study and their settings, in the order of the data flow."""

from typing import Annotated

from ml_core.core.fields import NotInKey, Precision
from ml_core.encoders.architecture import Architecture
from ml_core.finetuning.settings import GridPoint
from ml_core.pipeline.model_references import ModelRef
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import PeerGroup, Stage, StageInput
from ml_core.representations.stages import UmapSettings
from ml_core.vokenization.arms import LossInput
from ml_core.vokenization.settings import (
    DatastoreSettings,
    PretrainingSettings,
    VokenizerSettings,
)


class TokenizeSettings(Settings):
    tokenizer: ModelRef | None  # None for the tokenizer of the `encoder` input
    start: int  # the index of the shard's first line
    stop: int  # one past the index of its last line
    joins_rows: bool = False  # whether the rows of a corpus of sentences will be concatenated


class VocabularySettings(Settings):
    tokenizer: ModelRef
    size: int | None  # subwords in the trimmed vocabulary; None for all
    is_causal: bool = False  # whether to apply `Tokenizer.to_causal`


class TokenizerTrainingSettings(Settings):
    size: int  # the maximum number of subwords
    line_counts: dict[str, int]  # by language: how many first lines of `text.LANGUAGE` to read
    is_causal: bool = False  # whether to apply `Tokenizer.to_causal`


class TokenizerStatisticsSettings(Settings):
    tokenizer: ModelRef | None  # None for the tokenizer of the `encoder` input
    languages: list[str]


class TeacherSettings(Settings):
    """The frozen text encoder, whose last `layers` hidden states are a token's features."""

    encoder: ModelRef
    layers: int
    precision: Precision


# On an H100, caching a token's features takes about four times as long as computing them.
MIN_GPU_READ_COUNT = 5


class FeatureCacheSettings(Settings):
    """The cache of one shard, of which studies will read each row about `read_count` times."""

    teacher: TeacherSettings
    cache_bytes: Annotated[int, NotInKey]
    read_count: Annotated[int, NotInKey] = 1


class CaptionEmbeddingSettings(Settings):
    """One shard: the images with indices in `range(start, stop)`."""

    start: int
    stop: int


class VokenizerJobSettings(Settings):
    """The settings of one Vokenizer's training.

    Attributes:
        backbone: The encoder of the `images` inputs, or None if they are caption embeddings.
        replicate: Changes every random draw except that of the held-out images.
        stratified: Whether each language has a quota of the held-out images.
        deranged: Whether all captions of an image are paired with one other image.
        mismatched: Whether images are permuted by caption, which also separates a caption from
            its translations. Only stored jobs have it, and no plan sets it.
        max_captions: See `select_training_captions`.
    """

    vokenizer: VokenizerSettings
    backbone: ModelRef | None
    precision: Precision
    replicate: int = 0
    stratified: bool = False
    deranged: bool = False
    mismatched: bool = False
    max_captions: int | None = None


class HeldOutCountSettings(Settings):
    split: str  # of the captions that retrieval is scored on


class LookupSettings(Settings):
    languages: list[str]
    whole: bool  # whether the input shards cover all of the pretraining text


class CaptionMixSettings(Settings):
    """The captions that are mixed into pretraining: those that a Vokenizer would be trained on.

    Attributes:
        held_out: Only its `held_out_images`, `held_out_split` and `seed` are set and read.
        stratified, max_captions, deranged: As in VokenizerJobSettings.
        reads_images: Whether the job has the `images` inputs.
    """

    held_out: VokenizerSettings
    stratified: bool
    max_captions: int | None
    reads_images: bool
    deranged: bool


class LossTermSettings(Settings):
    """An arm's `LossTerm`, with the values of `extra_loss` that it reads."""

    name: str
    factory: str
    version: int
    applies_to: LossInput
    weight: float
    layer: int
    options: dict[str, int | float]


class PretrainingJobSettings(Settings):
    """The settings of one arm's pretraining run.

    Attributes:
        architecture: The shape of a randomly initialized model, or None to continue `pretrained`.
        pretrained: The model that provides the tokenizer, or None for the `encoder` input's.
        vokens: The number of classes of the voken head. It is 0 for the LLM, which has none.
        shuffle_vokens: Whether vokens are permuted across the tokens of each language.
        retained_steps: The steps after which the model is also saved. They change no weight.
        captions: None if the arm reads none.
    """

    pretraining: PretrainingSettings
    languages: list[str]
    seed: int
    precision: Precision
    architecture: Architecture | None = None
    pretrained: ModelRef | None = None
    vokens: int = 0
    shuffle_vokens: bool = False
    retained_steps: list[int] = []
    captions: CaptionMixSettings | None = None
    loss_terms: list[LossTermSettings] = []


class CorpusStatisticsSettings(Settings):
    languages: list[str]
    source_language: str
    vokens: int = 0  # the size of the datastore, for voken statistics


class ContaminationSettings(Settings):
    roles: list[str]  # each role's corpus is the input `held-out.ROLE`


class CleanRetrievalSettings(Settings):
    languages: list[str]  # the names of the run's predictions


class CleanTaskSettings(Settings):
    """The scoring of a fine-tuning run on the clean subset of each of `languages`.

    Attributes:
        grid_points: That of each `run` input, if the input `selection` selects one of them.
    """

    languages: list[str]
    corpus_kind: str
    positive_label: str
    grid_points: list[GridPoint]


class NoSettings(Settings):
    """The settings of a stage whose result depends on its inputs alone."""


# Groups of shards, named `tokens.INDEX` or, in stages that tell languages apart,
# `tokens.LANGUAGE.INDEX`.
_TOKEN_SHARDS = StageInput("tokens", is_group=True)
_FEATURE_SHARDS = StageInput("features", is_group=True)
_IMAGE_SHARDS = StageInput("images", is_group=True)
_VOKEN_SHARDS = StageInput("vokens", is_group=True)

_OPTIONAL_ENCODER = StageInput("encoder", required=False)  # a `vocabulary` or `tokenizer` job
_CLEAN_SUBSET_INPUTS = (StageInput("contamination"), StageInput("run", is_group=True))
_LABELING_INPUTS = (StageInput("labeller"), StageInput("tokens"), StageInput("features"))
_LABELING_PEERS = PeerGroup("labeling", input_name="features")  # they share the teacher's pass

TOKENS = Stage(
    name="tokens",
    version=1,
    settings=TokenizeSettings,
    function="ml_core.vokenization.tokenization:tokenize_shard",
    queue="cpu",
    inputs=(StageInput("text"), _OPTIONAL_ENCODER),
)
VOCABULARY = Stage(
    name="vocabulary",
    version=1,
    settings=VocabularySettings,
    function="ml_core.vokenization.tokenization:trim_vocabulary",
    queue="cpu",
    inputs=(StageInput("tokens", is_group=True, required=False),),
)
TOKENIZER = Stage(
    name="tokenizer",
    version=1,
    settings=TokenizerTrainingSettings,
    function="ml_core.vokenization.tokenizer_training:train_tokenizer",
    queue="cpu",
    inputs=(StageInput("text", is_group=True),),
)
TOKEN_FEATURES = Stage(
    name="token-features",
    version=1,
    settings=FeatureCacheSettings,
    function="ml_core.vokenization.token_features:cache_token_features",
    inputs=(StageInput("tokens"),),
)
CAPTION_EMBEDDINGS = Stage(
    name="caption-embeddings",
    version=1,
    settings=CaptionEmbeddingSettings,
    function="ml_core.vokenization.caption_embeddings:embed_captions_by_image",
    inputs=(StageInput("captions"), _TOKEN_SHARDS, _FEATURE_SHARDS),
)
VOKENIZER = Stage(
    name="vokenizer",
    version=1,
    settings=VokenizerJobSettings,
    function="ml_core.vokenization.vokenizer_training:train_vokenizer",
    inputs=(StageInput("captions"), _IMAGE_SHARDS, _TOKEN_SHARDS, _FEATURE_SHARDS),
)
HELD_OUT_COUNTS = Stage(
    name="held-out-counts",
    version=1,
    settings=HeldOutCountSettings,
    function="ml_core.vokenization.held_out:count_held_out_captions",
    queue="cpu",
    inputs=(StageInput("vokenizer"), StageInput("captions"), _TOKEN_SHARDS),
)
DATASTORE = Stage(
    name="datastore",
    version=1,
    settings=DatastoreSettings,
    function="ml_core.vokenization.datastore:select_datastore_images",
    inputs=(_IMAGE_SHARDS, StageInput("candidates", is_group=True, required=False)),
)
VOKEN_INDEX = Stage(
    name="voken-index",
    version=1,
    settings=NoSettings,
    function="ml_core.vokenization.datastore:build_voken_index",
    queue="cpu",  # nearly all of its time goes to thumbnails
    inputs=(StageInput("vokenizer"), StageInput("datastore"), StageInput("images")),
)
VOKENS = Stage(
    name="vokens",
    version=1,
    settings=NoSettings,
    function="ml_core.vokenization.labeling:vokenize_shard",
    inputs=_LABELING_INPUTS,
    peer_group=_LABELING_PEERS,
)
TEXT_CLUSTERS = Stage(
    name="text-clusters",
    version=1,
    settings=DatastoreSettings,
    function="ml_core.vokenization.datastore:cluster_text",
    inputs=(_TOKEN_SHARDS, _FEATURE_SHARDS),
)
CLUSTER_LABELS = Stage(
    name="cluster-labels",
    version=1,
    settings=NoSettings,
    function="ml_core.vokenization.labeling:label_by_cluster",
    inputs=_LABELING_INPUTS,
    peer_group=_LABELING_PEERS,
)
ALIGNMENT = Stage(
    name="alignment",
    version=1,
    settings=NoSettings,
    function="ml_core.vokenization.alignment:align_vokens",
    queue="cpu",
    inputs=(StageInput("vokens"), StageInput("source"), StageInput("target")),
)
LOOKUPS = Stage(
    name="lookups",
    version=1,
    settings=LookupSettings,
    function="ml_core.vokenization.lookups:build_lookups",
    queue="cpu",
    inputs=(StageInput("vokenizer"), StageInput("captions"), _TOKEN_SHARDS, _VOKEN_SHARDS),
)
DATASTORE_MAP = Stage(
    name="datastore-map",
    version=1,
    settings=UmapSettings,
    function="ml_core.vokenization.datastore_map:project_datastore",
    queue="cpu",
    inputs=(StageInput("vokenizer"),),
)
PRETRAINING = Stage(
    name="pretraining",
    version=1,
    settings=PretrainingJobSettings,
    function="ml_core.vokenization.pretraining:pretrain_model",
    inputs=(
        _OPTIONAL_ENCODER,
        _TOKEN_SHARDS,
        StageInput("vokens", is_group=True, required=False),
        StageInput("captions", required=False),
        StageInput("caption-tokens", is_group=True, required=False),
        StageInput("images", is_group=True, required=False),
    ),
)
TEXT_STATISTICS = Stage(
    name="text-statistics",
    version=2,
    settings=CorpusStatisticsSettings,
    function="ml_core.vokenization.corpus_statistics:compute_text_statistics",
    queue="cpu",
    inputs=(_TOKEN_SHARDS,),
)
TOKENIZER_STATISTICS = Stage(
    name="tokenizer-statistics",
    version=1,
    settings=TokenizerStatisticsSettings,
    function="ml_core.vokenization.corpus_statistics:compute_tokenizer_statistics",
    queue="cpu",
    inputs=(_OPTIONAL_ENCODER, _TOKEN_SHARDS),
)
CONTAMINATION = Stage(
    name="contamination",
    version=2,
    settings=ContaminationSettings,
    function="ml_core.vokenization.contamination:measure_contamination",
    queue="cpu",
    inputs=(_TOKEN_SHARDS, StageInput("held-out", is_group=True)),
)
CLEAN_RETRIEVAL = Stage(
    name="clean-retrieval",
    version=1,
    settings=CleanRetrievalSettings,
    function="ml_core.vokenization.clean_scores:score_clean_retrieval",
    queue="cpu",
    inputs=_CLEAN_SUBSET_INPUTS,
)
CLEAN_TASK = Stage(
    name="clean-task",
    version=1,
    settings=CleanTaskSettings,
    function="ml_core.vokenization.clean_scores:score_clean_task",
    queue="cpu",
    inputs=(*_CLEAN_SUBSET_INPUTS, StageInput("selection", required=False)),
)
VOKEN_STATISTICS = Stage(
    name="voken-statistics",
    version=1,
    settings=CorpusStatisticsSettings,
    function="ml_core.vokenization.corpus_statistics:compute_voken_statistics",
    queue="cpu",
    inputs=(_VOKEN_SHARDS,),
)
