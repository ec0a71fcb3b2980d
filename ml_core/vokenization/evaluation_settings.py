"""The settings of evaluation on held-out text, and of evaluation during pretraining."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ml_core.core.fields import Identifier, require_unique
from ml_core.errors import UserError
from ml_core.pipeline.settings import Settings

MAX_CHECKPOINTS = 100  # of one pretraining job
MAX_HELD_OUT_LINES = 100_000


class CheckpointSettings(Settings):
    """Models can be scored during pretraining. Each takes as much disk as a final model."""

    every: int | None = Field(
        None,
        gt=0,
        title="Checkpoint interval",
        description="Retain and score the model at this interval, in steps. Leave empty for none.",
    )
    log_scale: int | None = Field(
        None,
        gt=0,
        le=MAX_CHECKPOINTS,
        title="Log-spaced checkpoints",
        description="Retain and score this many models, at 1/2, 1/4, 1/8, ... of the steps.",
    )
    sentence_retrieval: bool = Field(
        True,
        title="Sentence retrieval",
        description="Score sentence retrieval on each checkpoint, if there is a parallel corpus.",
    )
    tasks: Annotated[list[Identifier], AfterValidator(require_unique)] = Field(
        [],
        title="Tasks",
        description="These tasks run on each checkpoint as they run on the final model.",
    )

    def list_steps(self, step_count: int) -> list[int]:
        """Return the sorted steps, all below `step_count`, after which the model is retained."""
        interval_steps = range(self.every, step_count, self.every) if self.every else range(0)
        if self.every and not interval_steps:
            raise UserError(
                f"every ({self.every:,}) must be less than pretraining.steps ({step_count:,}).",
                "checkpoints.every",
            )
        if len(interval_steps) > MAX_CHECKPOINTS:
            raise UserError(
                f"every ({self.every:,}) gives {len(interval_steps):,} checkpoints in "
                f"{step_count:,} steps, but the maximum is {MAX_CHECKPOINTS}.",
                "checkpoints.every",
            )
        log_steps = [step_count // 2**power for power in range(1, (self.log_scale or 0) + 1)]
        if 0 in log_steps:
            raise UserError(
                f"log_scale is {self.log_scale}, but pretraining.steps ({step_count:,}) can be "
                f"halved only {log_steps.index(0)} times.",
                "checkpoints.log_scale",
            )
        return sorted({*interval_steps, *log_steps})


class HeldOutTextSettings(Settings):
    """The loss and the voken accuracy can be measured on text that pretraining does not read."""

    evaluate: Literal["auto", "always", "never"] = Field(
        "auto",
        title="When to score it",
        description="auto scores it if the study has checkpoints or a held-out-text corpus.",
    )
    split: str = Field(
        "",
        title="Split",
        description="Leave empty for dev, else test, else the train lines that pretraining does "
        "not read.",
    )
    lines: int = Field(
        1000,
        gt=0,
        le=MAX_HELD_OUT_LINES,
        title="Lines per language",
        description="Score at most this many lines of each language.",
    )
