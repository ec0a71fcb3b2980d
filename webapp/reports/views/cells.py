"""The runs and examples behind one number, and excluding a run."""

from html import escape
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.safestring import SafeString, mark_safe

from ml_core.analysis import error_analysis
from ml_core.analysis.cells import (
    compute_selection_means,
    group_by_grid_point,
    is_collapsed,
    select_cell_point,
)
from ml_core.analysis.exports.formatting import format_number
from ml_core.analysis.predictions import Predictions
from ml_core.analysis.report import Cell, Table
from ml_core.analysis.steps_to_baseline import STEPS_TO_BASELINE_SUFFIX
from ml_core.errors import UserError
from ml_core.outside.prediction_files import are_of_one_task, has_example_columns
from ml_core.pipeline.layout import CellLayout, Run
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.core.errors import redirect_back
from webapp.core.pagination import paginate_rows
from webapp.core.user_text import clean_reason
from webapp.jobs.models import Attempt
from webapp.jobs.views import MAX_CURVES
from webapp.reports.figures import build_scatter_plots
from webapp.reports.grid_search import load_grid_search
from webapp.reports.reviews import list_threads
from webapp.reports.views.reports import load_results
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.views import build_study_header_context

EXAMPLES_PER_PAGE = 20


def _label_samples(runs: list[Run]) -> dict[tuple[int, int], str]:
    """Return a column heading for each (replicate, seed) of `runs`."""
    samples = sorted({(run.replicate, run.seed) for run in runs})
    replicate_count = len({replicate for replicate, _ in samples})
    labels = {}
    for replicate, seed in samples:
        if replicate_count == 1:
            labels[replicate, seed] = f"seed {seed}"
        elif replicate_count == len(samples):
            labels[replicate, seed] = f"replicate {replicate}"
        else:
            labels[replicate, seed] = f"replicate {replicate}, seed {seed}"
    return labels


def _render_run_entries(entries: list[dict[str, Any]], digits: int) -> SafeString:
    """Render a row's table cells. A template would take too long for a grid's thousands of runs."""
    cells = []
    for entry in entries:
        parts = []
        if entry["is_collapsed"]:
            parts.append('<span class="badge warning">collapsed</span>')
        if entry["exclusion_reason"]:
            parts.append('<span class="badge">excluded</span>')
        if entry["key"]:
            value_text = format_number(entry["value"], digits) or "–"
            parts.append(f'<a href="/jobs/{escape(entry["key"])}/">{value_text}</a>')
        cells.append(f'<td class="number">{" ".join(parts)}</td>')
    return mark_safe("".join(cells))


def _build_run_matrix(
    results: StudyResults, layout: CellLayout, table_cell: Cell, digits: int
) -> dict[str, Any]:
    """Return the cell's runs, with a row for each grid point and a column for each sample."""
    labels = _label_samples(layout.runs)
    included_runs = [run for run in layout.runs if run.key not in results.exclusions]
    selection_means = compute_selection_means(layout, included_runs, results.scores)
    selected_point = select_cell_point(layout, results.scores, results.exclusions)
    rows = []
    for grid_point, runs in group_by_grid_point(layout.runs).items():
        keys = {(run.replicate, run.seed): run.key for run in runs}
        entries = []
        for sample, label in labels.items():
            key = keys.get(sample, "")
            run_scores = results.scores.get(key, {})
            entries.append(
                {
                    "key": key,
                    "label": label,
                    "value": run_scores.get(layout.score),
                    "is_collapsed": is_collapsed(layout, run_scores),
                    "exclusion_reason": results.exclusions.get(key),
                }
            )
        is_selected = bool(layout.selection_runs) or grid_point == selected_point
        rows.append(
            {
                "label": table_cell.point if layout.selection_runs else runs[0].point,
                "is_selected": is_selected,
                "selection_mean": selection_means.get(grid_point),
                "entries_html": _render_run_entries(entries, digits),
                "excludable_entries": [
                    entry for entry in entries if is_selected or entry["exclusion_reason"]
                ],
            }
        )
    return {
        "sample_labels": list(labels.values()),
        "matrix": rows,
        "has_selection_scores": bool(selection_means),
    }


def _list_searched_points(results: StudyResults, layout: CellLayout) -> list[dict[str, Any]]:
    """Return each grid point of a search that ran once, with its runs and their mean score."""
    selected_point = select_cell_point(layout, results.scores)
    means = compute_selection_means(layout, layout.selection_runs, results.scores)
    return [
        {
            "runs": runs,
            "score": means.get(grid_point),
            "is_selected": grid_point in means and grid_point == selected_point,
        }
        for grid_point, runs in group_by_grid_point(layout.selection_runs).items()
    ]


def _build_grid_context(results: StudyResults, layout: CellLayout, table: Table) -> dict[str, Any]:
    search = load_grid_search(results, layout)
    if search is None:
        return {}
    return {
        "grid_plots": [search.build_heat_map(table.digits)],
        "grid_edges": search.describe_edges(),
    }


def _load_predictions(results: StudyResults, table: Table, cell: Cell) -> list[Predictions]:
    """Return the predictions of the runs of `cell`, under that cell's own name for them."""
    layout = results.get_table_layout(table.id).get_cell(cell.row, cell.column)
    if layout is None or layout.predictions is None:
        return []
    runs = [results.outputs.load_predictions(run.key, layout.predictions) for run in cell.runs]
    return [predictions for predictions in runs if predictions is not None]


def _build_examples_context(
    request: Request, results: StudyResults, table: Table, cell: Cell
) -> dict[str, Any]:
    runs = _load_predictions(results, table, cell)
    if not runs:
        return {}
    other_cells = {
        other.row: other
        for other in table.cells
        if other.column == cell.column and other.runs and other is not cell
    }
    context: dict[str, Any] = {
        "breakdown": error_analysis.build_breakdown(runs),
        "other_rows": list(other_cells),
        "has_predictions": has_example_columns(runs[0]),
    }
    if error_analysis.has_numeric_predictions(runs[0]):
        context["scatter_plots"] = build_scatter_plots(runs[0])
    if not other_cells:
        return context

    requested_row = request.GET.get("against") or results.report.baseline or ""
    other_cell = other_cells.get(requested_row) or next(iter(other_cells.values()))
    first_run_cell = other_cell.model_copy(update={"runs": other_cell.runs[:1]})
    other_runs = _load_predictions(results, table, first_run_cell)
    if other_runs and other_runs[0].has_examples_of(runs[0]):
        indices = error_analysis.find_disagreements(runs[0], other_runs[0])
        page = paginate_rows(request, indices.tolist(), EXAMPLES_PER_PAGE)
        examples = []
        for index in page:
            (example,) = runs[0].table[index : index + 1].to_pylist()
            examples.append(example | {"other": other_runs[0].table["prediction"][index].as_py()})
        context |= {
            "against": other_cell.row,
            "page": page,
            "examples": examples,
            "example_count": len(runs[0].table),
        }
    return context


@allow(get=VIEWER)
def show_cell(request: Request, pk: int, name: str) -> HttpResponse:
    results = load_results(request, pk)
    row = request.GET.get("row", "")
    column = request.GET.get("column", "")
    layout = results.get_table_layout(name).get_cell(row, column)
    table = results.report.table(name)
    cell = table.cell(row, column) if table else None
    if table is None or cell is None:
        raise Http404
    keys = [run.key for run in cell.runs]
    attempts = Attempt.objects.filter(job__key__in=keys, outcome="done")
    comments = results.study.comments.filter(snapshot=None, table=name, row=row, column=column)
    context = build_study_header_context(results.study) | {
        "table": table,
        "cell": cell,
        "layout": layout,
        "is_steps_table": name.endswith(STEPS_TO_BASELINE_SUFFIX),
        "curves": keys[:MAX_CURVES],
        "environments": attempts.values("code", "hardware").distinct(),
        "threads": list_threads(comments),
    }
    if layout is not None:
        row_cells = [other for other in results.get_table_layout(name).cells if other.row == row]
        context["has_row_download"] = len(row_cells) > 1 and are_of_one_task(row_cells)
        context["searched_points"] = _list_searched_points(results, layout)
        context |= _build_grid_context(results, layout, table)
        context |= _build_run_matrix(results, layout, cell, table.digits)
        context |= _build_examples_context(request, results, table, cell)
    return render(request, "reports/cell.html", context)


@allow(post=MEMBER)
def update_exclusion(request: Request, pk: int, key: str) -> HttpResponse:
    """Exclude the run `key` from the study's report, or restore it."""
    study = get_object_or_404(Study, pk=pk)
    require_owner(request.user, study)
    get_object_or_404(study.jobs, key=key)
    reason = clean_reason(request.POST.get("reason", ""))
    if "restore" in request.POST:
        study.exclusions.filter(key=key).delete()
    elif reason:
        study.exclusions.update_or_create(
            key=key, defaults={"reason": reason, "owner": request.user}
        )
    else:
        raise UserError("Excluding a run needs a reason. The table will show it.")
    return redirect_back(request)
