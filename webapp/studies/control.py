"""Pausing, cancelling, resuming and deleting a study, without stopping jobs that others share."""

from collections.abc import Callable, Collection
from functools import partial

from django.db import transaction
from django.db.models import Exists, OuterRef

from webapp.core.disk import retry_with_reserve
from webapp.jobs import queue
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import JobQuerySet, State
from webapp.studies.models import Study


def _is_in_other_study(study: Study, halted: str) -> Exists:
    """Return the condition that a job is in a study other than `study`, with that `halted`."""
    memberships = Study.jobs.through.objects.filter(job=OuterRef("pk"), study__halted=halted)
    return Exists(memberships.exclude(study=study))


def _get_exclusive_jobs(study: Study) -> JobQuerySet:
    """Return the jobs of `study` that no other study needs. A halted study needs none."""
    return study.jobs.exclude(_is_in_other_study(study, halted=""))


def _stop_exclusive_jobs(study: Study, jobs: JobQuerySet, state: str) -> None:
    """Move the exclusive `jobs` to `state`. One that a paused study shares is only paused."""
    is_in_paused_study = _is_in_other_study(study, halted=State.PAUSED)
    queue.stop_jobs(jobs.filter(is_in_paused_study), State.PAUSED)
    queue.stop_jobs(jobs.exclude(is_in_paused_study), state)


@retry_with_reserve
@lock_job_graph()
def halt_study(study: Study, state: str) -> None:
    """Put `study` and its exclusive jobs into `state`, which is paused or cancelled."""
    study.halted = state
    Study.objects.filter(pk=study.pk).update(halted=state)
    _stop_exclusive_jobs(study, _get_exclusive_jobs(study), state)


@retry_with_reserve
@lock_job_graph()
def resume_study(study: Study) -> None:
    """Queue the paused, cancelled, failed and damaged jobs of `study` again."""
    study.halted = ""
    Study.objects.filter(pk=study.pk).update(halted="")
    queue.retry_jobs(study.jobs.all())


def replace_jobs(study: Study, job_ids: Collection[int]) -> None:
    """Set the jobs of `study`, and cancel the removed ones that no other study needs."""
    memberships = Study.jobs.through.objects.filter(study=study)
    previous_job_ids = set(memberships.values_list("job", flat=True))
    for batch in queue.split_into_batches(previous_job_ids.difference(job_ids)):
        removed_jobs = _get_exclusive_jobs(study).filter(pk__in=batch)
        _stop_exclusive_jobs(study, removed_jobs, State.CANCELLED)
        memberships.filter(job__in=batch).delete()
    study.jobs.add(*(job_id for job_id in job_ids if job_id not in previous_job_ids))


@retry_with_reserve
@lock_job_graph()
def delete_study(study: Study) -> None:
    """Delete `study`. Its outputs remain until a clean-up, and its snapshots are permanent."""
    halt_study(study, State.CANCELLED)
    Study.objects.filter(pk=study.pk).delete()


@transaction.atomic
def set_study_priority(study: Study, priority: int) -> None:
    """Set the priority of `study` and its jobs. A shared job's is raised, but never lowered."""
    Study.objects.filter(pk=study.pk).update(priority=priority)
    _get_exclusive_jobs(study).update(priority=priority)
    study.jobs.filter(priority__lt=priority).update(priority=priority)


# By the action's name in the URLs of pages and of the API.
STUDY_ACTIONS: dict[str, Callable[[Study], None]] = {
    "pause": partial(halt_study, state=State.PAUSED),
    "cancel": partial(halt_study, state=State.CANCELLED),
    "resume": resume_study,
}
