"""The chart of a table without variants: each row's mean, sd and single scores, by column."""

from typing import Any

from ml_core.analysis.exports.formatting import format_column_label, format_number
from ml_core.analysis.plots import (
    AXIS_STYLE,
    FITTED_LEGEND_WIDTH,
    Figure,
    create_figure,
    escape_label,
    get_marker_symbol,
)
from ml_core.analysis.report import Cell, Table

CATEGORY_WIDTH = 0.64  # that the rows of one column are spread over
SAMPLE_OFFSET = 0.22  # of a row's single scores from its mean, as a fraction of a row's width
HEIGHT = 250  # pixels, without the legend
EXPORT_WIDTH = 720
CHANCE_COLOR = "#888"


def build_score_charts(table: Table) -> list[Figure]:
    """Return the chart of `table`, or nothing if it only describes, or has under two scores."""
    cells = [cell for cell in table.cells if cell.mean is not None and not cell.missing]
    if table.variants or table.higher_is_better is None or len(cells) < 2:
        return []
    traces = []
    for row in table.rows:
        row_cells = [cell for cell in cells if cell.row == row]
        if row_cells:
            traces += _build_row_traces(table, row_cells)
    if table.chance:
        traces.append(_build_chance_trace(table))
    x_axis = {
        "tickvals": list(range(len(table.columns))),
        "ticktext": [escape_label(format_column_label(table, column)) for column in table.columns],
        "range": [-0.5, len(table.columns) - 0.5],
        "showgrid": False,
    }
    figure = create_figure(
        traces,
        y_title=table.metric,
        xaxis=AXIS_STYLE | x_axis,
        yaxis=AXIS_STYLE,
        height=HEIGHT,
        showlegend=True,
        legend={"traceorder": "normal"},
        meta={"export_width": EXPORT_WIDTH},
    )
    return [figure | {"fit_legend": True}]


def _build_row_traces(table: Table, cells: list[Cell]) -> list[dict[str, Any]]:
    """Return the single scores, and the means with their sds, of the `cells` of one row."""
    row_index = table.rows.index(cells[0].row)
    row_width = CATEGORY_WIDTH / len(table.rows)
    offset = (row_index + 0.5) * row_width - CATEGORY_WIDTH / 2
    positions = [table.columns.index(cell.column) + offset for cell in cells]
    name = escape_label(table.get_row_label(cells[0].row), FITTED_LEGEND_WIDTH)
    common_fields = {"legendgroup": name, "color_index": row_index, "mode": "markers"}
    samples = [
        (position + SAMPLE_OFFSET * row_width, value)
        for position, cell in zip(positions, cells, strict=True)
        for value in cell.values.values()
        if cell.n > 1
    ]
    sample_trace = {
        "x": [position for position, _ in samples],
        "y": [value for _, value in samples],
        "marker": {"size": 4, "opacity": 0.55},
        "hoverinfo": "y",
        "showlegend": False,
    }
    mean_trace = {
        "name": name,
        "x": positions,
        "y": [cell.mean for cell in cells],
        "text": [format_number(cell.mean, table.digits) for cell in cells],
        "error_y": {"array": [cell.sd for cell in cells], "thickness": 1.5, "width": 0},
        "marker": {"size": 9, "symbol": get_marker_symbol(row_index)},
        "hoverinfo": "text+name",
    }
    return [common_fields | sample_trace, common_fields | mean_trace]


def _build_chance_trace(table: Table) -> dict[str, Any]:
    """Return a line segment at the chance score of each column. None separates the segments."""
    x_values: list[float | None] = []
    y_values: list[float | None] = []
    for index, column in enumerate(table.columns):
        if column in table.chance:
            x_values += [index - CATEGORY_WIDTH / 2, index + CATEGORY_WIDTH / 2, None]
            y_values += [table.chance[column], table.chance[column], None]
    return {
        "name": "chance",
        "x": x_values,
        "y": y_values,
        "mode": "lines",
        "line": {"color": CHANCE_COLOR, "dash": "dot", "width": 1.5},
        "hoverinfo": "y+name",
    }
