"""Detecting that a study has finished or failed, and publishing that once.

The outcome is derived from the jobs' rows, so it does not depend on which process or executor ran
them, or on which study they were launched for. A conditional update of the study's summary
decides which of several concurrent processes publishes it.
"""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, Max, Min, OuterRef, Q
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from webapp.dashboard.headlines import compute_headline
from webapp.dashboard.models import Outcome, StudySummary
from webapp.jobs.models import Attempt, Job, State
from webapp.notifications.models import Event, EventKind
from webapp.notifications.publishing import publish_event, truncate_detail
from webapp.studies.models import Study

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observation:
    """The outcome that a study's jobs have now.

    Attributes:
        first_attempt_id: The earliest attempt among the failed jobs. If it is later than a
            summary's `attempt_id`, every failure of that summary has been retried.
        last_attempt_id: See `StudySummary.attempt_id`.
    """

    outcome: Outcome
    first_attempt_id: int = 0
    last_attempt_id: int = 0


def record_outcomes(after_attempt_id: int = 0) -> int:
    """Update the studies' summaries, and publish each new outcome.

    Args:
        after_attempt_id: The value that the previous call returned. A study that was done then is
            skipped, unless it has been edited or has a later attempt.
    """
    last_attempt_id = Attempt.objects.aggregate(last=Max("pk", default=0))["last"]
    _create_missing_summaries()
    summaries = StudySummary.objects.all()
    if after_attempt_id:
        new_attempts = Attempt.objects.filter(pk__gt=after_attempt_id)
        memberships = Study.jobs.through.objects.filter(job__in=new_attempts.values("job"))
        summaries = summaries.filter(
            ~Q(outcome=Outcome.DONE)
            | ~Q(observed_revision=F("revision"))
            | Q(study__in=memberships.values("study"))
        )
    # Read before the jobs, so that a change in between fails the conditional update.
    candidates = list(summaries.order_by("pk"))
    observations = _observe_studies([summary.pk for summary in candidates])
    for summary in candidates:
        _update_summary(summary, observations[summary.pk])
    return last_attempt_id


def _observe_studies(study_ids: list[int]) -> dict[int, Observation]:
    """Return the observations by study id. A failure in a paused or cancelled study is ignored."""
    observations = dict.fromkeys(study_ids, Observation(Outcome.UNFINISHED))
    if not study_ids:
        return observations
    memberships = Study.jobs.through.objects.filter(study__in=study_ids)
    last_attempt = Max("job__attempt", default=0)

    failed_jobs = Job.objects.filter(state=State.FAILED)
    failures = memberships.filter(job__in=failed_jobs, study__halted="").values_list("study")
    failure_rows = failures.annotate(first=Min("job__attempt", default=0), last=last_attempt)
    for study_id, first_id, last_id in failure_rows:
        observations[study_id] = Observation(Outcome.FAILED, first_id, last_id)

    is_unfinished = ~Q(job__state=State.DONE)
    unfinished = Study.jobs.through.objects.filter(is_unfinished, study=OuterRef("pk"))
    done_ids = Study.objects.filter(~Exists(unfinished), pk__in=study_ids).values("pk")
    done_memberships = Study.jobs.through.objects.filter(study__in=done_ids)
    for study_id, last_id in done_memberships.values_list("study").annotate(last=last_attempt):
        observations[study_id] = Observation(Outcome.DONE, last_attempt_id=last_id)
    return observations


def _create_missing_summaries() -> None:
    """Record the outcomes of the studies that an older version launched, and publish nothing."""
    study_ids = list(Study.objects.filter(summary=None).values_list("pk", flat=True))
    summaries = []
    for study_id, observation in _observe_studies(study_ids).items():
        fields = _describe_observation(study_id, observation)
        summaries.append(StudySummary(study_id=study_id, recorded=fields["ended"], **fields))
    StudySummary.objects.bulk_create(summaries, ignore_conflicts=True)


def _is_new_outcome(summary: StudySummary, observation: Observation) -> bool:
    """A retry or an edit can run between two observations, which then have the same outcome."""
    if observation.outcome != summary.outcome:
        return True
    if observation.outcome == Outcome.FAILED:
        return observation.first_attempt_id > summary.attempt_id
    return observation.last_attempt_id > summary.attempt_id


def _update_summary(summary: StudySummary, observation: Observation) -> None:
    unchanged_row = StudySummary.objects.filter(pk=summary.pk, revision=summary.revision)
    if not _is_new_outcome(summary, observation):
        attempt_id = max(summary.attempt_id, observation.last_attempt_id)
        if (attempt_id, summary.revision) != (summary.attempt_id, summary.observed_revision):
            unchanged_row.update(attempt_id=attempt_id, observed_revision=summary.revision)
        if observation.outcome == Outcome.FAILED:
            failure_text = _describe_failures(summary.study_id)
            # `_get_end_time` reads all of the study's jobs, so it runs only after a change.
            if (failure_text, attempt_id) != (summary.error, summary.attempt_id):
                end_time = _get_end_time(summary.study_id, observation)
                unchanged_row.update(error=failure_text, ended=end_time)
        return

    summary.revision += 1
    fields = _describe_observation(summary.study_id, observation)
    fields |= {"revision": summary.revision, "observed_revision": summary.revision}
    detail = fields["error"]
    if observation.outcome == Outcome.DONE:
        try:
            detail = compute_headline(summary.study_id)
            fields |= {"headline": detail, "headline_key": summary.current_key}
        except Exception as error:  # the owner must be notified even if the report is unreadable
            logger.warning("Study %d has no headline: %s", summary.study_id, error)
    with transaction.atomic():
        is_updated = unchanged_row.update(recorded=timezone.now(), **fields) > 0
        if is_updated and observation.outcome != Outcome.UNFINISHED:
            _publish_outcome(summary.study_id, observation, detail)


def _describe_observation(study_id: int, observation: Observation) -> dict[str, Any]:
    """Return the values that `observation` gives to the fields of a summary."""
    is_failed = observation.outcome == Outcome.FAILED
    return {
        "outcome": observation.outcome,
        "attempt_id": observation.last_attempt_id,
        "ended": _get_end_time(study_id, observation),
        "error": _describe_failures(study_id) if is_failed else "",
    }


def _get_end_time(study_id: int, observation: Observation) -> datetime | None:
    """Return when the last job ended, or the launch time if all had ended in other studies."""
    if observation.outcome == Outcome.UNFINISHED:
        return None
    state = State.DONE if observation.outcome == Outcome.DONE else State.FAILED
    # The state is compared here, or SQLite would search all jobs of that state.
    jobs = Job.objects.filter(studies=study_id)
    rows = jobs.values_list("state", "attempt__started", "attempt__seconds")
    end_times = [
        started + timedelta(seconds=seconds)
        for job_state, started, seconds in rows
        if job_state == state and started
    ]
    launch_times = Study.objects.filter(pk=study_id).values_list("created", flat=True)
    return max([*end_times, *launch_times], default=None)


def _describe_failures(study_id: int) -> str:
    failed_jobs = Job.objects.filter(studies=study_id, state=State.FAILED).order_by("attempt")
    failures = list(failed_jobs.values_list("label", "error"))
    if not failures:  # they have just been retried
        return ""
    (label, error), *others = failures
    other_jobs = f" and {len(others):,} other job{pluralize(len(others))}" if others else ""
    return truncate_detail(f"“{label}”{other_jobs} failed. {error}")


def _publish_outcome(study_id: int, observation: Observation, detail: str) -> None:
    study = Study.objects.only("name", "owner").get(pk=study_id)
    is_done = observation.outcome == Outcome.DONE
    last_attempt = Attempt.objects.filter(pk=observation.last_attempt_id)
    last_import = study.imports.order_by("pk").last()
    if is_done and last_import and last_attempt.filter(started__lte=last_import.created).exists():
        return  # its results came from a bundle, and nothing ran here
    event = Event(
        kind=EventKind.STUDY_FINISHED if is_done else EventKind.STUDY_FAILED,
        subject=study.name,
        detail=detail,
        path=reverse("study", args=[study_id]),
        study=study,
    )
    publish_event(event, [study.owner_id])
