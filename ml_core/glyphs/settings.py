"""The settings of a glyph-fusion study.

The defaults are the paper's, except for the learning rates, `seeds` and the arm `permuted-glyphs`.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ml_core.core.fields import (
    Basic,
    CommaSeparated,
    Languages,
    MicroBatch,
    PrecisionChoice,
    Seeds,
    SelectsData,
    require_unique,
)
from ml_core.outside.settings import ExtraRows, ImportedRows
from ml_core.pipeline.primary_comparisons import StudySettings
from ml_core.pipeline.settings import Settings

Arm = Literal["text", "glyph-word", "glyph-char", "permuted-glyphs", "random-images"]
Unit = Literal["word", "char"]  # the span of text that one glyph image shows

# The arms that read the true glyphs, and the unit of their images.
UNITS_BY_GLYPH_ARM: dict[Arm, Unit] = {"glyph-word": "word", "glyph-char": "char"}

MBERT = "google-bert/bert-base-multilingual-cased"
XLMR = "FacebookAI/xlm-roberta-base"


class RenderingSettings(Settings):
    """Each word or character is rendered as an image."""

    height: int = Field(
        30,
        ge=18,
        le=256,
        title="Image height",
        description="Each glyph image is this many pixels high.",
    )
    width: int = Field(
        60,
        ge=18,
        le=512,
        title="Image width",
        description="Each glyph image is this many pixels wide. A wider word is scaled down.",
    )
    fonts: Annotated[list[str], CommaSeparated] = Field(
        [],
        title="Fonts",
        description="These font files, one a line, are tried before the built-in Noto Sans.",
    )


class TrainingSettings(Settings):
    """The epoch with the lowest dev loss is kept (Jin and Ataman, Section 3.2).

    The paper states no optimizer, schedule, clipping or batch size. Every preset uses AdamW without
    weight decay, a linear decay of the learning rates, and a maximum gradient norm of 1.
    """

    epochs: Annotated[int, Basic] = Field(
        30,
        gt=0,
        title="Epochs",
        description="Over these epochs, the learning rates decay linearly to 0.",
    )
    batch_size: int = Field(
        32, gt=0, title="Batch size", description="Each step reads this many examples."
    )
    learning_rate: Annotated[float, Basic] = Field(
        3e-5,
        gt=0,
        lt=1,
        title="Learning rate",
        description="The text encoder and the classifier train at this learning rate.",
    )
    glyph_rates: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        [1e-3],
        min_length=1,
        title="Glyph learning rates",
        description="The glyph encoder trains at this learning rate. Give one value, or one per "
        "text encoder.",
    )
    warmup_steps: int = Field(
        0,
        ge=0,
        title="Warmup steps",
        description="The learning rates rise from 0 over this many steps.",
    )
    max_length: int = Field(
        128,
        ge=16,
        title="Maximum input length",
        description="A pair has at most this many tokens, and a sentence this many glyphs.",
    )
    train_split: str = Field(
        "test", title="Training split", description="The paper trains on XNLI's test split."
    )
    scored_split: str = Field(
        "dev", title="Scored split", description="The paper scores on XNLI's dev split."
    )
    dev_share: float = Field(
        0.1,
        gt=0,
        lt=0.5,
        title="Held-out fraction",
        description="This fraction of the training split is held out, by premise.",
    )
    micro_batch: MicroBatch = None


class RecognitionSettings(Settings):
    """This checks that the CNN can recognize characters (Jin and Ataman, Section 3.1)."""

    enabled: Annotated[bool, Basic] = Field(
        False,
        title="Run the check",
        description="It runs on the characters corpus or, without one, on printed characters.",
    )
    initialises: Annotated[bool, Basic] = Field(
        False,
        title="Reuse its weights",
        description="Initialize the fusion model's CNN with the trained weights.",
    )
    characters: int = Field(
        500,
        gt=1,
        title="Printed characters",
        description="Without a corpus, this many of the most frequent characters are printed.",
    )
    renderings: int = Field(
        40,
        gt=1,
        title="Renderings per character",
        description="Each printed character gets this many training images.",
    )
    epochs: int = Field(
        6, gt=0, title="Epochs", description="Training makes this many passes over the images."
    )
    batch_size: int = Field(
        64, gt=0, title="Batch size", description="Each step reads this many images."
    )
    learning_rate: float = Field(
        2e-3,
        gt=0,
        lt=1,
        title="Learning rate",
        description="AdamW trains the CNN at this learning rate.",
    )


class GlyphSettings(StudySettings):
    arms: Annotated[list[Arm], Basic, AfterValidator(require_unique)] = Field(
        ["text", "glyph-word", "glyph-char", "permuted-glyphs", "random-images"],
        min_length=1,
        title="Arms",
        description="Each arm is a row of the report. Keep the controls to learn whether a "
        "gain comes from the glyphs' shapes.",
    )
    encoders: Annotated[list[str], Basic, CommaSeparated, AfterValidator(require_unique)] = Field(
        [MBERT],
        min_length=1,
        title="Text encoders",
        description="List Hub names or local directories, one a line.",
    )
    languages: Annotated[Languages, Basic, SelectsData] = Field(
        [],
        title="Languages",
        description="Each is trained and scored separately. Leave empty for all.",
    )
    seeds: Annotated[Seeds, Basic] = Field(
        [0, 1, 2],
        title="Replicates",
        description="List one seed for each replicate. A claim about the method needs three or "
        "more.",
    )
    precision: PrecisionChoice = "auto"
    extra_rows: ExtraRows = []
    imported_rows: ImportedRows = []
    rendering: RenderingSettings = Field(RenderingSettings(), title="Glyph rendering")
    training: TrainingSettings = Field(TrainingSettings(), title="Training")
    recognition: RecognitionSettings = Field(RecognitionSettings(), title="Character recognition")
