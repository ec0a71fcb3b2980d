"""The template tag of the table of a corpus's rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import template

HIDDEN_COLUMNS = ("tags", "answer_starts")

register = template.Library()


@register.simple_tag
def list_shown_columns(items: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the columns that have a value in the `row` of any of `items`."""
    rows = [item["row"] for item in items]
    return [
        column
        for column in rows[0]
        if column not in HIDDEN_COLUMNS and any(row[column] not in (None, "", []) for row in rows)
    ]
