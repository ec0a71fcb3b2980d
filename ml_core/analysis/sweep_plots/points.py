"""The numbers that a sweep's plots show, each with the margin of its 95% interval."""

from dataclasses import dataclass
from enum import StrEnum

from ml_core.analysis.exports.formatting import format_number, format_signed
from ml_core.analysis.report import Table
from ml_core.analysis.significance import INTERVAL_ALPHA, VarianceComponent, compute_margin
from ml_core.pipeline.variants import RowVariant


class Quantity(StrEnum):
    SCORES = "scores"
    DIFFERENCES = "differences"

    def format_axis_title(self, table: Table) -> str:
        if self is Quantity.SCORES:
            return table.metric
        return f"Δ {table.metric}" if table.metric else "difference"


@dataclass(frozen=True)
class Point:
    """A cell's mean or, with a `baseline_label`, its difference from that arm."""

    variant: RowVariant
    column: str
    value: float
    margin: float | None
    baseline_label: str = ""

    def format_series_name(self, arm_label: str) -> str:
        return f"{arm_label} − {self.baseline_label}" if self.baseline_label else arm_label

    def format_text(self, digits: int, separator: str = " ") -> str:
        format_value = format_signed if self.baseline_label else format_number
        text = format_value(self.value, digits)
        if self.margin is None:
            return text
        return f"{text}{separator}± {format_number(self.margin, digits)}"


def list_points(table: Table, quantity: Quantity) -> list[Point]:
    """Return the points of the finished cells, in the order of the table's rows."""
    return _list_means(table) if quantity is Quantity.SCORES else _list_differences(table)


def _list_means(table: Table) -> list[Point]:
    points = []
    for cell in sorted(table.cells, key=lambda cell: table.rows.index(cell.row)):
        if cell.mean is None or cell.missing:
            continue
        margin = None
        if cell.sd is not None:
            variance = VarianceComponent(cell.sd**2 / cell.n, cell.n - 1)
            margin = compute_margin([variance], INTERVAL_ALPHA)
        points.append(Point(table.get_variant(cell.row), cell.column, cell.mean, margin))
    return points


def _list_differences(table: Table) -> list[Point]:
    comparisons = [
        comparison
        for comparison in table.comparisons
        if not comparison.is_interaction and comparison.other == table.baselines.get(comparison.row)
    ]
    return [
        Point(
            variant=table.get_variant(comparison.row),
            column=comparison.column,
            value=comparison.difference,
            margin=comparison.interval[1] - comparison.difference if comparison.interval else None,
            baseline_label=table.get_row_label(table.get_variant(comparison.other).arm),
        )
        for comparison in sorted(comparisons, key=lambda entry: table.rows.index(entry.row))
    ]
