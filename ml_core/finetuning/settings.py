"""The settings of a downstream task, and of the fine-tuning jobs that it expands into."""

import math
from collections.abc import Sized
from itertools import product
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ml_core.core.fields import (
    Basic,
    CommaSeparated,
    Identifier,
    Language,
    Languages,
    LearningRates,
    MicroBatch,
    NonNegativeIntegers,
    PositiveIntegers,
    Precision,
    Seeds,
)
from ml_core.corpora.cloze_templates import parse_template
from ml_core.pipeline.model_references import ModelRef
from ml_core.pipeline.settings import Settings
from ml_core.zero_shot.settings import PseudoLikelihood


def _parse_templates(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(map(parse_template, texts)))


class GridPoint(Settings):
    """One combination of the hyperparameters that a task searches over."""

    learning_rate: float
    batch_size: int
    epochs: int
    warmup_steps: int

    @property
    def label(self) -> str:
        """Display text. It rounds `learning_rate`, so two grid points can have the same label."""
        label = f"rate {self.learning_rate:g}, batch {self.batch_size}, epochs {self.epochs}"
        if self.warmup_steps:
            label += f", warm-up {self.warmup_steps}"
        return label


class TaskSettings(Settings):
    """Scoring on each language: after fine-tuning at the best point of a grid, or zero-shot."""

    learning_rates: Annotated[LearningRates, Basic] = Field(
        [2e-5],
        title="Learning rates",
        description="AdamW peaks at this learning rate. Several values make a grid.",
    )
    batch_sizes: Annotated[PositiveIntegers, Basic] = Field(
        [32], title="Batch sizes", description="Each step reads this many examples."
    )
    epochs: Annotated[NonNegativeIntegers, Basic] = Field(
        [3],
        title="Epochs",
        description="Training makes this many passes. 0 scores a question-answering model without "
        "fine-tuning it.",
    )
    warmup_steps: NonNegativeIntegers = Field(
        [0],
        title="Warmup steps",
        description="After these steps, the learning rate decays linearly to 0.",
    )
    seeds: Annotated[Seeds, Basic] = Field(
        [0, 1, 2],
        title="Fine-tuning seeds",
        description="Each replicate is fine-tuned once for each seed, and redraws them.",
    )
    grid_search: Literal["once", "full"] = Field(
        "once",
        title="Grid search",
        description="once runs the grid on the first replicate with a separate seed, and the "
        "reported runs at its best point. full runs the grid for every replicate and seed.",
    )
    training: Literal["cross-lingual", "joint", "per-language"] = Field(
        "cross-lingual",
        title="Training protocol",
        description="cross-lingual trains on train_language, joint on all train_languages at once, "
        "and per-language one model for each scored language.",
    )
    train_language: Language = Field(
        "en",
        title="Training language",
        description="The model trains on this language, and its grid point is selected on it.",
    )
    train_languages: Languages = Field(
        [],
        title="Joint training languages",
        description="Joint training reads these languages. Leave empty for those that are scored.",
    )
    languages: Languages = Field(
        [],
        title="Scored languages",
        description="Leave empty for all in the corpus or, after pretraining, for those that were "
        "pretrained on.",
    )
    split: str = Field(
        "", title="Scored split", description="Leave empty for test if there is one, else dev."
    )
    metric: str = Field(
        "",
        title="Metric",
        description="Use accuracy, f1, macro-f1, weighted-f1 or mcc; correlation, pearson or "
        "spearman; entity-f1 or tag-accuracy; mlqa-f1, mlqa-exact-match, squad-f1 or "
        "squad-exact-match. Leave empty for the first that applies to the corpus, or squad-f1 for "
        "the task tydiqa.",
    )
    kind: str = Field(
        "",
        title="Task kind",
        description="linear-probe trains a classifier on frozen states, and a plug-in may add "
        "other kinds. Leave empty for the corpus's own kind.",
    )
    positive_label: str = Field(
        "",
        title="Positive label",
        description="f1 is computed for this class. Leave empty to infer it from the labels.",
    )
    select_on: Literal["held-out", "scored"] = Field(
        "held-out",
        title="Select the grid point on",
        description="scored selects the grid point by the reported scores, which inflates them.",
    )
    table: Identifier | Literal[""] = Field(
        "", title="Shared table", description="Tasks with the same table become its columns."
    )
    rows: Annotated[list[str], CommaSeparated] = Field(
        [],
        title="Rows",
        description="The task runs for these arms or encoders. Leave empty for all.",
    )
    max_length: int | None = Field(
        None,
        ge=16,
        title="Maximum input length",
        description="An input has at most this many tokens. Leave empty for 128, or 384 for QA.",
    )
    weight_decay: float = Field(
        0, ge=0, title="Weight decay", description="It is not applied to biases and norms."
    )
    train_rows: int | None = Field(
        None,
        gt=0,
        title="Training examples",
        description="Train on a random sample of this size. Leave empty for all.",
    )
    keep_model: bool = Field(
        False,
        title="Keep the fine-tuned model",
        description="Also train and save each arm's selected model.",
    )
    micro_batch: MicroBatch = None
    layer: int | None = Field(
        None,
        title="Layer",
        description="A linear probe or word similarity reads this layer. 0 is the embeddings, and "
        "-1 the last layer. Leave empty for the middle layer.",
    )
    max_examples: int | None = Field(
        None,
        gt=0,
        title="Maximum examples",
        description="For minimal pairs or cloze, score a fixed random sample of this size from "
        "each paradigm or relation.",
    )
    breakdown: Literal["phenomenon", "paradigm", "none"] = Field(
        "phenomenon",
        title="Table columns",
        description="For minimal pairs, the table has a column for each of these.",
    )
    pseudo_likelihood: PseudoLikelihood = Field(
        "original",
        title="Pseudo-likelihood",
        description="For minimal pairs and a masked model, within-word also masks the rest of "
        "each token's word.",
    )
    templates: Annotated[list[str], AfterValidator(_parse_templates)] = Field(
        [],
        title="Cloze templates",
        description="Write one a line: 'The {relation} of the {subject} is {answer}.' Leave empty "
        "for those of the corpus, or the built-in ones.",
    )

    def count_grid_points(self) -> int:
        axes: tuple[Sized, ...] = (
            self.learning_rates,
            self.batch_sizes,
            self.epochs,
            self.warmup_steps,
        )
        return math.prod(map(len, axes))

    def list_grid_points(self) -> list[GridPoint]:
        """Return every combination of the grid's axes, with the last axis varying fastest."""
        combinations = product(
            self.learning_rates, self.batch_sizes, self.epochs, self.warmup_steps
        )
        return [
            GridPoint(
                learning_rate=learning_rate,
                batch_size=batch_size,
                epochs=epochs,
                warmup_steps=warmup_steps,
            )
            for learning_rate, batch_size, epochs, warmup_steps in combinations
        ]


Tasks = Annotated[
    dict[Identifier, TaskSettings],
    Field(
        title="Tasks",
        description="Every model is scored on each task. A task with no corpus is left out.",
    ),
]


class RunConfig(Settings):
    """What determines one fine-tuned model, besides its encoder, corpora and grid point.

    Attributes:
        train_rows: If set, the size of the random sample of examples to train on.
        selection_share: The fraction of the training data that is held out for selection.
        scored_share: The fraction that is held out for scoring, if the corpus has one split.
    """

    seed: int
    max_length: int
    precision: Precision
    weight_decay: float = 0
    train_rows: int | None = None
    selection_share: float = 0
    scored_share: float = 0
    micro_batch: MicroBatch = None


class TrainingConfig(RunConfig):
    """A `RunConfig` at one grid point."""

    learning_rate: float
    batch_size: int
    epochs: int
    warmup_steps: int

    @property
    def grid_point(self) -> GridPoint:
        return GridPoint(
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            epochs=self.epochs,
            warmup_steps=self.warmup_steps,
        )


class MetricSettings(Settings):
    """How predictions are scored. `kind` is a key of `TASK_KINDS`, or empty for the default."""

    metric: str
    positive_label: str = ""
    kind: str = ""


class RunSettings(MetricSettings):
    """One fine-tuning job, except for its grid point.

    Attributes:
        model: The pretrained encoder, or None if it is the job's `encoder` input.
    """

    model: ModelRef | None
    recipe: RunConfig

    def apply_grid_point(self, grid_point: GridPoint) -> "FineTuningSettings":
        config = TrainingConfig(**(dict(self.recipe) | dict(grid_point)))
        return FineTuningSettings(**(dict(self) | {"recipe": config}))


class FineTuningSettings(RunSettings):
    """One fine-tuning job."""

    recipe: TrainingConfig


class ProbeSettings(RunSettings):
    """One linear probe. See `zero_shot.states.resolve_layer` for `layer`."""

    layer: int | None = None


class GridSelectionSettings(Settings):
    """The selection of a grid point.

    Attributes:
        grid_points: The grid point of each `run` input, in their order.
        score: The name of the runs' score to maximize.
    """

    grid_points: list[GridPoint]
    score: str


class KeptModelSettings(Settings):
    """The settings of a grid's fine-tuning jobs, in the order of the `run` inputs if any."""

    runs: list[FineTuningSettings]


class TaskCoverageSettings(Settings):
    """The tokenizer's `model`, or None for the `encoder` input, and the task kind and length."""

    model: ModelRef | None
    kind: str
    max_length: int
