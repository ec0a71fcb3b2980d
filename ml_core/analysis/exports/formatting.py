"""The numbers, headings and captions that pages and all export formats share."""

from collections.abc import Callable

from ml_core.analysis.report import Cell, Comparison, Table

INCOMPLETE_MARK = "†"
COLLAPSED_MARK = "‡"
NO_VALUE = "–"
COMPARISON_HEADER = ["Column", "Arms", "About", "n", "Difference", "95% interval", "p, Holm"]
COMPARISON_HEADER += ["Outcome"]

EscapeText = Callable[[str], str]
FormatValue = Callable[[str, str, str, bool], str]  # (mean, sd, marks, is_bold)
Rows = list[list[str]]


def format_number(value: float | None, digits: int) -> str:
    if value is None:
        return ""
    return f"{round(value, digits) + 0.0:.{digits}f}"  # adding 0.0 turns -0.0 into 0.0


def format_signed(value: float, digits: int) -> str:
    return f"{value:+.{digits}f}".replace("-", "−")


def format_interval(interval: tuple[float, float] | None, digits: int) -> str:
    if interval is None:
        return NO_VALUE
    return " to ".join(format_signed(bound, digits) for bound in interval)


def format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return NO_VALUE
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_outcome(comparison: Comparison) -> str:
    return comparison.outcome.replace("-", " ")


def format_marks(cell: Cell) -> str:
    marks = cell.mark
    if cell.missing:
        marks += INCOMPLETE_MARK
    if cell.collapsed:
        marks += COLLAPSED_MARK
    return marks


def format_column_heading(table: Table, column: str) -> str:
    """Return `column`, with its metric if the table's columns differ in theirs."""
    if table.metric or column not in table.column_metrics:
        return column
    metric, _ = table.column_metrics[column]
    return f"{column} ({metric})" if metric else column


def format_column_label(table: Table, column: str) -> str:
    """Return the heading of `column` for pages and plots, which name languages in full."""
    metric_suffix = format_column_heading(table, column).removeprefix(column)
    return table.get_column_label(column) + metric_suffix


def format_comparison_rows(table: Table, comparison: Comparison) -> str:
    """Return `comparison.rows_label`, with the labels of its rows."""
    labels = {
        "row": table.get_row_label(comparison.row),
        "other": table.get_row_label(comparison.other),
    }
    return comparison.model_copy(update=labels).rows_label


def format_comparison_columns(table: Table, comparison: Comparison) -> str:
    """Return `comparison.columns_label`, with the labels of its columns."""
    labels = {
        "column": table.get_column_label(comparison.column),
        "versus": table.get_column_label(comparison.versus),
    }
    return comparison.model_copy(update=labels).columns_label


def build_caption(table: Table) -> list[str]:
    """Return the sentences that a reader needs in order to interpret `table`."""
    sentences = []
    if not table.complete:
        sentences.append(f"INCOMPLETE: cells marked {INCOMPLETE_MARK} lack some of their jobs.")
    if table.metric:
        sentences.append(f"Metric: {table.metric}.")
    splits = table.split or "; ".join(
        f"{column}: {split}" for column, (_, split) in table.column_metrics.items() if split
    )
    if splits:
        sentences.append(f"Scored on: {splits}.")
    sample_sizes = sorted({cell.n for cell in table.cells if cell.n and not cell.status})
    if sample_sizes and sample_sizes[-1] > 1:
        sizes_text = " or ".join(map(str, sample_sizes))
        sentences.append(f"Mean ± sample sd over n = {sizes_text} {table.unit}.")
    elif sample_sizes and (table.higher_is_better is not None or table.comparisons or table.chance):
        sentences.append("One run (n = 1), so there is no sd.")
    sentences += table.mark_notes
    if any(cell.collapsed for cell in table.cells):
        sentences.append(
            f"{COLLAPSED_MARK} Includes a collapsed run, which gave one answer to everything."
        )
    return sentences + table.notes


def build_sections(table: Table, escape: EscapeText, format_value: FormatValue) -> list[Rows]:
    """Return the header, then the measured rows, the chance row and the published rows."""

    def format_entry(
        mean: float | None, sd: float | None = None, marks: str = "", is_bold: bool = False
    ) -> str:
        if mean is None:
            return escape(NO_VALUE + marks)
        digits = table.digits
        return format_value(format_number(mean, digits), format_number(sd, digits), marks, is_bold)

    def format_cell(cell: Cell | None) -> str:
        if cell is None:
            return format_entry(None)
        if cell.status:
            return escape(cell.status)
        return format_entry(cell.mean, cell.sd, marks=format_marks(cell), is_bold=cell.best)

    headings = [escape(format_column_heading(table, column)) for column in table.columns]
    sections = [
        [["", *headings]],
        [[escape(row), *map(format_cell, cells)] for row, cells in table.grid],
    ]
    if table.chance:
        entries = [format_entry(table.chance.get(column)) for column in table.columns]
        sections.append([["chance", *entries]])
    if table.quoted_rows:
        published_rows = []
        for label, results in table.quoted_rows:
            entries = [format_entry(*results.get(column, (None, None))) for column in table.columns]
            published_rows.append([escape(label), *entries])
        sections.append(published_rows)
    return sections


def build_comparison_rows(table: Table, escape: EscapeText) -> Rows:
    """Return COMPARISON_HEADER, and a row for each of the comparisons of `table`."""
    rows = [COMPARISON_HEADER]
    for comparison in table.comparisons:
        rows.append(
            [
                comparison.columns_label,
                comparison.rows_label,
                comparison.scope or NO_VALUE,
                str(comparison.n),
                format_signed(comparison.difference, table.digits),
                format_interval(comparison.interval, table.digits),
                format_p_value(comparison.holm),
                format_outcome(comparison),
            ]
        )
    return [[escape(entry) for entry in row] for row in rows]
