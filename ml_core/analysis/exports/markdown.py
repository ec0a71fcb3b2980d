"""Tables as GitHub-flavored Markdown."""

import re
from collections.abc import Sequence

from ml_core.analysis.exports.formatting import (
    Rows,
    build_caption,
    build_comparison_rows,
    build_sections,
)
from ml_core.analysis.report import Table


def escape_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", " ".join(text.split()))


def format_value(mean: str, sd: str, marks: str, is_bold: bool) -> str:
    text = (f"**{mean}**" if is_bold else mean) + escape_text(marks)
    return f"{text} ± {sd}" if sd else text


def format_rows(rows: Rows) -> str:
    header, *body = rows
    alignments = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *body])


def format_markdown(tables: Sequence[Table]) -> str:
    """Return each table with its caption, followed by its comparisons if it has any."""
    blocks = []
    for table in tables:
        sections = build_sections(table, escape_text, format_value)
        blocks.append(f"### {escape_text(table.title)}")
        blocks.append(format_rows([row for section in sections for row in section]))
        blocks.append(escape_text(" ".join(build_caption(table))))
        if table.comparisons:
            blocks.append(format_rows(build_comparison_rows(table, escape_text)))
            blocks.append(escape_text(table.comparison_note))
    return "\n\n".join(blocks) + "\n"
