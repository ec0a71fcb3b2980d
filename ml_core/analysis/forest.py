"""The geometry of a report's forest plot: its primary comparisons, on one axis for each table."""

import math
from dataclasses import dataclass

from ml_core.analysis.exports.formatting import format_signed
from ml_core.analysis.headline import describe_result
from ml_core.analysis.report import Comparison, Report, Table

MAX_TICK_INTERVALS = 4
TICK_STEPS = (1, 2, 5, 10)  # times a power of ten
AXIS_MARGIN = 8  # at each end, in percent of the width, which leaves room for a tick's label


@dataclass(frozen=True)
class Axis:
    """A linear axis that includes zero."""

    low: float
    high: float

    def get_position(self, value: float) -> float:
        """Return the position of `value`, in percent of the plot's width."""
        fraction = (value - self.low) / (self.high - self.low)
        return round(AXIS_MARGIN + fraction * (100 - 2 * AXIS_MARGIN), 2)

    def list_ticks(self) -> list[tuple[float, str]]:
        """Return the position and the label of each round value."""
        min_step = (self.high - self.low) / MAX_TICK_INTERVALS
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in TICK_STEPS if factor * magnitude >= min_step)
        digits = max(0, -math.floor(math.log10(step)))
        indices = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [
            (self.get_position(index * step), format_signed(index * step, digits) if index else "0")
            for index in indices
        ]


@dataclass(frozen=True)
class ForestRow:
    """One comparison, with the positions of its difference and of its interval's bounds."""

    comparison: Comparison
    sentence: str
    position: float
    interval_positions: tuple[float, ...]


@dataclass(frozen=True)
class ForestPanel:
    table: Table
    rows: list[ForestRow]
    zero_position: float
    ticks: list[tuple[float, str]]


def build_forest_panels(report: Report) -> list[ForestPanel]:
    """Return a panel for each table that has a primary comparison."""
    panels = []
    for table in report.tables:
        comparisons = [comparison for comparison in table.comparisons if comparison.is_primary]
        if comparisons:
            panels.append(_build_panel(table, comparisons))
    return panels


def _build_panel(table: Table, comparisons: list[Comparison]) -> ForestPanel:
    values = [0.0]
    for comparison in comparisons:
        values += [comparison.difference, *(comparison.interval or ())]
    axis = Axis(min(values), max(values)) if any(values) else Axis(-1, 1)
    rows = [
        ForestRow(
            comparison=comparison,
            sentence=describe_result(table, comparison),
            position=axis.get_position(comparison.difference),
            interval_positions=tuple(map(axis.get_position, comparison.interval or ())),
        )
        for comparison in comparisons
    ]
    return ForestPanel(table, rows, zero_position=axis.get_position(0), ticks=axis.list_ticks())
