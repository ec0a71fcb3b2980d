"""The plots of a table's page and of a cell's page."""

from typing import Any

from ml_core.analysis.exports.formatting import format_comparison_columns
from ml_core.analysis.plots import Figure, create_figure, escape_label
from ml_core.analysis.predictions import Predictions
from ml_core.analysis.report import Comparison, Table

MAX_SCATTER_POINTS = 5000
FOREST_ROW_HEIGHT = 30  # pixels


def _build_forest_trace(name: str, comparisons: dict[int, Comparison]) -> dict[str, Any]:
    """Return markers with error bars for `comparisons`, which are by y coordinate."""
    upper_errors = []
    lower_errors = []
    for comparison in comparisons.values():
        low, high = comparison.interval or (comparison.difference, comparison.difference)
        upper_errors.append(high - comparison.difference)
        lower_errors.append(comparison.difference - low)
    return {
        "name": name,
        "x": [comparison.difference for comparison in comparisons.values()],
        "y": list(comparisons),
        "mode": "markers",
        "error_x": {
            "array": upper_errors,
            "arrayminus": lower_errors,
            "symmetric": False,
            "width": 0,
        },
        "hoverinfo": "x+name",
    }


def build_forest_plots(table: Table) -> list[Figure]:
    """Plot each comparison of `table` with its 95% interval."""
    if not table.comparisons:
        return []
    traces = []
    for name, is_primary in (("primary", True), ("exploratory", False)):
        comparisons = {
            index: comparison
            for index, comparison in enumerate(table.comparisons)
            if comparison.is_primary == is_primary
        }
        traces.append(_build_forest_trace(name, comparisons))
    labels = [
        escape_label(f"{format_comparison_columns(table, comparison)}: {comparison.rows_label}")
        for comparison in table.comparisons
    ]
    figure = create_figure(
        traces,
        x_title=f"difference in {table.metric}" if table.metric else "difference",
        xaxis={"rangemode": "tozero"},
        yaxis={
            "tickvals": list(range(len(labels))),
            "ticktext": labels,
            "range": [len(labels) - 0.5, -0.5],
            "zeroline": False,
        },
        height=130 + FOREST_ROW_HEIGHT * len(labels),
        showlegend=True,
    )
    return [figure]


def build_scatter_plots(run: Predictions) -> list[Figure]:
    """Plot the gold scores of `run` against its predictions."""
    columns = run.table[:MAX_SCATTER_POINTS].to_pydict()
    trace = {
        "x": columns["gold"],
        "y": columns["prediction"],
        "text": [escape_label(text) for text in columns["text"]],
        "mode": "markers",
        "hoverinfo": "text+x+y",
        "marker": {"size": 5, "opacity": 0.6},
    }
    return [create_figure([trace], x_title="human score", y_title="model's score", height=420)]
