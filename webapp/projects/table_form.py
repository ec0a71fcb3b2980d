"""The table builder's form: a definition as JSON, the controls that override it, and an action."""

import json
from collections.abc import Callable
from typing import Any

from django.http import QueryDict

from ml_core.analysis.paper_tables import editing
from ml_core.analysis.paper_tables.definition import TableDefinition, TableKey, parse_definition
from ml_core.errors import UserError
from webapp.projects.live_results import LiveResults

OPTION_CHECKBOXES = ("shows_sd", "bolds_best", "shows_source_notes")
MAX_ID_DIGITS = 9


def format_table_key(key: TableKey) -> str:
    return f"{key.study}:{key.table}"


def _parse_id(text: str) -> int:
    if not text.isdecimal() or len(text) > MAX_ID_DIGITS:
        raise UserError(f"{text!r} is not an id.")
    return int(text)


def _parse_table_key(text: str) -> TableKey:
    study_id, _, table_id = text.partition(":")
    return TableKey(_parse_id(study_id), table_id)


def parse_base_definition(data: QueryDict) -> TableDefinition:
    """Return the definition that the form was rendered with."""
    try:
        values = json.loads(data.get("definition", "{}"))
    except (ValueError, RecursionError) as error:
        raise UserError("The form's definition is not valid JSON.", "definition") from error
    return parse_definition(values)


def _read_line_controls(line: dict[str, Any], data: QueryDict, prefix: str) -> None:
    line["label"] = data.get(f"{prefix}-label", "").strip()
    line["group"] = data.get(f"{prefix}-group", "").strip()
    line["is_shown"] = f"{prefix}-shown" in data
    if "digits" in line:
        line["digits"] = data.get(f"{prefix}-digits") or None
    for name in ("gain_of", "average_of"):
        if line.get(name) is not None:
            line[name] = data.getlist(f"{prefix}-operands")


def apply_controls(definition: TableDefinition, data: QueryDict) -> TableDefinition:
    """Return `definition` with the values of the form's inputs."""
    values = definition.model_dump()
    for axis in ("rows", "columns"):
        for line in values[axis]:
            _read_line_controls(line, data, prefix=f"{axis}-{line['id']}")
    values["caption"] = " ".join(data.get("caption", "").split())
    values["digits"] = data.get("digits") or None
    values |= {name: name in data for name in OPTION_CHECKBOXES}
    return parse_definition(values)


def add_source(
    definition: TableDefinition, source_text: str, live_results: LiveResults, *, as_rows: bool
) -> None:
    """Add the table that `source_text`, a result of `format_table_key`, names."""
    if not source_text:
        raise UserError("Choose a table to add.")
    key = _parse_table_key(source_text)
    sources = live_results.load_sources([key])
    if key not in sources:
        raise UserError(f"The table {key.table} of study {key.study} does not exist.")
    editing.add_source_table(definition, sources[key], as_rows=as_rows)


def _apply_line_action(definition: TableDefinition, name: str, argument: str) -> None:
    """Apply the action `name` to the line that `argument` gives as `rows-ID` or `columns-ID`."""
    axis, _, id_text = argument.partition("-")
    lines: list[Any] = definition.rows if axis == "rows" else definition.columns
    actions: dict[str, Callable[[int], None]] = {
        "move-up": lambda line_id: editing.move_line(lines, line_id, offset=-1),
        "move-down": lambda line_id: editing.move_line(lines, line_id, offset=1),
        "merge": lambda line_id: editing.merge_into_previous_line(definition, lines, line_id),
        "remove": lambda line_id: editing.remove_computed_line(lines, line_id),
    }
    if name not in actions:
        raise UserError(f"There is no action named {name}.")
    actions[name](_parse_id(id_text))


def apply_action(
    definition: TableDefinition, data: QueryDict, live_results: LiveResults
) -> TableDefinition:
    """Return `definition` after the button `action`, whose value is `NAME` or `NAME:ARGUMENT`."""
    definition = definition.model_copy(deep=True)
    name, _, argument = data.get("action", "").partition(":")
    sources = live_results.load_sources(definition.list_source_keys())
    match name:
        case "add-columns" | "add-rows":
            source_text = data.get("source", "")
            add_source(definition, source_text, live_results, as_rows=name == "add-rows")
        case "remove-source":
            editing.remove_source_table(definition, _parse_table_key(argument))
        case "add-average":
            editing.add_average_column(definition, sources)
        case "add-gain":
            editing.add_gain_row(definition, sources)
        case _:
            _apply_line_action(definition, name, argument)
    return parse_definition(definition.model_dump())
