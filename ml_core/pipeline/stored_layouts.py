"""The JSON in which a study stores its layout.

The cells of a row usually read different scores of the same runs, so a cell refers to the previous
cell's runs instead of repeating them. The plain JSON of a `Layout` is also valid.
"""

import json
from typing import Any

from pydantic import TypeAdapter

from ml_core.pipeline.layout import CellLayout, Layout, Run

RUN_FIELDS = ("runs", "selection_runs")
SAME_AS_PREVIOUS_CELL = "previous"

_RUNS_ADAPTER = TypeAdapter(list[Run])


def serialize_layout(layout: Layout) -> str:
    payload = layout.model_dump(mode="json", exclude={"tables": {"__all__": {"cells"}}})
    for table_payload, table in zip(payload["tables"], layout.tables, strict=True):
        table_payload["cells"] = [
            _dump_cell(cell, previous_cell)
            for cell, previous_cell in zip(table.cells, [None, *table.cells], strict=False)
        ]
    return json.dumps(payload, separators=(",", ":"))


def _dump_cell(cell: CellLayout, previous_cell: CellLayout | None) -> dict[str, Any]:
    payload = cell.model_dump(mode="json", exclude=set(RUN_FIELDS))
    for field in RUN_FIELDS:
        runs = getattr(cell, field)
        if runs and previous_cell and runs == getattr(previous_cell, field):
            payload[field] = SAME_AS_PREVIOUS_CELL
        else:
            payload[field] = _RUNS_ADAPTER.dump_python(runs, mode="json", exclude_defaults=True)
    return payload


def parse_layout(layout_json: str) -> Layout:
    """Return the layout. Adjacent cells with equal runs share the `Run` objects, not the lists."""
    payload = json.loads(layout_json)
    for table in payload.get("tables", []):
        for field in RUN_FIELDS:
            _parse_runs_in_place(table.get("cells", []), field)
    return Layout.model_validate(payload)


def _parse_runs_in_place(cell_payloads: list[dict[str, Any]], field: str) -> None:
    previous_payload = None
    runs: list[Run] = []
    for cell_payload in cell_payloads:
        runs_payload = cell_payload.get(field, [])
        if runs_payload not in (SAME_AS_PREVIOUS_CELL, previous_payload):
            runs = _RUNS_ADAPTER.validate_python(runs_payload)
            previous_payload = runs_payload
        cell_payload[field] = list(runs)
