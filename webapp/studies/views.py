"""The list of studies, a study's jobs, provenance, downloads and actions, and the glossary."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.db.models import Count, F, Max, Q, Sum
from django.http import FileResponse, Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.functional import SimpleLazyObject
from django.utils.text import slugify

from ml_core import registry
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.accounts.models import User
from webapp.core.disk import retry_with_reserve
from webapp.core.downloads import create_download_response
from webapp.core.errors import redirect_back
from webapp.core.names import clean_name
from webapp.core.pagination import paginate_rows, sort_queryset
from webapp.core.polling import skip_unchanged_polls
from webapp.core.user_text import get_search_query
from webapp.jobs.activity import read_job_progress, read_queue_state
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Attempt, Job, Priority, State
from webapp.jobs.provenance import filter_producing_attempts
from webapp.jobs.queue import find_done_keys
from webapp.jobs.views import build_job_table_context
from webapp.reports.models import Review
from webapp.studies import control
from webapp.studies.diagram import build_diagram
from webapp.studies.model_export import create_model_archive, get_model_exports
from webapp.studies.models import Study, StudyQuerySet, Tag, attach_progress
from webapp.studies.study_files import format_study_file
from webapp.studies.time_left import forecast_study

MAX_HEADER_RUNNING_JOBS = 8
MAX_HEADER_FAILED_JOBS = 3

# By the value of the query parameter `sort`.
SORT_EXPRESSIONS = {
    "name": F("name"),
    "type": F("type"),
    "created": F("created"),
    "jobs_done": Count("jobs", filter=Q(jobs__state=State.DONE)),
    "owner": F("owner__username"),
}
# By the name of a query parameter.
FILTER_LOOKUPS = {"type": "type", "tag": "tags__name"}


def build_study_header_context(study: Study) -> dict[str, Any]:
    """Return the context of the templates `studies/head.html` and `studies/progress.html`."""
    context: dict[str, Any] = {
        "study": study,
        "moving": study.progress.is_active,
        "explorer_url": study.get_explorer_url(),
    }
    if study.progress.state != State.DONE:
        large_fields = ("settings", "corpora", "scores")
        running_jobs = study.filter_unfinished_jobs(State.RUNNING).defer(*large_fields)
        failed_jobs = study.filter_unfinished_jobs(State.FAILED).defer(*large_fields)
        context |= {
            "forecast": SimpleLazyObject(partial(forecast_study, study)),
            "running_jobs": running_jobs.order_by("pk")[:MAX_HEADER_RUNNING_JOBS],
            "failed_jobs": failed_jobs.order_by("pk")[:MAX_HEADER_FAILED_JOBS],
        }
    return context


def read_site_state(**url_arguments: object) -> list[object]:
    """Return what workers and commands change on the pages of studies, for their polls."""
    return [Study.objects.aggregate(Count("pk"), Max("config")), read_queue_state()]


def _read_study_progress(pk: int) -> list[object]:
    return read_job_progress(Study(pk=pk).filter_unfinished_jobs(State.RUNNING))


def _render_progress(request: Request, pk: int) -> HttpResponse:
    context = build_study_header_context(get_object_or_404(Study, pk=pk))
    return render(request, "studies/progress.html", context)


# For a study's page on which only `studies/progress.html` shows the progress of running jobs.
skip_unchanged_study_polls = skip_unchanged_polls(
    read_site_state, _read_study_progress, _render_progress
)


def _get_studies_awaiting_review(reviewer: User) -> StudyQuerySet:
    return Study.objects.filter(snapshots__reviews__in=Review.objects.filter_pending(reviewer))


def _filter_studies(request: Request) -> StudyQuerySet:
    """Return the studies that match the query parameters: `show`, `q` and FILTER_LOOKUPS."""
    match request.GET.get("show"):
        case "review":
            study_ids = _get_studies_awaiting_review(request.user).values("pk")
            studies = Study.objects.filter(pk__in=study_ids)
        case "archived":
            studies = Study.objects.filter(archived=True)
        case "mine":
            studies = Study.objects.filter(archived=False, owner=request.user)
        case _:
            studies = Study.objects.filter(archived=False)

    studies = studies.filter(name__icontains=get_search_query(request))
    for parameter, lookup in FILTER_LOOKUPS.items():
        value = request.GET.get(parameter, "").strip()
        if value:
            studies = studies.filter(**{lookup: value})
    return studies


@allow(get=VIEWER)
@skip_unchanged_polls(read_site_state)
def list_studies(request: Request) -> HttpResponse:
    studies = (
        _filter_studies(request)
        .defer("stored_layout")
        .select_related("owner")
        .prefetch_related("tags")
    )
    sorted_studies = sort_queryset(request, studies, fields=SORT_EXPRESSIONS, default="-created")
    page = paginate_rows(request, sorted_studies)
    attach_progress(page)
    has_active_study = any(study.progress.is_active for study in page)
    used_tags = Tag.objects.exclude(study=None).order_by("name")
    context = {
        "page": page,
        # An empty list polls too, because the samples appear a few seconds after the first start.
        "should_poll": has_active_study or not Study.objects.exists(),
        "type_names": list(registry.get_study_types()),
        "tag_names": used_tags.values_list("name", flat=True),
        "pending_review_count": _get_studies_awaiting_review(request.user).distinct().count(),
    }
    return render(request, "studies/list.html", context)


@allow(get=VIEWER)
@skip_unchanged_polls(read_site_state, _read_study_progress)
def show_study_jobs(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    context = {
        **build_study_header_context(study),
        **build_job_table_context(request, Job.objects.filter(pk__in=study.select_job_ids()), "id"),
        "diagram": build_diagram(study),
        "stages": [stage for stage, _ in study.graph],
    }
    return render(request, "studies/jobs.html", context)


def get_model_availability(study: Study) -> dict[str, bool]:
    """Return, for the name of each downloadable output of `study`, whether its job is done."""
    keys_by_name = {name: study.layout.outputs[name] for name in get_model_exports(study)}
    done_keys = find_done_keys(keys_by_name.values())
    return {name: key in done_keys for name, key in keys_by_name.items()}


@allow(get=VIEWER)
def show_study_details(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    attempts = Attempt.objects.filter(job__in=study.select_job_ids())
    usage = attempts.aggregate(
        output_bytes=Sum("bytes"),
        worker_seconds=Sum("seconds"),
        gpu_seconds=Sum(F("seconds") * F("gpus")),
    )
    context = {
        **build_study_header_context(study),
        "usage": usage,
        "gpu_hours": (usage["gpu_seconds"] or 0) / 3600,
        "environments": filter_producing_attempts(study.jobs.all())
        .values("code", "hardware")
        .distinct(),
        "model_availability": get_model_availability(study),
        "priority_labels": Priority.labels,
    }
    return render(request, "studies/about.html", context)


@allow(get=VIEWER)
def download_study_file(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    return create_download_response(
        format_study_file(study), name=study.name, suffix="yaml", media_type="application/yaml"
    )


@allow(get=VIEWER)
def download_model(request: Request, pk: int) -> FileResponse:
    return create_model_response(get_object_or_404(Study, pk=pk), request.GET.get("name", ""))


def create_model_response(study: Study, output_name: str) -> FileResponse:
    archive_file = create_model_archive(study, output_name)
    file_stem = slugify(f"{study.name} {output_name.replace('/', ' ')}")
    return FileResponse(archive_file, as_attachment=True, filename=f"{file_stem}.zip")


def _update_study(study: Study, data: QueryDict) -> None:
    """Set the tags, archived flag and priority of `study` from the posted `data`."""
    raw_tag_names = data.get("tags", "").split(",")
    tag_names = {clean_name(name, field="tags") for name in raw_tag_names if name.strip()}
    study.tags.set(Tag.objects.get_or_create(name=name)[0] for name in tag_names)

    Study.objects.filter(pk=study.pk).update(archived="archived" in data)

    priority_label = data.get("priority", "")
    if priority_label in Priority.labels:
        control.set_study_priority(study, Priority[priority_label.upper()])


@allow(post=MEMBER)
@retry_with_reserve
@lock_job_graph()  # no other request can delete the study between its query and the action
def apply_study_action(request: Request, pk: int, action: str) -> HttpResponse:
    """Apply `action`: "delete", "organise" or a key of `control.STUDY_ACTIONS`."""
    study = Study.objects.filter(pk=pk).first()
    if study is None:
        messages.warning(request, "That study is already deleted.")
        return redirect("studies")
    require_owner(request.user, study)
    if action == "delete":
        control.delete_study(study)
        messages.success(request, f"{study.name} is deleted. Its outputs stay until a clean-up.")
        return redirect("studies")

    if action == "organise":
        _update_study(study, request.POST)
        messages.success(request, "Saved.")
    elif action in control.STUDY_ACTIONS:
        control.STUDY_ACTIONS[action](study)
    else:
        raise Http404
    return redirect_back(request)


@allow(get=VIEWER)
def show_glossary(request: Request) -> HttpResponse:
    context = {"study_types": registry.get_study_types().values()}
    return render(request, "studies/terms.html", context)
