"""The axis of a swept setting, and the grid of panels that a plot is drawn in."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pydantic import JsonValue

from ml_core.analysis.plots import AXIS_STYLE, Figure, escape_label
from ml_core.analysis.report import Table
from ml_core.pipeline.variants import TOKENS, format_value, get_numeric_value, shorten_setting_name

MAX_TICKED_VALUES = 8  # with more, Plotly chooses the ticks
MAX_PANELS_PER_ROW = 4
# Lengths in pixels.
PANEL_HEIGHT = 210
PANEL_TITLE_HEIGHT = 24
PANEL_ROW_GAP = 60
TOP_MARGIN = 6
FIGURE_TITLE_HEIGHT = 28
BOTTOM_MARGIN = 50
EXPORT_PANEL_WIDTH = 290
EXPORT_EXTRA_WIDTH = 130
COLUMN_GAP_FRACTION = 0.25  # of a panel's width


def collect_setting_values(table: Table) -> dict[str, list[JsonValue]]:
    """Return the distinct values of each setting in the variants of `table`."""
    values_by_name: dict[str, list[JsonValue]] = {}
    for variant in table.variants.values():
        for name, value in variant.values.items():
            if value not in values_by_name.setdefault(name, []):
                values_by_name[name].append(value)
    return values_by_name


def _measure_unevenness(positions: Sequence[float]) -> float:
    gaps = [end - start for start, end in pairwise(positions)]
    return max(gaps) / min(gaps)


@dataclass
class SettingAxis:
    """The values of one setting: numbers in ascending order, or else categories as declared.

    Attributes:
        other_names: The settings that the axis's title must be distinguishable from.
    """

    name: str
    values: list[JsonValue]
    other_names: Collection[str] = ()

    def __post_init__(self) -> None:
        self.is_numeric = all(get_numeric_value(value) is not None for value in self.values)
        if self.is_numeric:
            self.values = sorted(self.values, key=self.get_position)
        self.positions = [self.get_position(value) for value in self.values]
        self.labels = [escape_label(format_value(value)) for value in self.values]

    def get_position(self, value: JsonValue) -> float:
        number = get_numeric_value(value)
        return number if self.is_numeric and number is not None else self.values.index(value)

    @property
    def is_logarithmic(self) -> bool:
        """Whether the values are more evenly spaced on a log scale than on a linear one."""
        if not self.is_numeric or len(self.positions) < 3 or self.positions[0] <= 0:
            return False
        log_positions = [math.log(position) for position in self.positions]
        return _measure_unevenness(log_positions) < _measure_unevenness(self.positions)

    def shift_position(self, position: float, offset: float) -> float:
        """Move `position` by `offset` times the smallest distance between two values on screen."""
        if offset == 0:
            return position
        neighbors = list(pairwise(self.positions))
        if self.is_logarithmic:
            return position * min(end / start for start, end in neighbors) ** offset
        return position + offset * min((end - start for start, end in neighbors), default=1)

    def build_layout(self, as_categories: bool = False) -> dict[str, Any]:
        """Return a Plotly axis. With `as_categories`, each value is at its index."""
        title = shorten_setting_name(self.name, self.other_names)
        if self.is_logarithmic and not as_categories:
            title += " (log scale)"
        layout: dict[str, Any] = {"title": {"text": escape_label(title), "standoff": 6}}
        if as_categories or not self.is_numeric:
            return layout | {
                "tickvals": list(range(len(self.values))),
                "ticktext": self.labels,
                "range": [-0.5, len(self.values) - 0.5],
                "showgrid": False,
            }
        layout["type"] = "log" if self.is_logarithmic else "linear"
        if len(self.values) <= MAX_TICKED_VALUES:
            layout["tickvals"] = self.positions
            layout |= {"tickformat": ".3~s"} if self.name == TOKENS else {"ticktext": self.labels}
        return layout


def list_setting_axes(table: Table) -> list[SettingAxis]:
    values_by_name = collect_setting_values(table)
    return [SettingAxis(name, values, values_by_name) for name, values in values_by_name.items()]


@dataclass
class Panel:
    title: str
    traces: list[dict[str, Any]]


def arrange_panels(
    panels: Sequence[Panel], x_axis: dict[str, Any], y_axis: dict[str, Any], **layout: Any
) -> Figure:
    """Return a figure with `panels` in a grid. Only a row's first panel has the y axis's title."""
    row_count = math.ceil(len(panels) / MAX_PANELS_PER_ROW)
    column_count = math.ceil(len(panels) / row_count)
    row_height = PANEL_TITLE_HEIGHT + PANEL_HEIGHT + PANEL_ROW_GAP
    grid_height = row_count * row_height - PANEL_ROW_GAP
    grid_width = column_count + (column_count - 1) * COLUMN_GAP_FRACTION  # in panels

    traces = []
    annotations = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        suffix = str(index + 1) if index else ""
        left = column * (1 + COLUMN_GAP_FRACTION)
        bottom = (row_count - 1 - row) * row_height
        x_domain = [left / grid_width, min(1, (left + 1) / grid_width)]
        y_domain = [bottom / grid_height, (bottom + PANEL_HEIGHT) / grid_height]
        x_placement = {"domain": x_domain, "anchor": f"y{suffix}"}
        y_placement: dict[str, Any] = {"domain": y_domain, "anchor": f"x{suffix}"}
        if column > 0:
            y_placement["title"] = {"text": ""}
        layout[f"xaxis{suffix}"] = AXIS_STYLE | x_axis | x_placement
        layout[f"yaxis{suffix}"] = AXIS_STYLE | y_axis | y_placement
        traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in panel.traces]
        annotations.append(_build_panel_title(panel.title, suffix))

    top_margin = TOP_MARGIN + (FIGURE_TITLE_HEIGHT if "title" in layout else 0)
    layout |= {
        "annotations": annotations,
        "height": top_margin + grid_height + BOTTOM_MARGIN,
        "margin": {"l": 60, "r": 16, "t": top_margin, "b": BOTTOM_MARGIN},
        "meta": {"export_width": EXPORT_EXTRA_WIDTH + column_count * EXPORT_PANEL_WIDTH},
    }
    return {"data": traces, "layout": layout}


def _build_panel_title(title: str, axis_suffix: str) -> dict[str, Any]:
    return {
        "text": f"<b>{escape_label(title)}</b>",
        "xref": f"x{axis_suffix} domain",
        "yref": f"y{axis_suffix} domain",
        "x": 0.5,
        "y": 1,
        "xanchor": "center",
        "yanchor": "bottom",
        "showarrow": False,
    }
