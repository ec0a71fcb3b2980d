"""A paper table as it is shown and exported."""

from dataclasses import dataclass
from itertools import groupby

from ml_core.analysis.exports.formatting import (
    COLLAPSED_MARK,
    INCOMPLETE_MARK,
    format_number,
)
from ml_core.analysis.paper_tables import captions
from ml_core.analysis.paper_tables.definition import Column, Row, TableDefinition
from ml_core.analysis.paper_tables.grid import Grid
from ml_core.analysis.paper_tables.sources import Entry, SourceTables
from ml_core.analysis.steps_to_baseline import UPPER_BOUND_MARK


@dataclass(frozen=True)
class PaperCell:
    """A cell, with its numbers unrounded and as text. A text is empty if there is no number.

    Attributes:
        sd_spacer: As wide as an sd of the column, if it has any, so that its means line up.
    """

    mean: float | None
    sd: float | None
    mean_text: str
    sd_text: str
    sd_spacer: str
    marks: str
    is_bold: bool
    status: str


@dataclass(frozen=True)
class PaperRow:
    label: str
    group: str
    cells: list[PaperCell]


@dataclass(frozen=True)
class RowSection:
    """Consecutive rows between two rules. `heading` may be empty."""

    heading: str
    rows: list[PaperRow]


@dataclass(frozen=True)
class ColumnGroup:
    """Consecutive columns under one `heading`, which may be empty."""

    heading: str
    labels: list[str]


@dataclass(frozen=True)
class PaperTable:
    """The result of `build_paper_table`.

    Attributes:
        caption_sentences: The user's caption, and then the sentences that explain the table.
        warnings: Why cells are empty.
        omitted_notes: The source tables' notes, if the caption leaves them out.
    """

    column_groups: list[ColumnGroup]
    sections: list[RowSection]
    caption_sentences: list[str]
    warnings: list[str]
    omitted_notes: list[str]

    @property
    def caption(self) -> str:
        return " ".join(self.caption_sentences)

    @property
    def column_count(self) -> int:
        return sum(len(group.labels) for group in self.column_groups)

    @property
    def has_column_headings(self) -> bool:
        return any(group.heading for group in self.column_groups)

    @property
    def is_empty(self) -> bool:
        return not self.sections or not self.column_groups


def _format_cell(entry: Entry, shows_sd: bool) -> PaperCell:
    mean_text = format_number(entry.mean, entry.digits)
    if entry.is_gain and mean_text and float(mean_text) > 0:
        mean_text = f"+{mean_text}"
    marks = entry.finding_marks
    if entry.is_upper_bound:
        marks += UPPER_BOUND_MARK
    if entry.is_incomplete:
        marks += INCOMPLETE_MARK
    if entry.is_collapsed:
        marks += COLLAPSED_MARK
    sd = entry.sd if shows_sd else None
    return PaperCell(
        mean=entry.mean,
        sd=sd,
        mean_text=mean_text,
        sd_text=format_number(sd, entry.digits),
        sd_spacer=format_number(0, entry.digits) if shows_sd else "",
        marks=marks,
        is_bold=entry.is_bold,
        status=entry.status,
    )


def _build_sections(grid: Grid) -> list[RowSection]:
    """Start a section wherever the group changes, and between gains and other rows."""

    shows_sd_by_id = {
        column.id: grid.definition.shows_sd
        and any(entry.sd is not None for entry in grid.list_column_entries(column))
        for column in grid.columns
    }

    def build_row(row: Row) -> PaperRow:
        cells = [
            _format_cell(grid.get_entry(row, column), shows_sd_by_id[column.id])
            for column in grid.columns
        ]
        return PaperRow(row.label, row.group, cells)

    sections = []
    previous_group = ""
    for (group, _), rows in groupby(grid.rows, key=lambda row: (row.group, bool(row.gain_of))):
        heading = "" if group == previous_group else group
        sections.append(RowSection(heading, [build_row(row) for row in rows]))
        previous_group = group
    return sections


def _group_columns(columns: list[Column]) -> list[ColumnGroup]:
    return [
        ColumnGroup(heading, [column.label for column in group])
        for heading, group in groupby(columns, key=lambda column: column.group)
    ]


def build_paper_table(definition: TableDefinition, sources: SourceTables) -> PaperTable:
    """Fill `definition` from `sources`. A table that `sources` lacks leaves its cells empty."""
    grid = Grid(definition, sources)
    caption = definition.caption.strip()
    if caption[-1:].isalnum():
        caption += "."
    sentences = [caption, *captions.build_caption_sentences(grid)]
    return PaperTable(
        column_groups=_group_columns(grid.columns),
        sections=_build_sections(grid),
        caption_sentences=list(filter(None, sentences)),
        warnings=captions.list_warnings(grid),
        omitted_notes=[] if definition.shows_source_notes else captions.list_source_notes(grid),
    )
