"""A study's training curves, averaged over the replicates of each arm."""

from collections import defaultdict
from typing import NamedTuple

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render

from ml_core.pipeline.layout import Layout
from ml_core.pipeline.variants import format_row_label
from webapp.accounts.access import VIEWER, Request, allow
from webapp.core.arm_labels import format_arm
from webapp.core.user_text import get_search_query
from webapp.jobs.curve_figures import Series, build_curve_payload, list_job_series
from webapp.jobs.curve_options import CurveOptions
from webapp.jobs.models import Job
from webapp.studies.models import Study
from webapp.studies.views import build_study_header_context

MAX_JOBS = 60  # whose curves one request reads
DEFAULT_SMOOTHING = 0.9


class SeriesSelection(NamedTuple):
    series: list[Series]
    omitted_count: int  # of the series that match the search, but exceed MAX_JOBS


def _sort_keys_by_arm(layout: Layout) -> list[str]:
    """Return the keys of `layout.curves` in the order of a table's rows, which colors follow."""
    arms_by_key = {key: variant.arm for key, variant in layout.curve_variants.items()}
    keys_by_arm: defaultdict[str | None, list[str]] = defaultdict(list)
    for key in dict.fromkeys(layout.curves):
        keys_by_arm[arms_by_key.get(key)].append(key)
    return [key for keys in keys_by_arm.values() for key in keys]


def _list_series(study: Study, options: CurveOptions) -> list[Series]:
    """Return the series of `study`. A job whose arm the layout does not name is one by itself."""
    layout = study.layout
    queryset = study.jobs.filter(key__in=layout.curves).only("key", "label", "state")
    jobs_by_key = {job.key: job for job in queryset.prefetch_related("attempts")}
    value_names = {name for variant in layout.curve_variants.values() for name in variant.values}
    jobs_by_label: defaultdict[str, list[Job]] = defaultdict(list)
    single_jobs = []
    for key in _sort_keys_by_arm(layout):
        variant = layout.curve_variants.get(key)
        if variant is None or options.lines == "job":
            single_jobs.append(jobs_by_key[key])
        else:
            label = format_arm(format_row_label(variant.arm, variant.values, value_names))
            jobs_by_label[label].append(jobs_by_key[key])
    arm_series = [Series(label, jobs) for label, jobs in jobs_by_label.items()]
    return arm_series + list_job_series(single_jobs)


def _select_series(request: Request, study: Study, options: CurveOptions) -> SeriesSelection:
    """Return the first series whose labels have every search term. None loses a replicate."""
    search_terms = get_search_query(request).lower().split()
    matching_series = [
        series
        for series in _list_series(study, options)
        if all(term in series.label.lower() for term in search_terms)
    ]
    selected_series = []
    job_count = 0
    for series in matching_series:
        if job_count >= MAX_JOBS:
            break
        selected_series.append(series)
        job_count += len(series.jobs)
    return SeriesSelection(selected_series, len(matching_series) - len(selected_series))


@allow(get=VIEWER)
def show_study_curves(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    options = CurveOptions.parse_request(request, DEFAULT_SMOOTHING)
    context = build_study_header_context(study) | {
        "options": options,
        "selection": _select_series(request, study, options),
    }
    return render(request, "studies/curves.html", context)


@allow(get=VIEWER)
def get_study_curve_data(request: Request, pk: int) -> JsonResponse:
    study = get_object_or_404(Study, pk=pk)
    options = CurveOptions.parse_request(request, DEFAULT_SMOOTHING)
    return JsonResponse(
        build_curve_payload(_select_series(request, study, options).series, options)
    )
