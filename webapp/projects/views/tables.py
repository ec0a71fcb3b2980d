"""Saved paper tables: their page, their builder and their exports."""

from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from ml_core.analysis.paper_tables import editing
from ml_core.analysis.paper_tables.definition import (
    MAX_CAPTION_LENGTH,
    MAX_DIGITS,
    MAX_LABEL_LENGTH,
    Line,
    TableDefinition,
    TableKey,
)
from ml_core.analysis.paper_tables.exports import PAPER_FORMATS
from ml_core.analysis.paper_tables.sources import SourceTables
from ml_core.errors import UserError
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.core.downloads import create_download_response
from webapp.core.edit_conflicts import EditConflict
from webapp.core.pagination import get_integer_param
from webapp.core.polling import skip_unchanged_polls
from webapp.projects import services, table_form
from webapp.projects.live_results import LiveResults, list_table_layouts
from webapp.projects.models import Project, SavedTable
from webapp.studies.models import Study
from webapp.studies.views import read_site_state

PREVIEW_ELEMENT_ID = "table-preview"


@allow(get=VIEWER)
@skip_unchanged_polls(read_site_state)
def show_table(request: Request, pk: int) -> HttpResponse:
    saved_table = get_object_or_404(SavedTable, pk=pk)
    live_results = LiveResults(reads_progress=True)
    paper_table = live_results.build_table(saved_table.definition)
    studies = [results.study for results in live_results.list_loaded_results()]
    context = {
        "saved_table": saved_table,
        "paper_table": paper_table,
        "latex": PAPER_FORMATS["latex"].format_table(paper_table, saved_table.name),
        "studies": studies,
        "should_poll": any(study.progress.is_active for study in studies),
    }
    return render(request, "projects/table.html", context)


def create_table_download(saved_table: SavedTable, format_name: str) -> HttpResponse:
    if format_name not in PAPER_FORMATS:
        raise Http404
    format_table, suffix, media_type = PAPER_FORMATS[format_name]
    text = format_table(LiveResults().build_table(saved_table.definition), saved_table.name)
    return create_download_response(text, saved_table.name, suffix, media_type)


@allow(get=VIEWER)
def export_table(request: Request, pk: int, format_name: str) -> HttpResponse:
    return create_table_download(get_object_or_404(SavedTable, pk=pk), format_name)


@allow(post=MEMBER)
def delete_table(request: Request, pk: int) -> HttpResponse:
    saved_table = get_object_or_404(SavedTable, pk=pk)
    require_owner(request.user, saved_table)
    saved_table.delete()
    messages.success(request, f"{saved_table} is deleted.")
    return redirect(saved_table.get_parent_url())


def _describe_lines(
    definition: TableDefinition, axis: str, sources: SourceTables
) -> list[dict[str, Any]]:
    """Return what the builder shows for each line of `axis`: "rows" or "columns"."""
    lines: list[Line] = getattr(definition, axis)
    descriptions = []
    for index, line in enumerate(lines):
        origins = [
            f"{source.name} in {sources.get(source.key, 'a deleted table')}"
            for source in line.sources
        ]
        descriptions.append(
            {
                "line": line,
                "prefix": f"{axis}-{line.id}",
                "names": ", ".join(dict.fromkeys(source.name for source in line.sources)),
                "origins": "; ".join(origins),
                "can_merge": index and editing.can_merge_lines(definition, lines[index - 1], line),
            }
        )
    return descriptions


def _list_source_choices(saved_table: SavedTable) -> list[tuple[str, list[tuple[str, str]]]]:
    """Return each study's name, and the (value, title) of its tables."""
    groups = []
    for study in saved_table.list_available_studies():
        choices = [
            (table_form.format_table_key(TableKey(study.pk, table.id)), table.title)
            for table in list_table_layouts(study)
        ]
        groups.append((study.name, choices))
    return groups


def _render_builder(
    request: Request,
    saved_table: SavedTable,
    definition: TableDefinition,
    live_results: LiveResults,
    error: UserError | None = None,
) -> HttpResponse:
    """Render the builder, or for htmx the part of it that the request targets."""
    context: dict[str, Any] = {"paper_table": live_results.build_table(definition), "error": error}
    if request.htmx.target == PREVIEW_ELEMENT_ID:
        return render(request, "projects/builder_preview.html", context)

    keys = definition.list_source_keys()
    sources = live_results.load_sources(keys)
    is_conflict = isinstance(error, EditConflict)
    version = request.POST.get("version", saved_table.version)
    context |= {
        "saved_table": saved_table,
        "name": request.POST.get("name", saved_table.name),
        "version": saved_table.version if is_conflict else version,
        "is_conflict": is_conflict,
        "definition": definition,
        "definition_json": definition.model_dump_json(),
        "rows": _describe_lines(definition, "rows", sources),
        "columns": _describe_lines(definition, "columns", sources),
        "source_rows": [row for row in definition.rows if row.sources],
        "source_columns": [column for column in definition.columns if column.sources],
        "used_sources": [(table_form.format_table_key(key), sources.get(key)) for key in keys],
        "source_choices": _list_source_choices(saved_table),
        "digit_choices": range(MAX_DIGITS + 1),
        "max_label_length": MAX_LABEL_LENGTH,
        "max_caption_length": MAX_CAPTION_LENGTH,
    }
    if request.htmx:
        return render(request, "projects/builder_form.html", context)
    status = HTTPStatus.CONFLICT if is_conflict else HTTPStatus.OK
    return render(request, "projects/builder.html", context, status=status)


def _handle_builder_post(request: Request, saved_table: SavedTable) -> HttpResponse:
    """Apply a button, refresh the preview, or else save the table."""
    live_results = LiveResults()
    definition = table_form.parse_base_definition(request.POST)
    try:
        definition = table_form.apply_controls(definition, request.POST)
        if "action" in request.POST:
            definition = table_form.apply_action(definition, request.POST, live_results)
        elif not request.htmx:
            services.save_table(
                saved_table,
                name=request.POST.get("name", ""),
                definition=definition,
                version=request.POST.get("version", ""),
            )
            return redirect(saved_table)
    except UserError as error:
        return _render_builder(request, saved_table, definition, live_results, error)
    return _render_builder(request, saved_table, definition, live_results)


@allow(get=MEMBER, post=MEMBER)
def create_table(request: Request) -> HttpResponse:
    """Build a table for the query's `project` or `study`, starting from a study's `table`."""
    saved_table = SavedTable(name="Main results", owner=request.user)
    if "project" in request.GET:
        saved_table.project = get_object_or_404(Project, pk=get_integer_param(request, "project"))
    else:
        saved_table.study = get_object_or_404(Study, pk=get_integer_param(request, "study"))
    if request.method == "POST":
        return _handle_builder_post(request, saved_table)
    definition = TableDefinition()
    live_results = LiveResults()
    if saved_table.study and "table" in request.GET:
        key = TableKey(saved_table.study.pk, request.GET["table"])
        source_text = table_form.format_table_key(key)
        table_form.add_source(definition, source_text, live_results, as_rows=False)
    return _render_builder(request, saved_table, definition, live_results)


@allow(get=MEMBER, post=MEMBER)
def edit_table(request: Request, pk: int) -> HttpResponse:
    saved_table = get_object_or_404(SavedTable, pk=pk)
    if request.method == "POST":
        return _handle_builder_post(request, saved_table)
    return _render_builder(request, saved_table, saved_table.definition, LiveResults())
