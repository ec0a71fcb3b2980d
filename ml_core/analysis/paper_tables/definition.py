"""What a paper table shows. It holds no numbers, so the table follows its studies.

Saved tables store these models as JSON, so their field names never change.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ml_core.errors import UserError
from ml_core.pipeline.settings import collect_field_errors

MAX_ROWS = 120
MAX_COLUMNS = 60
MAX_SOURCE_TABLES = 24
MAX_LABEL_LENGTH = 200
MAX_CAPTION_LENGTH = 2000
MAX_SOURCE_NAME_LENGTH = 5000
MAX_DIGITS = 6

Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Label = Annotated[Text, Field(max_length=MAX_LABEL_LENGTH)]
Id = Annotated[int, Field(ge=0, lt=2**31)]
Digits = Annotated[int, Field(ge=0, le=MAX_DIGITS)]


class TableKey(NamedTuple):
    """Identifies a table of a study's report."""

    study: int
    table: str


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid")


class LineSource(_Model):
    """The row or column `name` of a table of a study's report."""

    study: Id
    table: Label
    name: Annotated[Text, Field(max_length=MAX_SOURCE_NAME_LENGTH)]

    @property
    def key(self) -> TableKey:
        return TableKey(self.study, self.table)


class Line(_Model):
    """A row or a column. Their cell comes from the one table that both have a source in."""

    id: Id = Field(description="Unique among the rows, or among the columns.")
    label: Label
    group: Label = Field("", description="The heading over consecutive lines that share it.")
    is_shown: bool = True
    sources: list[LineSource] = Field([], max_length=MAX_SOURCE_TABLES)

    @property
    def full_label(self) -> str:
        return f"{self.group} {self.label}".strip()

    @property
    def names_by_key(self) -> dict[TableKey, str]:
        return {source.key: source.name for source in self.sources}


class Row(Line):
    gain_of: list[Id] | None = Field(
        None, min_length=2, max_length=2, description="Two rows' ids: the first minus the second."
    )


class Column(Line):
    average_of: list[Id] | None = Field(
        None, max_length=MAX_COLUMNS, description="The ids of the columns that it is the mean of."
    )
    digits: Digits | None = Field(None, description="By default the table's.")


def _validate_lines(lines: Sequence[Line], operands: Sequence[list[int] | None], noun: str) -> None:
    """Check `lines`. `operands` has the ids that each is computed from, or None."""
    if len({line.id for line in lines}) < len(lines):
        raise ValueError(f"Two {noun}s have the same id.")
    source_line_ids = {line.id for line in lines if line.sources}
    for line, operand_ids in zip(lines, operands, strict=True):
        if bool(line.sources) == (operand_ids is not None):
            raise ValueError(f"The {noun} {line.label} must either have sources or be computed.")
        if len(line.names_by_key) < len(line.sources):
            raise ValueError(f"The {noun} {line.label} has two sources in one table.")
        if not source_line_ids.issuperset(operand_ids or []):
            raise ValueError(f"The {noun} {line.label} must be computed from {noun}s with sources.")


class TableDefinition(_Model):
    rows: list[Row] = Field([], max_length=MAX_ROWS)
    columns: list[Column] = Field([], max_length=MAX_COLUMNS)
    caption: Annotated[Text, Field(max_length=MAX_CAPTION_LENGTH)] = ""
    digits: Digits | None = Field(None, description="By default each source table's.")
    shows_sd: bool = True
    bolds_best: bool = True
    shows_source_notes: bool = Field(True, description="Adds the studies' notes to the caption.")

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        _validate_lines(self.rows, [row.gain_of for row in self.rows], "row")
        _validate_lines(self.columns, [column.average_of for column in self.columns], "column")
        if len(self.list_source_keys()) > MAX_SOURCE_TABLES:
            raise ValueError(f"A table has up to {MAX_SOURCE_TABLES} source tables.")
        column_keys = [(column, set(column.names_by_key)) for column in self.columns]
        for row in self.rows:
            row_keys = set(row.names_by_key)
            for column, keys in column_keys:
                if len(row_keys & keys) > 1:
                    raise ValueError(
                        f"The cell of {row.label} in {column.full_label} would have two values."
                    )
        return self

    def list_source_keys(self) -> list[TableKey]:
        lines = [*self.rows, *self.columns]
        return list(dict.fromkeys(source.key for line in lines for source in line.sources))


def parse_definition(values: object) -> TableDefinition:
    """Validate `values`, or raise a UserError that names the first invalid field."""
    try:
        return TableDefinition.model_validate(values)
    except ValidationError as error:
        field, message = next(iter(collect_field_errors(error).items()))
        raise UserError(message, field) from error
