"""The home page."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import escape

from ml_core.errors import UserError
from webapp.accounts.access import VIEWER, Request, allow
from webapp.accounts.models import User
from webapp.core.pagination import paginate_rows
from webapp.core.polling import skip_unchanged_polls
from webapp.dashboard import visits
from webapp.dashboard.headlines import get_or_compute_headline
from webapp.dashboard.models import Outcome, StudySummary
from webapp.dashboard.running import list_running_studies
from webapp.dashboard.usage import measure_usage
from webapp.jobs.activity import read_queue_state
from webapp.notifications.inbox_views import read_inbox_state
from webapp.notifications.models import EventKind
from webapp.reports.models import Review
from webapp.studies import sample
from webapp.studies.models import Study

RESULTS_PAGE_SIZE = 10
MAX_AWAITING_ROWS = 5  # of each kind
AWAITED_EVENT_KINDS = (EventKind.MENTION, EventKind.REPLY, EventKind.CHANGES_REQUESTED)
ACTIVE_POLL_SECONDS = 3
IDLE_POLL_SECONDS = 15


def _filter_ended_studies() -> QuerySet[StudySummary]:
    summaries = StudySummary.objects.exclude(outcome=Outcome.UNFINISHED)
    summaries = summaries.filter(study__archived=False).select_related("study__owner")
    direct_fields = [field.name for field in StudySummary._meta.concrete_fields]
    summaries = summaries.only(*direct_fields, "study__name", "study__owner__username")
    return summaries.order_by("-recorded", "-pk")


def _build_awaiting_context(user: User) -> dict[str, Any]:
    reviews = Review.objects.filter_pending(user)
    if not user.is_member:  # a viewer cannot answer a review
        reviews = reviews.none()
    reviews = reviews.select_related("snapshot", "requester").only(
        "is_requested_again", "updated", "snapshot__name", "snapshot__number", "requester"
    )
    failures = _filter_ended_studies().filter(outcome=Outcome.FAILED, study__owner=user)
    unread = user.notifications.filter(is_read=False, event__kind__in=AWAITED_EVENT_KINDS)
    return {
        "pending_reviews": reviews.order_by("updated"),
        "failures": failures[:MAX_AWAITING_ROWS],
        "notifications": unread.select_related("event__actor").order_by("-pk")[:MAX_AWAITING_ROWS],
        "hidden_failure_count": max(0, failures.count() - MAX_AWAITING_ROWS),
        "hidden_notification_count": max(0, unread.count() - MAX_AWAITING_ROWS),
    }


def _build_welcome_context() -> dict[str, Any]:
    """The introduction is shown until the site has a study other than the samples."""
    if Study.objects.exclude(name__in=sample.STUDY_NAMES).exists():
        return {}
    samples = Study.objects.only("name").order_by("pk")
    return {
        "is_new_site": True,
        "is_launching_samples": sample.launch_in_progress.is_set(),
        "first_sample": samples.first(),
        "finished_sample": samples.filter(summary__outcome=Outcome.DONE).first(),
    }


def _read_home_state() -> list[object]:
    revisions = list(StudySummary.objects.order_by("pk").values_list("revision", flat=True))
    return [read_queue_state(), read_inbox_state(), revisions, sample.launch_in_progress.is_set()]


@allow(get=VIEWER)
@skip_unchanged_polls(_read_home_state)
def show_home(request: Request) -> HttpResponse:
    """A poll is not a visit: an open tab must not consume what its user has not seen."""
    is_poll = bool(request.htmx)
    visit = visits.get_visit(request.user) if is_poll else visits.record_page_load(request.user)
    ended_studies = _filter_ended_studies()
    new_studies = ended_studies.filter(recorded__gt=visit.new_since)
    running_studies = list_running_studies()
    context = {
        **_build_awaiting_context(request.user),
        **_build_welcome_context(),
        "page": paginate_rows(request, ended_studies, RESULTS_PAGE_SIZE),
        "new_since": visit.new_since,
        "new_count": new_studies.count(),
        "newest_time": new_studies.values_list("recorded", flat=True).first(),
        "running_studies": running_studies,
    }
    is_active = running_studies or context.get("is_new_site")
    context["poll_seconds"] = ACTIVE_POLL_SECONDS if is_active else IDLE_POLL_SECONDS
    return render(request, "dashboard/home.html", context)


@allow(get=VIEWER)
def show_usage(request: Request) -> HttpResponse:
    """Return the hours as an HTML fragment, so that Home and its polls do not read all attempts."""
    return render(request, "dashboard/usage.html", {"usage": measure_usage()})


@allow(post=VIEWER)
def mark_seen(request: Request) -> HttpResponse:
    """Mark the outcomes up to the posted time `through` as seen."""
    try:
        through = datetime.fromisoformat(request.POST.get("through", ""))
    except ValueError:
        through = None
    if through is None or through.tzinfo is None:
        raise UserError("through must be an ISO 8601 time with a time zone.")
    visits.mark_seen(request.user, through)
    return redirect("home")


@allow(get=VIEWER)
def show_headline(request: Request, pk: int) -> HttpResponse:
    """Return a study's headline as an HTML fragment. Home requests those that are not current."""
    summary = get_object_or_404(StudySummary, pk=pk)
    try:
        headline = get_or_compute_headline(summary)
    except UserError as error:
        headline = error.format_message()
    return HttpResponse(escape(headline))
