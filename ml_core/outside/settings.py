"""The settings that add outside rows to a study, and those of the job that scores predictions."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ml_core.core.fields import CommaSeparated, Identifier, SelectsData, require_unique
from ml_core.finetuning.settings import MetricSettings

ExtraRows = Annotated[
    list[str],
    CommaSeparated,
    AfterValidator(require_unique),
    Field(
        title="Further encoders",
        description="These are evaluated too, one a line: Hub names, local directories, "
        "model:NAME or study:NAME/ARM. They select no arm's grid point, and are in no default "
        "primary comparison.",
    ),
]
ImportedRows = Annotated[
    list[Identifier],
    SelectsData,
    AfterValidator(require_unique),
    Field(
        title="Imported rows",
        description="Name the rows whose predictions were made elsewhere. Each takes a corpus of "
        "predictions in the role TASK.NAME.",
    ),
]


class PredictionRules(MetricSettings):
    """What a task's predictions must be, and how they are scored.

    Attributes:
        labels: The valid class labels or tags.
        scored_share: If not 0, the fraction of the input `scored` that is held out and scored.
    """

    labels: list[str] = []
    scored_share: float = 0


class ImportedRunSettings(PredictionRules):
    """The scoring of one replicate and seed of a corpus of predictions."""

    replicate: int
    seed: int
