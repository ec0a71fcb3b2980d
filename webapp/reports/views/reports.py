"""A study's report, one table of it, and their exports."""

from collections.abc import Iterable

from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render

from ml_core import registry
from ml_core.analysis.report import Report
from ml_core.analysis.sweep_plots import list_sweep_plots
from ml_core.pipeline.layout import Layout
from webapp.accounts.access import VIEWER, Request, allow
from webapp.reports.exports import apply_display_options, export_report
from webapp.reports.figures import build_forest_plots
from webapp.reports.reviews import list_threads
from webapp.reports.snapshots import describe_provenance
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.views import build_study_header_context, skip_unchanged_study_polls


def load_results(request: Request, study_id: int, *, reads_progress: bool = False) -> StudyResults:
    """Load a study's results, with the options in the query parameters."""
    study = get_object_or_404(Study.objects.select_related("config", "owner"), pk=study_id)
    return StudyResults(
        study,
        baseline=request.GET.get("baseline") or None,
        two_sd_marks=request.GET.get("marks") == "two-sd",
        reads_progress=reads_progress,
    )


def get_baseline_labels(report: Report, rows: Iterable[str]) -> dict[str, str]:
    """Return the label of each of `rows`, and of a baseline that a link from a table selected."""
    labels = {row: report.get_row_label(row) for row in rows}
    if labels and report.baseline:
        labels.setdefault(report.baseline, report.get_row_label(report.baseline))
    return labels


def list_compared_arms(report: Report, layout: Layout) -> list[str]:
    """Return the arms of the tables that compare their rows."""
    table_ids = {table.id for table in layout.tables if table.has_comparisons}
    tables = [table for table in report.tables if table.id in table_ids]
    return [table.get_variant(row).arm for table in tables for row in table.rows]


@allow(get=VIEWER)
@skip_unchanged_study_polls
def show_report(request: Request, pk: int) -> HttpResponse:
    results = load_results(request, pk, reads_progress=True)
    study = results.study
    snapshot = study.snapshots.order_by("number").only("number", "digest", "study").last()
    report = apply_display_options(request, results.report)
    figures = [
        {
            "kind": registry.get_figure_kind(figure.id),
            "finished_count": sum(key in results.scores for key in figure.panels.values()),
        }
        for figure in study.layout.figures
    ]
    context = build_study_header_context(study) | {
        "report": report,
        "has_published": any(table.published for table in study.layout.tables),
        "baseline_labels": get_baseline_labels(report, list_compared_arms(report, study.layout)),
        "figures": figures,
        "snapshot": snapshot,
        "has_changed": snapshot and snapshot.digest != results.digest,
        "threads": list_threads(study.comments.filter(snapshot=None)),
    }
    return render(request, "reports/report.html", context)


@allow(get=VIEWER)
def get_figure_data(request: Request, pk: int, name: str) -> JsonResponse:
    figures = load_results(request, pk).build_figures(allow_damage=True)
    if name not in figures:
        raise Http404
    return JsonResponse({"figures": figures[name]})


@allow(get=VIEWER)
def get_sweep_plot_data(request: Request, pk: int, name: str, quantity: str) -> JsonResponse:
    report = load_results(request, pk).build_detailed_report(name, allow_damage=True)
    (table,) = apply_display_options(request, report).tables
    for plot in list_sweep_plots(table):
        if plot.quantity == quantity:
            return JsonResponse({"figures": plot.build_figures()})
    raise Http404


@allow(get=VIEWER)
def show_table(request: Request, pk: int, name: str) -> HttpResponse:
    results = load_results(request, pk, reads_progress=True)
    report = apply_display_options(request, results.build_detailed_report(name, allow_damage=True))
    (table,) = report.tables
    has_comparisons = results.get_table_layout(name).has_comparisons
    baseline_rows = table.list_baseline_choices() if has_comparisons else []
    context = build_study_header_context(results.study) | {
        "table": table,
        "report": report,
        "baseline_labels": get_baseline_labels(report, baseline_rows),
        "has_published": table.published,
        "forest_plots": build_forest_plots(table),
        "threads": list_threads(results.study.comments.filter(snapshot=None, table=name)),
    }
    return render(request, "reports/table.html", context)


@allow(get=VIEWER)
def export_study(request: Request, pk: int, format_name: str) -> HttpResponse:
    results = load_results(request, pk)
    return export_report(
        request,
        format_name,
        title=results.study.name,
        report=results.build_detailed_report(request.GET.get("table")),
        get_provenance=lambda: describe_provenance(results.study),
        get_figures=results.build_figures,
    )
