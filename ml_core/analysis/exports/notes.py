"""A report's tables together with its study's hypothesis and conclusions, in each format."""

import csv
import io
import json
from collections.abc import Sequence

from markdown_it.tree import SyntaxTreeNode

from ml_core.analysis.exports import FORMATS
from ml_core.analysis.exports.latex import define_commands
from ml_core.analysis.exports.latex_text import escape_text
from ml_core.analysis.report import Table
from ml_core.analysis.study_notes import StudyNotes
from ml_core.core.markdown import create_parser
from ml_core.core.spreadsheets import escape_formula

LATEX_COMMANDS = {"em": "emph", "strong": "textbf", "heading": "textbf", "code_inline": "texttt"}
PARAGRAPH_NODES = ("paragraph", "heading", "fence", "code_block", "tr")

_PARSER = create_parser()


def _escape_keeping_spaces(text: str) -> str:
    """Escape a part of a paragraph, whose outer spaces separate it from its neighbors."""
    prefix = " " if text[:1].isspace() else ""
    suffix = " " if text[-1:].isspace() else ""
    return prefix + escape_text(text) + suffix


def _convert_to_latex(node: SyntaxTreeNode) -> str:
    """Convert parsed Markdown. Lists and tables become paragraphs, so any nesting compiles."""
    if node.type in ("softbreak", "hardbreak"):
        return " "
    if node.type == "root" or node.children:
        separator = r" \textbar{} " if node.type == "tr" else ""
        text = separator.join(map(_convert_to_latex, node.children))
    else:
        text = _escape_keeping_spaces(node.content)
    if node.type in LATEX_COMMANDS:
        text = f"\\{LATEX_COMMANDS[node.type]}{{{text}}}"
    elif node.type == "link":
        text += f" ({escape_text(str(node.attrs['href']))})"
    elif node.type == "list_item":
        text = f"{node.info}. {text}" if node.info else rf"$\bullet$ {text}"
    elif node.type == "s":
        text = f"(struck out: {text})"
    return f"{text}\n\n" if node.type in PARAGRAPH_NODES else text


def _add_to_latex(document: str, notes: StudyNotes) -> str:
    paragraphs = [
        f"\\paragraph{{{heading}.}} {_convert_to_latex(SyntaxTreeNode(_PARSER.parse(text)))}"
        for heading, text in notes.list_sections()
    ]
    return define_commands("".join(paragraphs)) + document


def _add_to_markdown(document: str, notes: StudyNotes) -> str:
    """Quote each note, so that an unclosed code block ends with it. HTML and images stay text."""
    sections = []
    for heading, text in notes.list_sections():
        lines = text.replace("<", "&lt;").replace("![", r"!\[").splitlines()
        sections.append(f"### {heading}\n\n" + "".join(f"> {line}\n" for line in lines))
    return "\n".join([*sections, document])


def _add_to_json(document: str, notes: StudyNotes) -> str:
    records = json.loads(document) or [{}]
    records[0] |= notes.model_dump()
    return json.dumps(records, indent=1, ensure_ascii=False) + "\n"


def _add_to_csv(document: str, notes: StudyNotes) -> str:
    reader = csv.DictReader(io.StringIO(document))
    records = list(reader) or [{}]
    records[0] |= {name: escape_formula(text) for name, text in notes}
    output = io.StringIO()
    columns = [*(reader.fieldnames or []), *StudyNotes.model_fields]
    writer = csv.DictWriter(output, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return output.getvalue()


NOTE_WRITERS = {
    "latex": _add_to_latex,
    "markdown": _add_to_markdown,
    "json": _add_to_json,
    "csv": _add_to_csv,
}


def format_tables_with_notes(format_name: str, tables: Sequence[Table], notes: StudyNotes) -> str:
    """Return `tables` in one of FORMATS, after `notes` or with them in the first record."""
    document = FORMATS[format_name].format_tables(tables)
    return NOTE_WRITERS[format_name](document, notes) if notes.list_sections() else document
