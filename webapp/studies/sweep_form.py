"""The two ways in which the launch page takes a sweep: in a setting's own field, or as a row."""

import re
from dataclasses import dataclass
from itertools import zip_longest

from django.http import QueryDict
from pydantic import JsonValue

from ml_core.errors import UserError
from ml_core.pipeline.sweeps.definition import CORPUS_PREFIX, FIELD, Sweep, format_sweep_field
from ml_core.pipeline.variants import format_value
from ml_core.study_file import format_sweep_values, parse_sweep_values

# A comma that may be a thousands separator or a decimal comma. Without the lookbehind, a search
# takes quadratic time in the length of a run of digits.
DIGIT_COMMA_PATTERN = re.compile(r"(?<!\d)\d+,\d+")
# Two or more words. Text with other spaces is one value, even if it has commas.
INLINE_SWEEP_PATTERN = re.compile(r"[^\s,]+(?:, +[^\s,]+)+")


def _reject_digit_comma(text: str) -> None:
    match = DIGIT_COMMA_PATTERN.search(text)
    if match:
        raise UserError(
            f"Is {match[0]} one number or two? Drop the comma, or put a space after it."
        )


def split_inline_values(text: str, is_numeric: bool) -> list[JsonValue]:
    """Return the values in a scalar field's `text`, or an empty list if it is not a sweep."""
    if is_numeric:
        _reject_digit_comma(text)
    if not INLINE_SWEEP_PATTERN.fullmatch(text):
        return []
    items = [item.strip() for item in text.split(",")]
    return [None if item == format_value(None) else item for item in items]


def format_inline_values(values: list[JsonValue]) -> str | None:
    """Return the text of `values` for a scalar field, or None if it would not read back."""
    if any(isinstance(value, list | dict) for value in values):
        return None
    text = ", ".join(map(format_value, values))
    return text if len(split_inline_values(text, is_numeric=False)) == len(values) else None


@dataclass
class SweepRow:
    name: str = ""
    raw_values: str = ""
    error: str = ""

    @property
    def field(self) -> str:
        return format_sweep_field(self.name) if self.name else FIELD

    def parse_values(self) -> list[JsonValue]:
        if not self.name:
            raise UserError("Name the setting that these values are for.")
        if self.name.startswith(CORPUS_PREFIX):  # YAML reads the name 2019 as a number
            return [format_value(value) for value in parse_sweep_values(self.raw_values)]
        _reject_digit_comma(self.raw_values)
        return parse_sweep_values(self.raw_values)


class SweepForm:
    """Rows of a setting's name and its values, from `data` if it is given, else from `initial`.

    Attributes:
        rows: The filled rows, and an empty one.
        sweep: The values of the rows that have no error.
    """

    def __init__(self, initial: Sweep, data: QueryDict | None) -> None:
        if data is None:
            self.rows = [SweepRow(name, format_sweep_values(initial[name])) for name in initial]
        else:
            raw_rows = zip_longest(
                data.getlist("sweep-name"), data.getlist("sweep-values"), fillvalue=""
            )
            rows = [SweepRow(name.strip(), raw_values.strip()) for name, raw_values in raw_rows]
            self.rows = [row for row in rows if row.name or row.raw_values]

        self.sweep: Sweep = {}
        for row in self.rows:
            try:
                if row.name in self.sweep:
                    raise UserError(f"{row.name} is swept twice.")
                self.sweep[row.name] = row.parse_values()
            except UserError as error:
                row.error = str(error)
        self.rows.append(SweepRow())

    def find_row(self, field: str) -> SweepRow | None:
        """Return the row that an error about `field` belongs to: the first, for the whole sweep."""
        named_rows = [row for row in self.rows if row.name]
        return next((row for row in named_rows if field in (row.field, FIELD)), None)

    def get_errors(self) -> list[tuple[str, str]]:
        return [(row.field, row.error) for row in self.rows if row.error]
