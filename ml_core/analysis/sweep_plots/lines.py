"""A line plot over one setting: a panel for each column, and a series for each arm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ml_core.analysis.exports.formatting import format_column_label
from ml_core.analysis.labels import format_variant_title
from ml_core.analysis.plots import (
    FITTED_LEGEND_WIDTH,
    Y_TITLE_WIDTH,
    Figure,
    escape_label,
    get_marker_symbol,
)
from ml_core.analysis.report import Table
from ml_core.analysis.sweep_plots.axes import (
    Panel,
    SettingAxis,
    arrange_panels,
    collect_setting_values,
    list_setting_axes,
)
from ml_core.analysis.sweep_plots.points import Point, Quantity
from ml_core.pipeline.variants import STEP, TOKENS, RowVariant

BAND_OPACITY = 0.3
MAX_BAND_COUNT = 2  # more bands hide each other, so those series get error bars side by side
MAX_ERROR_BAR_COUNT = 12  # of a series on a numeric axis; more would not fit side by side
# The series at one value are spread over this fraction of the distance between two values.
CATEGORY_SPREAD = 0.4
NUMERIC_SPREAD = 0.24


def select_x_axis(table: Table) -> SettingAxis:
    """Return the axis of the training step, or else of the first numeric setting, or the first."""
    axes = list_setting_axes(table)
    return min(axes, key=lambda axis: (axis.name not in (STEP, TOKENS), not axis.is_numeric))


@dataclass
class _Series:
    """The points of one arm in one panel, at one combination of the other settings' values.

    Attributes:
        style_index: Selects the color and the marker. It is the same in all plots of a table.
        x_offset: Separates the error bars of several series. None for a series with a band.
    """

    points: list[Point]
    label: str
    style_index: int
    x_offset: float | None

    def build_traces(
        self, axis: SettingAxis, digits: int, has_legend: bool
    ) -> list[dict[str, Any]]:
        is_constant = axis.name not in self.points[0].variant.values
        if is_constant:
            points = [self.points[0]] * len(axis.positions)
            positions = list(axis.positions)
            if not axis.is_numeric:
                positions[0] -= 0.5
                positions[-1] += 0.5
        else:
            points = sorted(self.points, key=lambda point: self._get_position(axis, point))
            positions = [self._get_position(axis, point) for point in points]

        name = escape_label(points[0].format_series_name(self.label), FITTED_LEGEND_WIDTH)
        common_fields = {"legendgroup": name, "color_index": self.style_index}
        line: dict[str, Any] = common_fields | {
            "name": name,
            "x": positions,
            "y": [point.value for point in points],
            "text": [point.format_text(digits) for point in points],
            "hoverinfo": "text+name",
            "showlegend": has_legend,
            "mode": "lines" if is_constant else "lines+markers",
            "line": {"width": 2, "dash": "dash" if is_constant else "solid"},
            "marker": {"size": 8, "symbol": get_marker_symbol(self.style_index)},
        }
        if len(points) == 1 or self.x_offset is not None:  # one point's band would be invisible
            margins = [point.margin for point in points]
            line["error_y"] = {"array": margins, "thickness": 1.2, "width": 2}
            return [line if axis.is_numeric else line | {"mode": "markers"}]
        return [common_fields | _build_band(positions, points), line]

    def _get_position(self, axis: SettingAxis, point: Point) -> float:
        position = axis.get_position(point.variant.values[axis.name])
        return axis.shift_position(position, self.x_offset or 0)


def _compute_x_offsets(axis: SettingAxis, series_count: int) -> list[float | None]:
    """Return the `x_offset` of each of the series that vary along `axis`."""
    has_bands = series_count <= MAX_BAND_COUNT or len(axis.values) > MAX_ERROR_BAR_COUNT
    if axis.is_numeric and has_bands:
        return [None] * series_count
    spread = NUMERIC_SPREAD if axis.is_numeric else CATEGORY_SPREAD
    return [spread * ((index + 0.5) / series_count - 0.5) for index in range(series_count)]


def _build_band(positions: Sequence[float], points: Sequence[Point]) -> dict[str, Any]:
    """Return the polygon between the intervals' bounds, over the points that have an interval."""
    upper_edge = []
    lower_edge = []
    for position, point in zip(positions, points, strict=True):
        if point.margin is not None:
            upper_edge.append((position, point.value + point.margin))
            lower_edge.append((position, point.value - point.margin))
    vertices = upper_edge + lower_edge[::-1]
    return {
        "x": [x for x, _ in vertices],
        "y": [y for _, y in vertices],
        "mode": "lines",
        "fill": "toself",
        "line": {"width": 0},
        "opacity": BAND_OPACITY,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def build_line_plot(table: Table, points: Sequence[Point], quantity: Quantity) -> Figure:
    """Plot `points`. An arm that does not depend on the x axis's setting is a dashed line."""
    axis = select_x_axis(table)
    setting_names = collect_setting_values(table)

    def get_series_key(variant: RowVariant) -> tuple[str, bool]:
        values = {name: value for name, value in variant.values.items() if name != axis.name}
        label = format_variant_title(table, variant.arm, values, setting_names)
        return label, axis.name in variant.values

    all_keys = list(dict.fromkeys(get_series_key(table.get_variant(row)) for row in table.rows))
    plotted_keys = {get_series_key(point.variant) for point in points}
    varying_keys = [key for key in all_keys if key in plotted_keys and key[1]]
    x_offsets = dict(zip(varying_keys, _compute_x_offsets(axis, len(varying_keys)), strict=True))

    panels = []
    keys_in_legend = set()
    for column in table.columns:
        points_by_key = defaultdict(list)
        for point in points:
            if point.column == column:
                points_by_key[get_series_key(point.variant)].append(point)
        traces = []
        for key, series_points in points_by_key.items():
            label, _ = key
            series = _Series(series_points, label, all_keys.index(key), x_offsets.get(key))
            traces += series.build_traces(axis, table.digits, has_legend=key not in keys_in_legend)
            keys_in_legend.add(key)
        if traces:
            traces.sort(key=lambda trace: "fill" not in trace)  # no band covers a line
            panels.append(Panel(format_column_label(table, column), traces))

    y_title = escape_label(quantity.format_axis_title(table), Y_TITLE_WIDTH)
    y_axis: dict[str, Any] = {"title": {"text": y_title, "standoff": 6}}
    if quantity is Quantity.DIFFERENCES:
        y_axis |= {"zeroline": True, "zerolinecolor": "#888", "rangemode": "tozero"}
    legend = {"traceorder": "normal"}
    figure = arrange_panels(panels, axis.build_layout(), y_axis, showlegend=True, legend=legend)
    return figure | {"fit_legend": True}
