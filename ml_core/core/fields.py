"""Field types and markers that settings models share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, GetJsonSchemaHandler, StringConstraints
from pydantic_core import CoreSchema, PydanticCustomError

from ml_core.core.languages import parse_language_code


class NotInKey:
    """Marks a setting that changes the speed of a job, and never its result."""


class Basic:
    """Marks a setting that the launch form shows outside its advanced section."""


class SelectsData:
    """Marks a study's setting that the launch form shows with the corpora."""


class CommaSeparated:
    """Marks a list of names that the launch form splits at commas, as well as at line breaks."""


class GridAxis:
    """Marks a list setting whose values combine with those of its model's other axes."""


@dataclass(frozen=True)
class RegisteredNames:
    """Marks a setting that is one name, or a list of names, in an extensible registry.

    `validate_limits` checks them, so that stored settings still parse without their plug-in.

    Attributes:
        get_titles: Returns the title of each name that is registered now.
    """

    get_titles: Callable[[], Mapping[str, str]]

    def __get_pydantic_json_schema__(
        self, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = handler(core_schema)
        name_schema = schema.get("items", schema)
        name_schema["enum"] = list(self.get_titles())
        return schema


def require_unique(values: list[Any]) -> list[Any]:
    """Return `values`, or raise a validation error if it has duplicates."""
    if len(set(values)) < len(values):
        raise PydanticCustomError("repeated", "Each value may be given once.")
    return values


def _wrap_scalar(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Precision = Literal["fp32", "bf16"]
PrecisionChoice = Annotated[
    Literal["auto", "bf16", "fp32"],
    Field(
        title="Precision",
        description="auto takes bf16 if the workers' hardware has it. It is fixed at launch.",
    ),
]

Seed = Annotated[int, Field(ge=0, lt=2**31)]  # FAISS takes a C int
Seeds = Annotated[list[Seed], Field(min_length=1), AfterValidator(require_unique)]

MicroBatch = Annotated[
    int | None,
    NotInKey,
    Field(
        gt=0,
        title="Micro-batch size",
        description="This many examples are in memory at once. Leave empty to fit it to memory.",
    ),
]
GpuCount = Annotated[
    int, NotInKey, Field(ge=1, le=64, title="GPUs", description="This many GPUs share each batch.")
]

Language = Annotated[str, AfterValidator(parse_language_code)]
Languages = Annotated[list[Language], AfterValidator(require_unique)]

MAX_IDENTIFIER_LENGTH = 40
IDENTIFIER_PATTERN = rf"^[a-z0-9][a-z0-9_-]{{0,{MAX_IDENTIFIER_LENGTH - 1}}}$"
IDENTIFIER_RULE = (
    f"Use up to {MAX_IDENTIFIER_LENGTH} lowercase letters, digits, hyphens and underscores, "
    "starting with a letter or a digit."
)
Identifier = Annotated[str, StringConstraints(pattern=IDENTIFIER_PATTERN)]

# An axis of a hyperparameter grid: one value, or a non-empty list of distinct values.
_GRID_AXIS = (
    GridAxis,
    BeforeValidator(_wrap_scalar),
    Field(min_length=1),
    AfterValidator(require_unique),
)
LearningRates = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], *_GRID_AXIS]
PositiveIntegers = Annotated[list[Annotated[int, Field(gt=0)]], *_GRID_AXIS]
NonNegativeIntegers = Annotated[list[Annotated[int, Field(ge=0)]], *_GRID_AXIS]
