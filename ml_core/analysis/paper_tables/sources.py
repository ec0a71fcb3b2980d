"""A table of a study's report, as the values that a paper table can take from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ml_core.analysis.paper_tables.definition import TableKey
from ml_core.analysis.report import Cell, Table
from ml_core.analysis.steps_to_baseline import UPPER_BOUND_MARK
from ml_core.pipeline.layout import TableLayout

CHANCE_ROW = "chance"


class Measure(NamedTuple):
    """What a number measures. Only numbers of equal measures are ranked or subtracted.

    Attributes:
        scale: See `CellLayout.scale`. That of a mean also names the averaged columns.
    """

    metric: str
    split: str
    higher_is_better: bool | None
    scale: str


@dataclass
class Entry:
    """One cell of a paper table.

    Attributes:
        measures: One, or for an average one for each of its columns.
        status: Display text for why a finished cell has no `mean`.
        is_measured: False for a chance score and for a number that is quoted from a paper.
        replicate_values: By replicate. Empty unless the source table has several replicates.
        source: The table, and in it the row and column, of an entry that is not computed.
    """

    mean: float | None = None
    sd: float | None = None
    digits: int = 0
    measures: tuple[Measure, ...] = ()
    status: str = ""
    sample_size: int = 0
    is_incomplete: bool = False
    is_collapsed: bool = False
    is_upper_bound: bool = False
    is_measured: bool = True
    is_gain: bool = False
    is_bold: bool = False
    finding_marks: str = ""
    replicate_values: dict[int, float] = field(default_factory=dict)
    source: "SourceTable | None" = None
    source_row: str = ""
    source_column: str = ""


@dataclass(eq=False)
class SourceTable:
    """`table` of the study with the id `key.study`, and the layout that it was built from.

    Attributes:
        is_generated: Whether the study reads generated sample data.
    """

    key: TableKey
    study_name: str
    table: Table
    layout: TableLayout
    is_generated: bool = False

    def __str__(self) -> str:
        return f"{self.study_name}: {self.table.title}"

    @cached_property
    def _cells(self) -> dict[tuple[str, str], Cell]:
        return {(cell.row, cell.column): cell for cell in self.table.cells}

    @cached_property
    def _scales_by_row(self) -> dict[str, dict[str, str]]:
        scales: dict[str, dict[str, str]] = {}
        for cell in self.layout.cells:
            scales.setdefault(cell.row, {})[cell.column] = cell.scale
        return scales

    @cached_property
    def _has_replicates(self) -> bool:
        return any(len({run.replicate for run in cell.runs}) > 1 for cell in self.table.cells)

    @cached_property
    def unmeasured_rows(self) -> dict[str, Mapping[str, tuple[float, float | None]]]:
        """The (mean, sd) by column of the chance row, and of each cited or published row."""
        rows: dict[str, Mapping[str, tuple[float, float | None]]] = {}
        if self.table.chance:
            rows[CHANCE_ROW] = {column: (mean, None) for column, mean in self.table.chance.items()}
        return rows | dict(self.table.model_copy(update={"shows_published": True}).quoted_rows)

    def list_rows(self) -> list[str]:
        return list(dict.fromkeys([*self.table.rows, *self.unmeasured_rows]))

    @cached_property
    def stored_columns(self) -> list[str]:
        """The columns that jobs scored. The table's other columns are means of these."""
        return self.layout.get_columns() or self.table.columns

    def _get_measure(self, row: str, column: str) -> Measure:
        table = self.table
        metric, split = table.column_metrics.get(column, (table.metric, table.split))
        scales = self._scales_by_row.get(row, {})
        # A mean of columns has no scale of its own, and takes those of its row.
        scale = scales.get(column, " ".join(sorted(set(scales.values()))))
        if column not in self.stored_columns:
            averaged_columns = table.averaged_columns.get(column, self.stored_columns)
            scale += f" mean of {sorted(averaged_columns)}"
        return Measure(metric, split, table.higher_is_better, scale)

    def build_entry(self, row: str, column: str) -> Entry:
        """Return the entry of `row` in `column`. It has no `mean` if there is no such cell."""
        entry = Entry(
            digits=self.table.digits,
            measures=(self._get_measure(row, column),),
            source=self,
            source_row=row,
            source_column=column,
        )
        cell = self._cells.get((row, column))
        if cell is None:
            entry.is_measured = row in self.table.rows
            entry.mean, entry.sd = self.unmeasured_rows.get(row, {}).get(column, (None, None))
            return entry
        entry.status = cell.status
        entry.is_incomplete = bool(cell.missing)
        entry.is_collapsed = bool(cell.collapsed)
        entry.is_upper_bound = UPPER_BOUND_MARK in cell.mark
        if not cell.status:
            entry.mean = cell.mean
            entry.sd = cell.sd
            entry.sample_size = cell.n
            entry.replicate_values = cell.values if self._has_replicates else {}
        return entry


SourceTables = Mapping[TableKey, SourceTable]
