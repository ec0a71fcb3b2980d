"""Plotly figures as plain data. static/plots.js draws them, in the page's colors."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from textwrap import wrap
from typing import Any

from ml_core.pipeline.scores import Scores

Figure = dict[str, Any]

# They tell the series apart in grayscale print.
MARKER_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x")
AXIS_STYLE = {
    "gridcolor": "rgba(128,128,128,0.18)",
    "linecolor": "#888",
    "tickcolor": "#888",
    "ticks": "outside",
    "ticklen": 4,
    "showline": True,
    "zeroline": False,
    "automargin": True,
}
FITTED_LEGEND_WIDTH = 200  # characters; with `fit_legend`, plots.js wraps names to the plot
Y_TITLE_WIDTH = 30  # characters that fit beside the lowest plot

FIGURE_KINDS: dict[str, "FigureKind"] = {}


@dataclass(frozen=True)
class FigureKind:
    """A kind of report figure, which a `FigureLayout` names.

    Attributes:
        build_panels: Maps an arm's label, and its job's output directory and scores, to figures.
    """

    name: str
    build_panels: Callable[[str, Path, Scores], list[Figure]]
    title: str
    caption: str

    def __post_init__(self) -> None:
        if FIGURE_KINDS.setdefault(self.name, self) != self:
            raise ValueError(f"Two kinds of figure are named {self.name}.")


def get_marker_symbol(series_index: int) -> str:
    return MARKER_SYMBOLS[series_index % len(MARKER_SYMBOLS)]


def escape_label(text: object, width: int = 70) -> str:
    """Wrap and escape `text`, since Plotly interprets tags and `%{...}` in labels."""
    lines = wrap(str(text), width, max_lines=6) or [""]
    return "<br>".join(escape(line, quote=False).replace("%{", "&#37;{") for line in lines)


def create_figure(
    traces: list[dict[str, Any]], x_title: str = "", y_title: str = "", **layout: Any
) -> Figure:
    titles = {"xaxis": escape_label(x_title), "yaxis": escape_label(y_title, Y_TITLE_WIDTH)}
    for axis, title in titles.items():
        layout[axis] = {"title": {"text": title}, **layout.get(axis, {})}
    return {"data": traces, "layout": layout}
