"""Tables as LaTeX, for the booktabs package.

Long labels wrap, the columns of a wide table continue in a block below, and a long table continues
in another float. If the document loads graphicx, a block that is still too wide is scaled down.
"""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from anyascii import anyascii

from ml_core.analysis.exports.formatting import (
    COLLAPSED_MARK,
    INCOMPLETE_MARK,
    build_caption,
    build_comparison_rows,
    build_sections,
)
from ml_core.analysis.exports.latex_text import (
    UNICODE_TEXT_COMMAND,
    UNICODE_TEXT_DEFINITION,
    escape_text,
)
from ml_core.analysis.report import Table

HEADER_COMMENT = (
    r"% Needs \usepackage{booktabs}. With graphicx, a table that exceeds the line is scaled down."
)
MATH_MARKS = str.maketrans(
    {"°": r"\circ", "≤": r"\le", INCOMPLETE_MARK: r"\dagger", COLLAPSED_MARK: r"\ddagger"}
)
SCALE_TO_LINE_WIDTH = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox"
    r"\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
)

# Lengths in characters. MAX_BLOCK_WIDTH is the line of the article class, in \small.
MAX_BLOCK_WIDTH = 72
COLUMN_GAP = 2
MIN_ROW_LABEL_WIDTH = 26
MAX_HEADING_WIDTH = 13
MAX_CAPTION_LENGTH = 1200  # a longer caption's last sentences follow the table as a paragraph
COMPARISON_ALIGNMENTS = "lllrrrrl"
COMPARISON_WIDTHS = (12, 20, 12, 6, 12, 30, 10, 12)

MAX_FLOAT_LINE_COUNT = 32
BLOCK_OVERHEAD_LINE_COUNT = 2  # for its rules and the space around it
MAX_PENDING_FLOAT_COUNT = 16  # LaTeX fails if more than 18 wait for a page, or 52 since 2015


@dataclass(frozen=True)
class _Entry:
    """One cell of a `tabular`, with its approximate `width` in characters."""

    source: str
    width: int
    line_count: int = 1


@dataclass(frozen=True)
class _Row:
    """A rule separates two rows that differ in `section_index`."""

    entries: list[_Entry]
    section_index: int

    @property
    def line_count(self) -> int:
        return max(entry.line_count for entry in self.entries)

    def select_columns(self, indices: Sequence[int]) -> "_Row":
        return _Row([self.entries[index] for index in indices], self.section_index)


@dataclass(frozen=True)
class _Block:
    """One `tabular`. Its first row is the header."""

    rows: list[_Row]
    alignments: str

    @property
    def line_count(self) -> int:
        return BLOCK_OVERHEAD_LINE_COUNT + sum(row.line_count for row in self.rows)


def format_latex(tables: Sequence[Table]) -> str:
    """Return a `table` environment for each of `tables`, and another for its comparisons.

    Each environment is self-contained, so that it can be pasted into a paper alone.
    """
    floats = []
    for table in tables:
        floats += _format_floats(
            _build_result_blocks(table),
            title=table.title,
            sentences=build_caption(table),
            label=table.id,
            font_size=r"\small",
        )
        if table.comparisons:
            floats += _format_floats(
                _build_comparison_blocks(table),
                title=f"{table.title}: differences",
                sentences=[table.comparison_note],
                label=f"{table.id}-differences",
                font_size=r"\scriptsize",
            )
    parts = [HEADER_COMMENT]
    for index, source in enumerate(floats):
        if index > 0 and index % MAX_PENDING_FLOAT_COUNT == 0:
            parts.append("\\clearpage\n")
        parts.append(source)
    return "\n".join(parts)


def format_value(mean: str, sd: str, marks: str, is_bold: bool) -> str:
    text = rf"\mathbf{{{mean}}}" if is_bold else mean
    if marks:
        text += f"^{{{marks.translate(MATH_MARKS)}}}"
    if sd:
        text += rf"_{{\pm {sd}}}"
    return f"${text}$"


def _format_plain_value(mean: str, sd: str, marks: str, is_bold: bool) -> str:
    """Return text that is about as wide as the result of `format_value`."""
    return f"{mean}±{sd}" if sd else mean + marks


def wrap_text(text: str, max_width: int, alignment: str, baseline: str = "t") -> _Entry:
    """Break `text` into lines. `baseline` is `t` or `b`: the line that its row aligns with."""
    text = " ".join(text.split())
    printed_length = max(len(text), len(anyascii(text)), 1)
    characters_per_line = max(1, max_width * len(text) // printed_length)
    lines = textwrap.wrap(text, characters_per_line) or [""]
    width = max(max(len(line), len(anyascii(line))) for line in lines)
    source = r"\\".join(map(escape_text, lines))
    if len(lines) > 1:
        source = rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{source}\end{{tabular}}"
    return _Entry(source, width, len(lines))


def _get_label_width(header: _Row, plain_rows: Sequence[Sequence[str]]) -> int:
    """Return the width at which row labels wrap: whatever the other columns leave of a line."""
    remaining_width = MAX_BLOCK_WIDTH - COLUMN_GAP
    for index, heading in enumerate(header.entries[1:], start=1):
        value_width = max((len(row[index]) for row in plain_rows), default=0)
        remaining_width -= COLUMN_GAP + max(heading.width, value_width)
    return max(MIN_ROW_LABEL_WIDTH, remaining_width)


def _build_result_blocks(table: Table) -> list[_Block]:
    ((header,), *plain_sections) = build_sections(table, str, _format_plain_value)
    _, *source_sections = build_sections(table, escape_text, format_value)
    rows = [_Row([wrap_text(text, MAX_HEADING_WIDTH, "r", baseline="b") for text in header], 0)]
    label_width = _get_label_width(rows[0], [row for section in plain_sections for row in section])
    for index, plain_rows in enumerate(plain_sections):
        for (label, *texts), (_, *sources) in zip(plain_rows, source_sections[index], strict=True):
            values = map(_Entry, sources, map(len, texts))
            rows.append(_Row([wrap_text(label, label_width, "l"), *values], index + 1))

    blocks = []
    for indices in _split_columns(rows):
        selected_rows = [row.select_columns([0, *indices]) for row in rows]
        blocks += _split_rows(selected_rows, "l" + "r" * len(indices))
    return blocks


def _build_comparison_blocks(table: Table) -> list[_Block]:
    rows = []
    for index, texts in enumerate(build_comparison_rows(table, str)):
        entries = list(map(wrap_text, texts, COMPARISON_WIDTHS, COMPARISON_ALIGNMENTS))
        rows.append(_Row(entries, section_index=min(index, 1)))
    return _split_rows(rows, COMPARISON_ALIGNMENTS)


def _split_columns(rows: Sequence[_Row]) -> list[range]:
    """Split the columns after the first into the fewest equal ranges that fit beside the first."""
    columns = zip(*(row.entries for row in rows), strict=True)
    widths = [COLUMN_GAP + max(entry.width for entry in column) for column in columns]
    column_count = len(widths)
    ranges = [range(1, column_count)]
    for block_count in range(2, column_count):
        block_widths = [widths[0] + sum(widths[index] for index in indices) for indices in ranges]
        if max(block_widths) <= MAX_BLOCK_WIDTH:
            break
        size = math.ceil((column_count - 1) / block_count)
        starts = range(1, column_count, size)
        ranges = [range(start, min(start + size, column_count)) for start in starts]
    return ranges


def _split_rows(rows: Sequence[_Row], alignments: str) -> list[_Block]:
    """Return blocks that each fit in a float, and repeat the first of `rows`."""
    header, *body = rows
    blocks = [_Block([header], alignments)]
    for row in body:
        is_full = blocks[-1].line_count + row.line_count > MAX_FLOAT_LINE_COUNT
        if is_full and len(blocks[-1].rows) > 1:
            blocks.append(_Block([header], alignments))
        blocks[-1].rows.append(row)
    return blocks


def _format_block(block: _Block) -> str:
    sections = [
        "\n".join(" & ".join(entry.source for entry in row.entries) + r" \\" for row in rows)
        for _, rows in groupby(block.rows, key=lambda row: row.section_index)
    ]
    lines = [
        rf"\sbox0{{\begin{{tabular}}{{{block.alignments}}}",
        r"\toprule",
        "\n\\midrule\n".join(sections),
        r"\bottomrule",
        r"\end{tabular}}",
        SCALE_TO_LINE_WIDTH,
        r"\mbox{\usebox0}",
    ]
    return "\n".join(lines)


def _format_floats(
    blocks: Sequence[_Block], *, title: str, sentences: Sequence[str], label: str, font_size: str
) -> list[str]:
    """Return `table` environments for `blocks`. The first has the caption and the label."""
    caption_sentences = [f"{title}."]
    remaining_sentences = list(sentences)
    while remaining_sentences:
        if len(" ".join([*caption_sentences, remaining_sentences[0]])) > MAX_CAPTION_LENGTH:
            break
        caption_sentences.append(remaining_sentences.pop(0))
    caption = rf"\caption{{{escape_text(' '.join(caption_sentences))}}}"
    safe_label = re.sub(r"[^A-Za-z0-9_.-]", "-", label)
    first_heading = f"{caption}\n\\label{{tab:{safe_label}}}"
    continued_heading = rf"\caption{{{escape_text(title)}, continued.}}"

    block_groups: list[list[_Block]] = []
    free_line_count = 0
    for block in blocks:
        if block.line_count > free_line_count:
            block_groups.append([])
            free_line_count = MAX_FLOAT_LINE_COUNT
        block_groups[-1].append(block)
        free_line_count -= block.line_count

    floats = []
    for index, group in enumerate(block_groups):
        lines = [
            r"\centering",
            continued_heading if index > 0 else first_heading,
            rf"{font_size}\setlength{{\tabcolsep}}{{3pt}}",
            "\n\\par\\medskip\n".join(map(_format_block, group)),
        ]
        body = define_commands("\n".join(lines))
        floats.append(f"\\begin{{table}}[htbp]\n{body}\n\\end{{table}}\n")
    if remaining_sentences:
        notes = escape_text(f"Notes on {title}: {' '.join(remaining_sentences)}")
        floats[-1] += define_commands(f"\n{{\\small\\raggedright {notes}\\par}}\n")
    return floats


def define_commands(source: str) -> str:
    if UNICODE_TEXT_COMMAND in source:
        return f"{UNICODE_TEXT_DEFINITION}\n{source}"
    return source
