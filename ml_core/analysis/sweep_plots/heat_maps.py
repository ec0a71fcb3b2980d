"""A heat map over two settings: a panel for each column and arm."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ml_core.analysis.exports.formatting import format_column_label
from ml_core.analysis.plots import Figure, escape_label
from ml_core.analysis.report import Table
from ml_core.analysis.sweep_plots.axes import (
    Panel,
    SettingAxis,
    arrange_panels,
    list_setting_axes,
)
from ml_core.analysis.sweep_plots.points import Point, Quantity

# Both are light enough for dark text, and blue is the better end.
SCORE_COLORS = [[0, "#f4f7fc"], [1, "#6f9bdc"]]
DIFFERENCE_COLORS = [[0, "#e8935a"], [0.5, "#f7f7f7"], [1, "#6f9bdc"]]
TEXT_COLOR = "#111"


def build_heat_map(table: Table, points: Sequence[Point], quantity: Quantity) -> Figure:
    """Plot `points`. An arm repeats its value along a setting that it does not depend on.

    The panels of one column have one color scale. Each cell has its number, so there is no bar.
    """
    x_axis, y_axis = list_setting_axes(table)
    panels = []
    for column in table.columns:
        column_points = [point for point in points if point.column == column]
        points_by_name = defaultdict(list)
        for point in column_points:
            arm_label = table.get_row_label(point.variant.arm)
            points_by_name[point.format_series_name(arm_label)].append(point)
        for name, arm_points in points_by_name.items():
            trace = _build_trace(arm_points, x_axis, y_axis, table.digits)
            trace |= _build_color_scale(column_points, quantity)
            trace["reversescale"] = table.higher_is_better is False
            panels.append(Panel(f"{format_column_label(table, column)}: {name}", [trace]))
    return arrange_panels(
        panels,
        x_axis.build_layout(as_categories=True),
        y_axis.build_layout(as_categories=True),
        title={"text": escape_label(quantity.format_axis_title(table))},
    )


def _build_trace(
    points: Sequence[Point], x_axis: SettingAxis, y_axis: SettingAxis, digits: int
) -> dict[str, Any]:
    def find_point(values: dict[str, Any]) -> Point | None:
        return next((point for point in points if point.variant.is_compatible(values)), None)

    grid = [
        [find_point({x_axis.name: x_value, y_axis.name: y_value}) for x_value in x_axis.values]
        for y_value in y_axis.values
    ]
    return {
        "type": "heatmap",
        "z": [[point.value if point else None for point in row] for row in grid],
        "text": [
            [point.format_text(digits, "<br>") if point else "" for point in row] for row in grid
        ],
        "texttemplate": "%{text}",
        "textfont": {"color": TEXT_COLOR},
        "hoverinfo": "text",
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }


def _build_color_scale(points: Sequence[Point], quantity: Quantity) -> dict[str, Any]:
    values = [point.value for point in points]
    if quantity is Quantity.SCORES:
        return {"colorscale": SCORE_COLORS, "zmin": min(values), "zmax": max(values)}
    limit = max(map(abs, values))
    return {"colorscale": DIFFERENCE_COLORS, "zmin": -limit, "zmax": limit}
