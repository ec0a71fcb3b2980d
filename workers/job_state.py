"""The job state transitions that workers make. `webapp.jobs.queue` has those that users make.

Each transition is one conditional update, which applies only while the attempt holds its job.
"""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Case, Expression, F, Value, When
from django.db.models.functions import Now

from ml_core.finetuning.stages import FINE_TUNING, SELECTED_FINE_TUNING
from webapp.accounts.models import User
from webapp.core import checksums, home
from webapp.corpora.services import finish_import
from webapp.jobs import queue
from webapp.jobs.constants import FailureReason
from webapp.jobs.models import (
    Attempt,
    AttemptOutcome,
    Job,
    JobQuerySet,
    State,
    Worker,
    WorkerQuerySet,
    create_attempt_directory_name,
)
from workers import attempt_files
from workers.protocol import Failure, StageProgress
from workers.version import get_code_version

MAX_CONSECUTIVE_CRASHES = 5
CLAIM_CANDIDATE_COUNT = 8  # other workers may claim the first few ready jobs concurrently
GPU_SHARING_STAGES = (FINE_TUNING.name, SELECTED_FINE_TUNING.name)  # their steps are small
# Another job on the same GPU can cause these failures, so the job is retried alone.
GPU_SHARING_FAILURES = (FailureReason.OUT_OF_MEMORY, FailureReason.EXCEPTION)


class LeaseLostError(Exception):
    """The attempt no longer holds its job: its lease expired, or an input was invalidated."""


def claim_job(worker: Worker, stage: str = "", allows_gpu_sharing: bool = False) -> Attempt | None:
    """Start an attempt at the next ready job, or return None if `worker` cannot run one now.

    A multi-GPU job reserves all its slots on this host, or none. While such a job is next, idle
    slots stay idle, because a grid of single-GPU jobs would otherwise starve it. A Slurm
    allocation is one slot, and runs only the jobs that use all of its GPUs.

    Args:
        stage: If not empty, only jobs of this stage are claimed.
        allows_gpu_sharing: Whether the attempt shares its GPU, if its job can.
    """
    host_slots = _filter_host_slots(worker)
    runnable_jobs = _filter_runnable_jobs(worker)
    if stage:
        runnable_jobs = runnable_jobs.filter(stage=stage)
    for job in runnable_jobs.filter_ready()[:CLAIM_CANDIDATE_COUNT]:
        shares_gpu = allows_gpu_sharing and _can_share_gpu(job)
        with transaction.atomic():
            idle_slots = list(host_slots.select_for_update().filter(attempt=None).order_by("pk"))
            if not shares_gpu:
                sharing_names = _list_sharing_worker_names()
                idle_slots = [slot for slot in idle_slots if slot.name not in sharing_names]
            if worker not in idle_slots or len(idle_slots) * worker.max_gpus < job.gpus:
                return None
            if not _mark_running_if_ready(job):
                continue
            attempt = _create_attempt(job, worker, shares_gpu)
            other_slot_ids = [slot.pk for slot in idle_slots if slot != worker]
            reserved_slot_ids = [worker.pk, *other_slot_ids][: job.gpus]
            Worker.objects.filter(pk__in=reserved_slot_ids).update(attempt=attempt)
            return attempt
    return None


def claim_additional_job(worker: Worker) -> Attempt | None:
    """Start an attempt beside the one that has reserved `worker`, if both can share its GPU.

    The new attempt reserves no slot. A job is left to an idle GPU, and none is claimed ahead of a
    job that needs a whole GPU.
    """
    if Worker.objects.filter_local_slots().filter(queue=worker.queue, attempt=None).exists():
        return None
    job = _filter_runnable_jobs(worker).filter_ready().first()
    if job is None or not _can_share_gpu(job):
        return None
    with transaction.atomic():
        slot = Worker.objects.select_for_update().filter(pk=worker.pk).first()
        if slot and slot.attempt and slot.attempt.shares_gpu and _mark_running_if_ready(job):
            return _create_attempt(job, worker, shares_gpu=True)
    return None


def _filter_host_slots(worker: Worker) -> WorkerQuerySet:
    """Return the slots that a job of `worker` can reserve."""
    if worker.allocation_id:
        return Worker.objects.filter(pk=worker.pk)
    return Worker.objects.filter_local_slots().filter(host=worker.host, queue=worker.queue)


def _filter_runnable_jobs(worker: Worker) -> JobQuerySet:
    jobs = Job.objects.filter(queue=worker.queue)
    if worker.allocation_id:
        return jobs.filter(gpus=worker.max_gpus)
    return jobs.filter(gpus__lte=max(1, _filter_host_slots(worker).count()))


def _can_share_gpu(job: Job) -> bool:
    if job.stage not in GPU_SHARING_STAGES or job.gpus > 1:
        return False
    return not job.attempts.filter(failure_reason__in=GPU_SHARING_FAILURES).exists()


def _list_sharing_worker_names() -> set[str]:
    sharing_jobs = Job.objects.filter(state=State.RUNNING, attempt__shares_gpu=True)
    return set(sharing_jobs.values_list("attempt__worker", flat=True))


def _mark_running_if_ready(job: Job) -> bool:
    ready_ids = Job.objects.filter(pk=job.pk).filter_ready().values("pk")
    queued_job = Job.objects.filter(pk__in=ready_ids, state=State.QUEUED)
    return queued_job.update(state=State.RUNNING) > 0


def _create_attempt(job: Job, worker: Worker, shares_gpu: bool) -> Attempt:
    attempt = Attempt.objects.create(
        job=job,
        directory=create_attempt_directory_name(job.key),
        inputs=dict(job.inputs.values_list("name", "source__attempt")),
        worker=worker.name,
        hardware=worker.hardware,
        gpus=job.gpus if worker.gpu else 0,
        shares_gpu=shares_gpu,
        code=get_code_version(),
    )
    Job.objects.filter(pk=job.pk).update(
        attempt=attempt, lease=_build_lease_expiry(), stopping="", error=""
    )
    User.objects.filter(pk=job.owner_id).update(served_at=Now())
    return attempt


@transaction.atomic
def renew_lease(
    attempt: Attempt,
    elapsed_seconds: float,
    progress: StageProgress | None = None,
    stalled_seconds: float | None = None,
) -> State | None:
    """Extend the lease of `attempt`, and store the other arguments.

    Returns:
        The state that `Job.stopping` requests, or None if there is no request.

    Raises:
        LeaseLostError: If `attempt` no longer holds its job.
    """
    held_job = _filter_held_job(attempt)
    progress_fields = progress.model_dump() if progress else {}
    if not held_job.update(
        lease=_build_lease_expiry(), stalled_seconds=stalled_seconds, **progress_fields
    ):
        raise LeaseLostError
    Attempt.objects.filter(pk=attempt.pk).update(seconds=elapsed_seconds)
    requested_state = held_job.values_list("stopping", flat=True).first()
    return State(requested_state) if requested_state else None


def announce_shutdown(attempt: Attempt) -> None:
    """Record that the worker is stopping `attempt`, so that a later kill is not a crash."""
    _filter_held_job(attempt).filter(stopping="").update(stopping=State.QUEUED)


def commit_attempt(attempt: Attempt, scores: dict[str, Any]) -> bool:
    """Make `scores` and the output of `attempt` the job's result, in one update.

    Returns:
        False if `attempt` no longer held its job, which is then unchanged.
    """
    attempt.bytes = home.get_directory_size(attempt.output)
    attempt.has_manifest = checksums.has_manifest(attempt.output)
    job_updates = {"state": State.DONE, "scores": scores, "progress": 1, "crashes": 0}
    with transaction.atomic():
        if not _finish_attempt(attempt, AttemptOutcome.DONE, job_updates):
            return False
        finish_import(Job.objects.get(pk=attempt.job_id))
        attempt.job.attempts.filter(snapshots=None).exclude(pk=attempt.pk).update(bytes=0)
    attempt_files.delete_intermediate_files(attempt)
    attempt_files.delete_unused_peer_outputs(attempt)
    return True


@transaction.atomic
def release_job(attempt: Attempt) -> None:
    """Record that `attempt` stopped at a user's request or for its worker's shutdown."""
    job_updates: dict[str, Any] = {"state": _build_next_state()}
    if attempt_files.has_saved_progress(attempt):
        job_updates["crashes"] = 0
    _finish_attempt(attempt, AttemptOutcome.STOPPED, job_updates)


@transaction.atomic
def record_failure(attempt: Attempt, failure: Failure) -> None:
    """Record that the stage raised an error. The job is retried if another may be the cause."""
    job_updates: dict[str, Any] = {"state": State.FAILED, "error": failure.message}
    if attempt.has_peers or (attempt.shares_gpu and failure.reason in GPU_SHARING_FAILURES):
        job_updates = {"state": _build_next_state()}
    _finish_attempt(attempt, AttemptOutcome.FAILED, job_updates, failure=failure)


@transaction.atomic
def record_crash(attempt: Attempt, failure: Failure) -> None:
    """Requeue the job, or fail it if it has now crashed `MAX_CONSECUTIVE_CRASHES` times.

    The count restarts if `attempt` saved progress. An attempt that was asked to stop is released.
    """
    job = _filter_held_job(attempt).select_for_update().only("stopping", "crashes").first()
    if job is None or job.stopping:
        release_job(attempt)
        return
    crash_count = 1 if attempt_files.has_saved_progress(attempt) else job.crashes + 1
    job_updates: dict[str, Any] = {"crashes": crash_count}
    if crash_count >= MAX_CONSECUTIVE_CRASHES:
        job_updates["state"] = State.FAILED
        job_updates["error"] = (
            f"{failure.message} The job has crashed {MAX_CONSECUTIVE_CRASHES} times in a row."
        )
    else:
        job_updates["state"] = State.QUEUED
    _finish_attempt(attempt, AttemptOutcome.CRASHED, job_updates, failure=failure)


def expire_leases() -> None:
    """Record a crash for every running job whose lease has expired."""
    failure = Failure(
        reason=FailureReason.LEASE_EXPIRED,
        message=f"The worker did not renew its lease within {settings.LEASE_SECONDS:g} seconds.",
    )
    for job in Job.objects.filter(state=State.RUNNING, lease__lt=Now()).select_related("attempt"):
        assert job.attempt
        with transaction.atomic():
            # The worker may have renewed the lease since the first query.
            expired_job = _filter_held_job(job.attempt).filter(lease__lt=Now())
            if expired_job.select_for_update().exists():
                record_crash(job.attempt, failure)


def _finish_attempt(
    attempt: Attempt,
    outcome: AttemptOutcome,
    job_updates: dict[str, Any],
    *,
    failure: Failure | None = None,
) -> bool:
    """Store `outcome`, apply `job_updates` to the job, and free the attempt's slots.

    Returns:
        Whether `attempt` still held its job. If not, the job is unchanged, and the attempt is
        marked as superseded unless it already has an outcome.
    """
    updated_count = _filter_held_job(attempt).update(
        seconds=F("seconds") + attempt.seconds,
        stopping="",
        lease=None,
        seconds_left=None,
        stalled_seconds=None,
        phase="",
        **job_updates,
    )
    was_held = updated_count > 0
    Attempt.objects.filter(pk=attempt.pk, outcome="").update(
        outcome=outcome if was_held else AttemptOutcome.SUPERSEDED,
        failure_reason=failure.reason if failure and was_held else "",
        failure_message=failure.message if failure and was_held else "",
        seconds=attempt.seconds,
        bytes=attempt.bytes,
        has_manifest=attempt.has_manifest,
    )
    Worker.objects.filter(attempt=attempt).update(attempt=None)
    queue.wake_workers()
    return was_held


def _filter_held_job(attempt: Attempt) -> JobQuerySet:
    """Return a query that matches the job of `attempt` only while `attempt` holds it."""
    return Job.objects.filter(pk=attempt.job_id, attempt=attempt, state=State.RUNNING)


def _build_lease_expiry() -> Expression:
    """Return the expiry time of a new lease, on the database's clock."""
    return Now() + timedelta(seconds=settings.LEASE_SECONDS)


def _build_next_state() -> Case:
    """Return an expression for the state that a user has requested, which defaults to queued."""
    return Case(When(stopping="", then=Value(State.QUEUED)), default=F("stopping"))
