"""The compact JSON of a layout."""

import pytest

from ml_core.pipeline.layout import CellLayout, Layout, Run, TableLayout
from ml_core.pipeline.stored_layouts import parse_layout, serialize_layout


def build_layout():
    """Return two rows of three columns. The rows' runs have equal keys, but other seeds."""
    cells = [
        CellLayout(
            row=row,
            column=column,
            score=column,
            runs=[Run(key=f"run-{index}", seed=seed, point="a") for index in range(4)],
            selection_runs=[Run(key="selection")] if column != "sw" else [],
        )
        for seed, row in enumerate(["llm", "vlm"])
        for column in ("en", "sw", "ur")
    ]
    return Layout(tables=[TableLayout(id="xnli", title="XNLI", cells=cells)], baseline="llm")


def test_serialize_layout_stores_a_rows_runs_once():
    assert serialize_layout(build_layout()).count("run-0") == 2


@pytest.mark.parametrize("serialize", [serialize_layout, Layout.model_dump_json])
def test_parse_layout_restores_cells_with_separate_lists(serialize):
    layout = parse_layout(serialize(build_layout()))
    assert layout == build_layout()
    first_cell, second_cell, *_ = layout.tables[0].cells
    assert first_cell.runs[0] is second_cell.runs[0]
    first_cell.runs.clear()
    assert len(second_cell.runs) == 4
