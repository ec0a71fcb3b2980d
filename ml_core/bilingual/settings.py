"""The settings of a bilingual LSTM study.

The defaults are the paper's, except for `arms`, `seeds`, `min_word_count` and `split.by`.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ml_core.core.fields import (
    Basic,
    Identifier,
    Languages,
    MicroBatch,
    PositiveIntegers,
    PrecisionChoice,
    Seed,
    Seeds,
    SelectsData,
    require_unique,
)
from ml_core.pipeline.primary_comparisons import StudySettings
from ml_core.pipeline.settings import Settings

Arm = Literal["um", "mm", "shuffled-images"]
GateMode = Literal["both", "fed-back"]

PAPER_HIDDEN_SIZES = [128, 256, 512, 768]
PAPER_SIMILARITY_SETS = [
    "simlex-999",
    "men",
    "ws-sim",
    "ws-rel",
    "ws353",
    "rg65-en-es",
    "rg65-es",
    "rg65",
]


class SplitSettings(Settings):
    """Dev and test captions are held out of the corpus's train split."""

    by: Literal["image", "caption"] = Field(
        "image",
        title="Split by",
        description="image keeps the corpus's own dev and test splits, if it has both. caption is "
        "the paper's: it always divides the train split, and test images occur in training.",
    )
    held_out: float = Field(
        0.1,
        gt=0,
        lt=0.4,
        title="Held-out fraction",
        description="This fraction of the captions goes to dev, and as many to test.",
    )
    seed: Seed = Field(0, title="Seed", description="It affects only the split.")


class VocabularySettings(Settings):
    """The vocabulary provides the subwords and their initial embeddings."""

    source: Annotated[Literal["bpemb", "model", "learned"], Basic] = Field(
        "bpemb",
        title="Subword source",
        description="bpemb takes BPEmb's subwords, model takes a text encoder's, and learned "
        "trains them on the captions.",
    )
    location: str = Field(
        "",
        title="Location",
        description="For bpemb, give a directory with its two files, or leave empty to download "
        "them. For model, give a Hub name or a directory.",
    )
    size: int = Field(
        4000,
        gt=50,
        title="Vocabulary size",
        description="A learned vocabulary has at most this many subwords.",
    )
    dimension: int = Field(
        300,
        gt=0,
        title="Embedding dimension",
        description="A learned vocabulary's embeddings have this dimension.",
    )
    softmax: Annotated[Literal["all", "corpus"], Basic] = Field(
        "all",
        title="Predicted subwords",
        description="corpus predicts only the subwords that occur in the captions. "
        "It is faster, but its perplexity is not comparable with that of all.",
    )


class OptimizationSettings(Settings):
    """Every arm is trained with these hyperparameters (Nguyen et al., Section 2.4)."""

    epochs: Annotated[int, Basic] = Field(
        15, gt=0, title="Epochs", description="The epoch with the lowest dev perplexity is kept."
    )
    batch_size: int = Field(
        32, gt=0, title="Batch size", description="Each step reads this many captions."
    )
    max_tokens: int = Field(
        32, gt=1, title="Maximum tokens", description="Longer captions are truncated."
    )
    learning_rate: float = Field(
        1,
        gt=0,
        title="Learning rate",
        description="SGD, without momentum, starts at this learning rate.",
    )
    patience: int = Field(
        3,
        ge=0,
        title="Patience",
        description="The learning rate is halved after this many epochs without improvement.",
    )
    clip: float = Field(
        2,
        gt=0,
        title="Gradient clipping",
        description="The gradient norm is clipped to this value.",
    )
    dropout: float = Field(
        0.2,
        ge=0,
        lt=1,
        title="Dropout",
        description="Units of the LSTM's output are dropped with this probability.",
    )
    micro_batch: MicroBatch = None


class BilingualSettings(StudySettings):
    arms: Annotated[list[Arm], Basic, AfterValidator(require_unique)] = Field(
        ["um", "mm", "shuffled-images"],
        min_length=1,
        title="Arms",
        description="Each arm is a row of the report. Keep the control to learn whether a gain "
        "comes from the images.",
    )
    hidden_sizes: Annotated[PositiveIntegers, Basic] = Field(
        PAPER_HIDDEN_SIZES,
        title="Hidden sizes",
        description="Every arm is trained at each of these LSTM sizes.",
    )
    seeds: Annotated[Seeds, Basic] = Field(
        [0, 1, 2],
        title="Replicates",
        description="List one seed for each replicate. The test of partial r needs four or more.",
    )
    languages: Annotated[Languages, Basic, SelectsData] = Field(
        [],
        title="Languages",
        description="List codes or names, such as en, es. Leave empty for all in the captions.",
    )
    image_encoder: str = Field(
        "resnet50.tv_in1k",
        title="Image encoder",
        description="Give a timm model's name, a Hub model such as facebook/dinov2-small, or a "
        "local directory.",
    )
    gate: GateMode = Field(
        "both",
        title="Image gate",
        description="both is Eq. 1 of Nguyen et al. (2022). fed-back, as in the authors' code, "
        "emits the ungated state.",
    )
    similarity_sets: Annotated[list[Identifier], SelectsData, AfterValidator(require_unique)] = (
        Field(
            PAPER_SIMILARITY_SETS,
            title="Word similarity sets",
            description="Each of these names takes a corpus of word pairs.",
        )
    )
    min_word_count: int = Field(
        5,
        ge=0,
        title="Minimum word count",
        description="A word pair is used only if each word occurs this often in the training "
        "captions. The paper's is 0, which also scores words that were never trained.",
    )
    precision: PrecisionChoice = "auto"
    split: SplitSettings = Field(SplitSettings(), title="Data split")
    vocabulary: VocabularySettings = Field(VocabularySettings(), title="Vocabulary")
    training: OptimizationSettings = Field(OptimizationSettings(), title="Training")
