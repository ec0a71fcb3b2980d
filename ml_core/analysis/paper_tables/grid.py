"""The entries of a paper table, from its definition and the current tables of its studies."""

from collections import defaultdict

from ml_core.analysis.marks import SCOPE_MARKS
from ml_core.analysis.paper_tables.arithmetic import (
    compute_average,
    compute_gain,
    mark_best_entries,
)
from ml_core.analysis.paper_tables.definition import Column, Row, TableDefinition
from ml_core.analysis.paper_tables.sources import Entry, SourceTables
from ml_core.analysis.report import Outcome, Scope


class Grid:
    """The entry of every row in every column, hidden ones included.

    Attributes:
        rows: The rows that are shown.
        columns: The columns that are shown.
        claims: By scope, a clause for each finding that marks an entry.
    """

    def __init__(self, definition: TableDefinition, sources: SourceTables) -> None:
        self.definition = definition
        self.sources = sources
        self.rows = [row for row in definition.rows if row.is_shown]
        self.columns = [column for column in definition.columns if column.is_shown]
        self.claims: dict[Scope, list[str]] = defaultdict(list)
        self._entries: dict[tuple[int, int], Entry] = {}
        self._add_source_entries()
        self._add_computed_entries()
        for column in self.columns:
            self._set_digits(column)
            self._mark_findings(column)
            if definition.bolds_best:
                mark_best_entries(self.list_column_entries(column))

    def get_entry(self, row: Row, column: Column) -> Entry:
        return self._entries[row.id, column.id]

    def list_column_entries(self, column: Column) -> list[Entry]:
        return [self.get_entry(row, column) for row in self.rows]

    def list_shown_entries(self) -> list[Entry]:
        return [entry for column in self.columns for entry in self.list_column_entries(column)]

    def list_averaged_columns(self, average: Column) -> list[Column]:
        averaged_ids = set(average.average_of or [])
        return [column for column in self.definition.columns if column.id in averaged_ids]

    def list_gain_rows(self, gain: Row) -> list[Row]:
        rows_by_id = {row.id: row for row in self.definition.rows}
        return [rows_by_id[row_id] for row_id in gain.gain_of or []]

    def list_used_rows(self) -> list[Row]:
        """Return the rows with sources that are shown, or that a shown gain reads."""
        used_ids = {row_id for row in self.rows for row_id in row.gain_of or [row.id]}
        return [row for row in self.definition.rows if row.id in used_ids]

    def list_used_columns(self) -> list[Column]:
        """Return the columns with sources that are shown, or that a shown average reads."""
        used_ids = {item for column in self.columns for item in column.average_of or [column.id]}
        columns = self.definition.columns
        return [column for column in columns if column.id in used_ids and column.sources]

    def _add_source_entries(self) -> None:
        for row in self.definition.rows:
            row_names = row.names_by_key
            for column in self.definition.columns:
                entry = Entry()
                for column_source in column.sources:
                    key = column_source.key
                    if key in row_names and key in self.sources:
                        entry = self.sources[key].build_entry(row_names[key], column_source.name)
                self._entries[row.id, column.id] = entry

    def _add_computed_entries(self) -> None:
        for average in self.definition.columns:
            if average.average_of:
                columns = self.list_averaged_columns(average)
                for row in self.definition.rows:
                    entries = [self.get_entry(row, column) for column in columns]
                    self._entries[row.id, average.id] = compute_average(entries)
        for gain in self.definition.rows:
            if gain.gain_of:
                row, other = self.list_gain_rows(gain)
                for column in self.definition.columns:
                    self._entries[gain.id, column.id] = compute_gain(
                        self.get_entry(row, column), self.get_entry(other, column)
                    )

    def _set_digits(self, column: Column) -> None:
        entries = self.list_column_entries(column)
        digits = self.definition.digits if column.digits is None else column.digits
        if digits is None:
            digits = max((entry.digits for entry in entries), default=0)
        for entry in entries:
            entry.digits = digits

    def _mark_findings(self, column: Column) -> None:
        """Mark the better cell of each supported finding whose cells are all shown."""
        for key, column_name in column.names_by_key.items():
            if key not in self.sources:
                continue
            rows_by_name = {row.names_by_key.get(key): row for row in self.rows}
            for comparison in self.sources[key].table.comparisons:
                is_between_cells = comparison.is_claim and not comparison.is_interaction
                if not is_between_cells or comparison.column != column_name:
                    continue
                names = [name for name in (comparison.row, comparison.other) if name]
                if comparison.scope is None or not set(names) <= set(rows_by_name):
                    continue
                if comparison.outcome is Outcome.WORSE:
                    names.reverse()
                winner, *losers = (rows_by_name[name] for name in names)
                entry = self.get_entry(winner, column)
                if SCOPE_MARKS[comparison.scope] not in entry.finding_marks:
                    entry.finding_marks += SCOPE_MARKS[comparison.scope]
                loser_label = losers[0].label if losers else "its null"
                self.claims[comparison.scope].append(
                    f"{winner.label} is better than {loser_label} on {column.full_label}"
                )
