"""The pages for jobs, their logs and curves, and workers."""

from http import HTTPStatus
from typing import Any

from django.db.models import Count, F
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.utils.dateformat import format as format_date

from ml_core import registry
from ml_core.pipeline.context import METRICS_FILE
from webapp.accounts.access import ANYONE, MEMBER, VIEWER, Request, allow
from webapp.core.errors import redirect_back
from webapp.core.pagination import get_integer_param, paginate_rows, sort_queryset
from webapp.core.polling import skip_unchanged_polls
from webapp.core.user_text import get_search_query
from webapp.jobs import queue
from webapp.jobs.activity import read_job_progress, read_queue_state
from webapp.jobs.curve_figures import Series, build_curve_payload, list_job_series
from webapp.jobs.curve_options import CurveOptions
from webapp.jobs.health import find_health_problems
from webapp.jobs.models import ACTIVE_STATES, Allocation, Attempt, Job, JobQuerySet, State, Worker
from webapp.jobs.origins import JobOrigin, load_job_origins
from webapp.jobs.pending_reasons import get_pending_reasons

SORT_EXPRESSIONS = {name: F(name) for name in ("id", "label", "stage", "state", "seconds")}
JOB_TABLE_FIELDS = (
    "id",
    "key",
    "label",
    "stage",
    "state",
    "stopping",
    "queue",
    "gpus",
    "error",
    "progress",
    "phase",
    "seconds",
    "seconds_left",
    "stalled_seconds",
    "owner_id",
    "created",
)
DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 500
MAX_LISTED_INPUTS = 50
MAX_LISTED_ENDED_ALLOCATIONS = 10
MAX_LISTED_READY_JOBS = 20
MAX_CURVES = 30
LOG_TAIL_BYTES = 20_000


@allow(get=ANYONE)
def check_health(request: HttpRequest) -> HttpResponse:
    """Respond with status 200 and "ok", or with status 503 and one line for each problem."""
    problems = find_health_problems()
    status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
    text = "\n".join(problems or ["ok"])
    return HttpResponse(f"{text}\n", content_type="text/plain", status=status)


def build_job_table_context(
    request: HttpRequest, jobs: JobQuerySet, default_sort: str
) -> dict[str, Any]:
    """Return the context of jobs/filter.html and jobs/table.html.

    `jobs` are filtered, sorted and paginated according to the query parameters of `request`.
    """
    sorted_jobs = sort_queryset(
        request, _filter_jobs(request, jobs), SORT_EXPRESSIONS, default_sort
    )
    rows = sorted_jobs.values(*JOB_TABLE_FIELDS)  # templates render dicts faster than models
    page_size = min(MAX_PAGE_SIZE, get_integer_param(request, "size") or DEFAULT_PAGE_SIZE)
    page = paginate_rows(request, rows, page_size)
    queued_jobs = [Job(**row) for row in page if row["state"] == State.QUEUED]
    return {
        "page": page,
        "origins": load_job_origins({row["id"]: row["owner_id"] for row in page}),
        "pending_reasons": get_pending_reasons(queued_jobs),
        "states": State.values,
        "stages": sorted(registry.get_stages()),
    }


def _filter_jobs(request: HttpRequest, jobs: JobQuerySet) -> JobQuerySet:
    for field_name in ("state", "stage"):
        value = request.GET.get(field_name)
        if value:
            jobs = jobs.filter(**{field_name: value})
    for search_term in get_search_query(request).split():
        jobs = jobs.filter(label__icontains=search_term)
    return jobs


@allow(get=VIEWER)
@skip_unchanged_polls(read_queue_state, read_job_progress)
def list_jobs(request: Request) -> HttpResponse:
    context = build_job_table_context(request, Job.objects.all(), default_sort="-id")
    context["has_active_jobs"] = Job.objects.filter(state__in=ACTIVE_STATES).exists()
    return render(request, "jobs/list.html", context)


@allow(get=VIEWER)
def show_job(request: Request, key: str) -> HttpResponse:
    job = get_object_or_404(Job.objects.select_related("owner"), key=key)
    attempts = list(job.attempts.order_by("-pk"))
    context = {
        "job": job,
        "attempts": attempts,
        "log_tail": _read_log_tail(attempts[0]) if attempts else "",
        "pending_reason": get_pending_reasons([job]).get(job.pk),
        "inputs": job.inputs.select_related("source").order_by("pk")[:MAX_LISTED_INPUTS],
        "studies": job.studies.only("name"),
        "damage": job.attempt.damage if job.attempt and job.state == State.DONE else "",
        "is_active": job.state in ACTIVE_STATES,
        "may_change": queue.may_change_job(job, request.user),
        "has_curves": any((attempt.path / METRICS_FILE).exists() for attempt in attempts),
    }
    return render(request, "jobs/job.html", context)


def _read_log_tail(attempt: Attempt) -> str:
    log_path = attempt.log_path
    if not log_path.exists():
        return ""
    with log_path.open("rb") as log_file:
        log_file.seek(max(0, log_path.stat().st_size - LOG_TAIL_BYTES))
        return log_file.read().decode(errors="replace")


@allow(post=MEMBER)
def apply_job_action(request: Request, key: str, action: str) -> HttpResponse:
    if action not in queue.JOB_ACTIONS:
        raise Http404
    queue.apply_job_action(get_object_or_404(Job, key=key), action, request.user)
    return redirect_back(request)


@allow(get=VIEWER)
def show_attempt_log(request: Request, pk: int) -> FileResponse:
    return create_log_response(get_object_or_404(Attempt, pk=pk))


def create_log_response(attempt: Attempt) -> FileResponse:
    log_path = attempt.log_path
    if not log_path.exists():
        raise Http404("This attempt has no log file.")
    return FileResponse(log_path.open("rb"), content_type="text/plain; charset=utf-8")


@allow(get=VIEWER)
def show_curves(request: Request) -> HttpResponse:
    jobs = _get_selected_jobs(request)
    context = {
        "jobs": jobs,
        "origins": _load_origins(jobs),
        "max_job_count": MAX_CURVES,
        "options": CurveOptions.parse_request(request),
    }
    return render(request, "jobs/curves.html", context)


@allow(get=VIEWER)
def get_curve_data(request: Request) -> JsonResponse:
    all_series = _list_overlay_series(_get_selected_jobs(request))
    return JsonResponse(build_curve_payload(all_series, CurveOptions.parse_request(request)))


def _get_selected_jobs(request: Request) -> list[Job]:
    keys = request.GET.getlist("job")[:MAX_CURVES]
    jobs = Job.objects.filter(key__in=keys).order_by("pk")
    return list(jobs.only("key", "label", "state", "owner", "created").prefetch_related("attempts"))


def _load_origins(jobs: list[Job]) -> dict[int, JobOrigin]:
    return load_job_origins({job.pk: job.owner_id for job in jobs})


def _list_overlay_series(jobs: list[Job]) -> list[Series]:
    """Return a series for each job. Unless one study has them all, labels name their origins."""
    origins = _load_origins(jobs)
    study_sets = [set(origin.studies) for origin in origins.values()]
    if len(jobs) < 2 or set.intersection(*study_sets):
        return list_job_series(jobs)
    notes = []
    for job in jobs:
        origin = origins[job.pk]
        study_name = origin.studies[0].name if origin.studies else "no study"
        notes.append(f" · {study_name}, {origin.owner_name}, {format_date(job.created, 'j M')}")
    return list_job_series(jobs, notes)


@allow(get=VIEWER)
def list_workers(request: Request) -> HttpResponse:
    ready_jobs = list(Job.objects.filter_ready()[:MAX_LISTED_READY_JOBS])
    queued_jobs = Job.objects.filter(state=State.QUEUED)
    local_workers = Worker.objects.filter(allocation=None).select_related("attempt__job")
    workers = list(local_workers.order_by("queue", "name"))
    running_jobs = [worker.attempt.job for worker in workers if worker.attempt]
    allocations = Allocation.objects.select_related("worker__attempt__job__owner").order_by("-pk")
    ended_allocations = allocations.exclude(ended=None)[:MAX_LISTED_ENDED_ALLOCATIONS]
    context = {
        "workers": workers,
        "origins": _load_origins([*ready_jobs, *running_jobs]),
        "allocations": [*allocations.filter(ended=None), *ended_allocations],
        "alive_worker_ids": set(Worker.objects.filter_alive().values_list("pk", flat=True)),
        "ready_jobs": ready_jobs,
        "pending_reasons": get_pending_reasons(ready_jobs),
        "queue_lengths": queued_jobs.values("queue").annotate(job_count=Count("pk")),
    }
    return render(request, "jobs/workers.html", context)
