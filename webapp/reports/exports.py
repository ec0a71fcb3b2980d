"""A report as a download: tables in one of the formats, or one self-contained HTML file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string

from ml_core import registry
from ml_core.analysis.exports import FORMATS
from ml_core.analysis.exports.notes import format_tables_with_notes
from ml_core.analysis.plots import Figure
from ml_core.analysis.report import Report, Table
from ml_core.analysis.score_chart import build_score_charts
from ml_core.analysis.study_notes import StudyNotes
from webapp.core.downloads import create_download_response

INLINED_ASSETS = {
    "style": "style.css",
    "plotly": "plotly/plotly.min.js",
    "plots": "plots.js",
    "plot_export": "plot_export.js",
}


def apply_display_options(request: HttpRequest, report: Report) -> Report:
    """Return `report` with the options in the query parameters `published` and `x`."""
    options = {}
    if request.GET.get("published"):
        options["shows_published"] = True
    if request.GET.get("x") == "tokens":
        options["plots_tokens"] = True
    tables = [table.model_copy(update=options) for table in report.tables]
    return report.model_copy(update={"tables": tables})


def describe_figures(figures: dict[str, list[Figure]]) -> list[dict[str, Any]]:
    """Pair each non-empty figure's panels with its kind, whose name is the figure's id."""
    return [
        {"kind": registry.get_figure_kind(figure_id), "panels": panels}
        for figure_id, panels in figures.items()
        if panels
    ]


def _has_plots(table: Table) -> bool:
    return bool(table.variants or build_score_charts(table))


def export_report(
    request: HttpRequest,
    format_name: str,
    *,
    title: str,
    report: Report,
    get_provenance: Callable[[], dict[str, Any]],
    get_figures: Callable[[], dict[str, list[Figure]]] | None = None,
) -> HttpResponse:
    """Return `report` as a download. Its provenance has the study's notes, if there are any."""
    report = apply_display_options(request, report)
    if format_name == "html":
        figures = describe_figures(get_figures()) if get_figures else []
        context = {
            "title": title,
            "report": report,
            "provenance": get_provenance(),
            "figures": figures,
            "has_plots": bool(figures) or any(map(_has_plots, report.tables)),
        }
        for name, asset in INLINED_ASSETS.items():
            context[name] = Path(str(finders.find(asset))).read_text(encoding="utf-8")
        page = render_to_string("reports/standalone.html", context)
        return create_download_response(page, title, "html", "text/html")

    table_id = request.GET.get("table", "")
    tables = [table for table in report.tables if table_id in ("", table.id)]
    if format_name not in FORMATS or not tables:
        raise Http404
    notes = StudyNotes() if table_id else StudyNotes.model_validate(get_provenance())
    text = format_tables_with_notes(format_name, tables, notes)
    _, suffix, media_type = FORMATS[format_name]
    return create_download_response(text, f"{title} {table_id}", suffix, media_type)
