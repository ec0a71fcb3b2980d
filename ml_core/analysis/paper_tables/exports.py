"""A paper table as LaTeX, Markdown and CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from anyascii import anyascii

from ml_core.analysis.exports import FORMATS, latex, markdown
from ml_core.analysis.exports.formatting import NO_VALUE, EscapeText, FormatValue
from ml_core.analysis.exports.latex_text import escape_text
from ml_core.analysis.paper_tables.table import PaperCell, PaperTable
from ml_core.core.spreadsheets import escape_formula

# In characters. Longer labels wrap.
MAX_ROW_LABEL_WIDTH = 44
MAX_HEADING_WIDTH = 16
CSV_COLUMNS = [
    "row_group",
    "row",
    "column_group",
    "column",
    "mean",
    "sd",
    "marks",
    "best",
    "status",
]


def _format_cell(cell: PaperCell, escape: EscapeText, format_value: FormatValue) -> str:
    if not cell.mean_text:
        return escape((cell.status or NO_VALUE) + cell.marks)
    return format_value(cell.mean_text, cell.sd_text, cell.marks, cell.is_bold)


def _join_latex_row(entries: list[str]) -> str:
    return " & ".join(entries) + r" \\"


def _format_latex_header(table: PaperTable) -> list[str]:
    headings = [""]
    labels = [""]
    rules = []
    for group in table.column_groups:
        span = len(group.labels)
        heading = latex.wrap_text(group.heading, MAX_HEADING_WIDTH * span, "c", baseline="b")
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{heading.source}}}")
        if group.heading:
            rules.append(rf"\cmidrule(lr){{{len(labels) + 1}-{len(labels) + span}}}")
        for label in group.labels:
            labels.append(latex.wrap_text(label, MAX_HEADING_WIDTH, "c", baseline="b").source)
    group_lines = [_join_latex_row(headings), " ".join(rules)] if rules else []
    return [*group_lines, _join_latex_row(labels)]


def _format_latex_body(table: PaperTable) -> list[str]:
    lines = []
    for section in table.sections:
        lines.append(r"\midrule")
        if section.heading:
            heading = rf"\emph{{{escape_text(section.heading)}}}"
            lines.append(rf"\multicolumn{{{table.column_count + 1}}}{{l}}{{{heading}}} \\")
        for row in section.rows:
            # A rule would read a leading parenthesis as its own option.
            label = f"{{{latex.wrap_text(row.label, MAX_ROW_LABEL_WIDTH, 'l').source}}}"
            cells = [_format_cell(cell, escape_text, latex.format_value) for cell in row.cells]
            lines.append(_join_latex_row([label, *cells]))
    return lines


def format_latex(table: PaperTable, name: str) -> str:
    """Return one `table` environment. What does not fit in a caption follows it as a paragraph."""
    sentences = table.caption_sentences or [name]
    lengths = accumulate(len(sentence) + 1 for sentence in sentences)
    caption_count = max(1, sum(length <= latex.MAX_CAPTION_LENGTH for length in lengths))
    label = "-".join(re.findall(r"[a-z0-9]+", anyascii(name).lower())) or "results"
    lines = [
        r"\centering",
        rf"\caption{{{escape_text(' '.join(sentences[:caption_count]))}}}",
        rf"\label{{tab:{label}}}",
        r"\small\setlength{\tabcolsep}{4pt}",
        rf"\sbox0{{\begin{{tabular}}{{l{'c' * table.column_count}}}",
        r"\toprule",
        *_format_latex_header(table),
        *_format_latex_body(table),
        r"\bottomrule",
        r"\end{tabular}}",
        latex.SCALE_TO_LINE_WIDTH,
        r"\mbox{\usebox0}",
    ]
    body = latex.define_commands("\n".join(lines))
    source = f"{latex.HEADER_COMMENT}\n\\begin{{table}}[htbp]\n{body}\n\\end{{table}}\n"
    if sentences[caption_count:]:
        notes = escape_text(f"Notes on {name}: {' '.join(sentences[caption_count:])}")
        source += latex.define_commands(f"\n{{\\small\\raggedright {notes}\\par}}\n")
    return source


def format_markdown(table: PaperTable, name: str) -> str:
    """Return a table of GitHub-flavored Markdown, whose headings begin with their groups."""
    escape = markdown.escape_text
    headings = [
        escape(f"{group.heading} {label}")
        for group in table.column_groups
        for label in group.labels
    ]
    rows = [["", *headings]]
    for section in table.sections:
        if section.heading:
            rows.append([f"*{escape(section.heading)}*", *[""] * table.column_count])
        for row in section.rows:
            cells = [_format_cell(cell, escape, markdown.format_value) for cell in row.cells]
            rows.append([escape(row.label), *cells])
    return f"### {escape(name)}\n\n{markdown.format_rows(rows)}\n\n{escape(table.caption)}\n"


def format_csv(table: PaperTable, name: str) -> str:
    """Return a record for each cell, with unrounded numbers. The first has the caption."""
    columns = [(group.heading, label) for group in table.column_groups for label in group.labels]
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*CSV_COLUMNS, "caption"])
    caption = table.caption
    for section in table.sections:
        for row in section.rows:
            for column, cell in zip(columns, row.cells, strict=True):
                values = [cell.mean, cell.sd, cell.marks, cell.is_bold, cell.status, caption]
                writer.writerow(map(escape_formula, [row.group, row.label, *column, *values]))
                caption = ""
    return output.getvalue()


class PaperFormat(NamedTuple):
    format_table: Callable[[PaperTable, str], str]  # also takes the table's name
    suffix: str
    media_type: str


_FORMATTERS = {"latex": format_latex, "markdown": format_markdown, "csv": format_csv}
PAPER_FORMATS = {
    name: PaperFormat(format_table, FORMATS[name].suffix, FORMATS[name].media_type)
    for name, format_table in _FORMATTERS.items()
}
