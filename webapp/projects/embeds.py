"""A project's page: Markdown in which a line such as `{{ study 3 table xnli }}` embeds results."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import slugify
from markdown_it.rules_block import StateBlock

from ml_core import registry
from ml_core.core.markdown import create_parser
from ml_core.errors import UserError
from webapp.core.markdown import render_tokens
from webapp.projects.live_results import LiveResults, list_table_layouts
from webapp.projects.models import Project, SavedTable
from webapp.studies.models import Study
from webapp.studies.results import StudyResults

MAX_EMBEDS = 40
EMBED_TOKEN = "embed"
EMBED_LINE = re.compile(r"\{\{(.*)\}\}\s*")
SAVED_TABLE_REFERENCE = re.compile(r"table ([0-9]{1,9})")
STUDY_REFERENCE = re.compile(r"study ([0-9]{1,9}) (?:verdict|(table|plot|figure) (\S+))")
SYNTAX_MESSAGE = (
    "Write `table ID`, `study ID verdict`, or `study ID` followed by `table`, `plot` or `figure` "
    "and its id."
)


def _parse_embed_line(state: StateBlock, line: int, end_line: int, is_lookahead: bool) -> bool:
    """The block rule for an embed, which is a line of its own outside any list or quotation."""
    match = EMBED_LINE.fullmatch(state.src[state.bMarks[line] : state.eMarks[line]])
    if match is None or is_lookahead:
        return match is not None
    if state.level > 0:
        return False
    state.push(EMBED_TOKEN, "", 0).content = " ".join(match[1].split())
    state.line = line + 1
    return True


_PARSER = create_parser()
_PARSER.block.ruler.before(
    "table", EMBED_TOKEN, _parse_embed_line, {"alt": ["paragraph", "blockquote"]}
)


def _get_study_embed(results: StudyResults, kind: str, name: str) -> dict[str, Any]:
    """Return the context that shows the table, plot or figure `name`."""
    study = results.study
    if kind == "figure":
        for figure in study.layout.figures:
            if figure.id == name:
                return {
                    "figure": figure,
                    "figure_kind": registry.get_figure_kind(figure.id),
                    "finished_count": sum(key in results.scores for key in figure.panels.values()),
                }
        names = [figure.id for figure in study.layout.figures]
        raise UserError(f"{study} has no figure {name}. It has: {', '.join(names) or 'none'}.")
    table = results.report.table(name)
    if table is None:
        names = [table.id for table in results.report.tables]
        raise UserError(f"{study} has no table {name}. It has: {', '.join(names)}.")
    return {"table": table}


def _resolve_embed(reference: str, live_results: LiveResults) -> tuple[str, dict[str, Any]]:
    """Return the name and the context of the template for `reference`, or raise a UserError."""
    table_match = SAVED_TABLE_REFERENCE.fullmatch(reference)
    if table_match:
        saved_table = SavedTable.objects.filter(pk=table_match[1]).first()
        if saved_table is None:
            raise UserError(f"Saved table {table_match[1]} has been deleted, or never existed.")
        paper_table = live_results.build_table(saved_table.definition)
        return "saved_table", {"saved_table": saved_table, "paper_table": paper_table}

    study_match = STUDY_REFERENCE.fullmatch(reference)
    if study_match is None:
        raise UserError(SYNTAX_MESSAGE)
    study_id, kind, name = study_match.groups()
    results = live_results.find_results(int(study_id))
    if results is None:
        raise UserError(f"Study {study_id} has been deleted, or never existed.")
    context = {"study": results.study, "report": results.report}
    if kind is None:
        return "verdict", context
    return kind, context | _get_study_embed(results, kind, name)


def _render_embed(
    request: HttpRequest, reference: str, index: int, live_results: LiveResults
) -> str:
    try:
        if index >= MAX_EMBEDS:
            raise UserError(f"A page has up to {MAX_EMBEDS} embeds.")
        template_name, context = _resolve_embed(reference, live_results)
    except UserError as error:
        template_name = "placeholder"
        context = {"reference": reference, "message": str(error)}
    # htmx preserves a plot by its element's id, and two studies may have tables of one id.
    context["id_prefix"] = f"embed-{index}-{slugify(reference)}-"
    return render_to_string(f"projects/embeds/{template_name}.html", context, request)


def render_page(request: HttpRequest, text: str, live_results: LiveResults) -> SafeString:
    """Render `text`. An embed that cannot be shown becomes a placeholder that says why."""
    parts: list[str] = []
    embed_count = 0
    for is_embed, tokens in groupby(_PARSER.parse(text), lambda token: token.type == EMBED_TOKEN):
        if not is_embed:
            parts.append(render_tokens(list(tokens), top_heading_level=2))
            continue
        for token in tokens:
            parts.append(_render_embed(request, token.content, embed_count, live_results))
            embed_count += 1
    return mark_safe("".join(parts))


@dataclass(frozen=True)
class EmbedChoice:
    """An entry of the editor's Insert menu."""

    label: str
    reference: str

    @property
    def line(self) -> str:
        return f"{{{{ {self.reference} }}}}"


def _list_study_choices(study: Study) -> list[EmbedChoice]:
    prefix = f"study {study.pk}"
    choices = [EmbedChoice("Verdict", f"{prefix} verdict")]
    tables = list_table_layouts(study)
    for table in tables:
        choices.append(EmbedChoice(f"Table: {table.title}", f"{prefix} table {table.id}"))
    for table in tables:
        if table.higher_is_better is not None:
            choices.append(EmbedChoice(f"Plot: {table.title}", f"{prefix} plot {table.id}"))
    for figure in study.layout.figures:
        choices.append(EmbedChoice(f"Figure: {figure.title}", f"{prefix} figure {figure.id}"))
    return choices


def list_embed_choices(project: Project) -> list[tuple[str, list[EmbedChoice]]]:
    """Return (heading, choices) for the project's saved tables, and for each of its studies."""
    studies = list(project.studies.order_by("pk"))
    tables = project.tables.all() | SavedTable.objects.filter(study__in=studies)
    table_choices = [
        EmbedChoice(table.name, f"table {table.pk}") for table in tables.order_by("pk")
    ]
    groups = [("Saved tables", table_choices)] if table_choices else []
    for study in studies:
        groups.append((study.name, _list_study_choices(study)))
    return groups
