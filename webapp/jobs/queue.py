"""Enqueuing, stopping and retrying jobs. `workers.job_state` has the workers' transitions."""

import json
import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction

from ml_core.corpora.store import Corpus
from ml_core.errors import UserError
from ml_core.pipeline.context import OUTPUT_DIRECTORY
from ml_core.pipeline.stage import JobSpec
from webapp.accounts.models import User
from webapp.core import broker
from webapp.core.disk import retry_with_reserve
from webapp.identity.verification import verify_home_id
from webapp.jobs import integrity
from webapp.jobs.capacity import count_max_slots_per_host, describe_gpu_shortage
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Attempt, Job, JobInput, JobQuerySet, Priority, State, Worker

logger = logging.getLogger(__name__)

T = TypeVar("T")

RETRIABLE_STATES = (State.FAILED, State.PAUSED, State.CANCELLED)
STATES_BY_STOP_ACTION = {"pause": State.PAUSED, "cancel": State.CANCELLED}
JOB_ACTIONS = ("retry", *STATES_BY_STOP_ACTION)
QUERY_BATCH_SIZE = 5_000  # most builds of SQLite allow 32,766 parameters in a query


def split_into_batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Yield `values` in lists that are short enough to be the parameters of one query."""
    iterator = iter(values)
    while batch := list(islice(iterator, QUERY_BATCH_SIZE)):
        yield batch


def get_jobs_by_key(keys: Iterable[str]) -> dict[str, Job]:
    """Return the existing jobs that have one of `keys`, with their JSON columns deferred."""
    jobs = Job.objects.select_related("attempt").defer("settings", "corpora", "scores")
    jobs_by_key = {}
    for batch in split_into_batches(keys):
        for job in jobs.filter(key__in=batch):
            jobs_by_key[job.key] = job
    return jobs_by_key


class _JobRow(NamedTuple):
    """The columns of a stored job that a launch reads. A model takes many times longer to load."""

    pk: int
    state: str
    priority: int
    gpus: int
    attempt: int | None
    attempt__directory: str | None


def _query_by_key(keys: Iterable[str], *columns: str) -> Iterator[tuple[Any, ...]]:
    """Yield the key and `columns` of each existing job that has one of `keys`."""
    for batch in split_into_batches(keys):
        yield from Job.objects.filter(key__in=batch).values_list("key", *columns)


def _get_job_rows(keys: Iterable[str]) -> dict[str, _JobRow]:
    return {row[0]: _JobRow._make(row[1:]) for row in _query_by_key(keys, *_JobRow._fields)}


def find_done_keys(keys: Iterable[str]) -> set[str]:
    return {key for key, state in _query_by_key(keys, "state") if state == State.DONE}


def find_current_keys(job_specs: Mapping[str, JobSpec]) -> set[str]:
    """Return the keys of the unfinished jobs that already have all the values of their specs."""
    unfinished_keys = job_specs.keys() - find_done_keys(job_specs)
    current_keys = set()
    for key, *stored_values in _query_by_key(unfinished_keys, "settings", "corpora", "gpus"):
        spec = job_specs[key]
        values = [spec.settings.model_dump(mode="json"), _dump_corpora(spec), spec.gpus]
        if stored_values == json.loads(json.dumps(values)):  # a stored tuple is a list
            current_keys.add(key)
    return current_keys


@lock_job_graph()
def enqueue_jobs(
    job_specs: Mapping[str, JobSpec],
    owner: User,
    priority: int = Priority.NORMAL,
    study_id: int | None = None,
    current_keys: Collection[str] = (),
) -> list[int]:
    """Return the id of a job for each of `job_specs`, which are indexed by key.

    Missing jobs are created, and existing jobs are shared. A job that is done is not changed,
    unless its output has been deleted.

    Args:
        study_id: The study that the jobs are for. Any other study that has one of them shares it.
        current_keys: The result of `find_current_keys`, whose jobs are not written again. The
            caller computes it before it takes the lock.

    Raises:
        UserError: If an unfinished job needs more GPUs than any live host has.
    """
    verify_home_id()
    existing_jobs = _get_job_rows(job_specs)
    missing_output_ids = [
        job.pk for job in existing_jobs.values() if job.state == State.DONE and not _has_output(job)
    ]
    if missing_output_ids:
        invalidate_outputs(missing_output_ids)
        existing_jobs = _get_job_rows(job_specs)

    new_specs = [spec for key, spec in job_specs.items() if key not in existing_jobs]
    unfinished_jobs = {key: job for key, job in existing_jobs.items() if job.state != State.DONE}
    written_jobs = [_build_job(spec, owner, priority) for spec in new_specs]
    current_specs = []
    for key, job in unfinished_jobs.items():
        if key in current_keys and job.gpus == job_specs[key].gpus:
            current_specs.append(job_specs[key])
        else:
            updated_job = _build_job(job_specs[key], owner, priority)
            _keep_shared_gpu_count(updated_job, job, study_id)
            written_jobs.append(updated_job)
    _require_enough_gpus(written_jobs, current_specs)
    # An existing job takes the values that are not part of its key, such as the micro-batch size.
    Job.objects.bulk_create(
        written_jobs,
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=["settings", "corpora", "gpus"],
    )
    _update_priorities(unfinished_jobs.values(), priority)

    # The new rows are queried because an insert returns no ids before SQLite 3.35.
    jobs_by_key = existing_jobs | _get_job_rows(spec.key for spec in new_specs)
    _create_inputs(new_specs, jobs_by_key)
    _restore_missing_inputs([job_specs[key] for key in existing_jobs], jobs_by_key)
    wake_workers()
    return [job.pk for job in jobs_by_key.values()]


def _has_output(job: _JobRow) -> bool:
    path = f"{settings.HOME}/{job.attempt__directory}/{OUTPUT_DIRECTORY}"
    return os.path.isdir(path)  # noqa: PTH112 (creating a Path takes longer than the system call)


def _keep_shared_gpu_count(updated_job: Job, existing_job: _JobRow, study_id: int | None) -> None:
    """Never raise a shared job's GPU count: another study must not wait for GPUs it did not ask."""
    if updated_job.gpus <= existing_job.gpus:
        return
    if Job(pk=existing_job.pk).studies.exclude(pk=study_id or 0).exists():
        updated_job.gpus = existing_job.gpus
        updated_job.settings = Job.objects.get(pk=existing_job.pk).settings


def _update_priorities(unfinished_jobs: Iterable[_JobRow], priority: int) -> None:
    """Give `priority` to the jobs, but never lower that of a queued or running job."""
    job_ids = [
        job.pk
        for job in unfinished_jobs
        if job.priority < priority or (job.priority > priority and job.state in RETRIABLE_STATES)
    ]
    for batch in split_into_batches(job_ids):
        Job.objects.filter(pk__in=batch).update(priority=priority)


def _require_enough_gpus(jobs: list[Job], specs: list[JobSpec]) -> None:
    max_slots_by_queue = count_max_slots_per_host()
    requirements = [(job.label, job.queue, job.gpus) for job in jobs]
    requirements += [(spec.label, spec.stage.queue, spec.gpus) for spec in specs]
    for label, queue, gpu_count in requirements:
        shortage = describe_gpu_shortage(gpu_count, max_slots_by_queue[queue])
        if shortage:
            raise UserError(f"“{label}” {shortage}. Lower gpus, or start more workers.")


@lru_cache  # thousands of jobs read one corpus
def _get_relative_path(directory: Path, home_directory: Path) -> str:
    return str(directory.relative_to(home_directory))


def _dump_corpora(spec: JobSpec) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "key": source.key,
            "selection": source.selection,
            "folder": _get_relative_path(source.directory, settings.HOME),
        }
        for name, source in spec.inputs.items()
        if isinstance(source, Corpus)
    }


def _build_job(spec: JobSpec, owner: User, priority: int) -> Job:
    return Job(
        key=spec.key,
        stage=spec.stage.name,
        version=spec.stage.version,
        label=spec.label,
        settings=spec.settings.model_dump(mode="json"),
        corpora=_dump_corpora(spec),
        queue=spec.stage.queue,
        gpus=spec.gpus,
        work=spec.work,
        owner=owner,
        priority=priority,
    )


def _create_inputs(job_specs: list[JobSpec], jobs_by_key: Mapping[str, _JobRow]) -> None:
    inputs = [
        JobInput(job_id=jobs_by_key[spec.key].pk, name=name, source_id=jobs_by_key[source.key].pk)
        for spec in job_specs
        for name, source in spec.inputs.items()
        if isinstance(source, JobSpec)
    ]
    JobInput.objects.bulk_create(inputs, ignore_conflicts=True)


def _restore_missing_inputs(job_specs: list[JobSpec], jobs_by_key: Mapping[str, _JobRow]) -> None:
    """Add the input rows that the existing jobs of `job_specs` lack.

    A job that ran without such an input, or with an output that no longer exists, runs again.
    """
    existing_inputs: set[tuple[int, str]] = set()
    for batch in split_into_batches(jobs_by_key[spec.key].pk for spec in job_specs):
        existing_inputs.update(JobInput.objects.filter(job__in=batch).values_list("job", "name"))

    missing_inputs: list[JobInput] = []
    stale_job_ids: set[int] = set()
    for spec in job_specs:
        job = jobs_by_key[spec.key]
        for name, source in spec.inputs.items():
            if not isinstance(source, JobSpec) or (job.pk, name) in existing_inputs:
                continue
            source_job = jobs_by_key[source.key]
            missing_inputs.append(JobInput(job_id=job.pk, name=name, source_id=source_job.pk))
            used_inputs = Attempt.objects.get(pk=job.attempt).inputs if job.attempt else {}
            used_attempt_id = used_inputs.get(name)
            if used_attempt_id is None or used_attempt_id != source_job.attempt:
                stale_job_ids.add(job.pk)
    JobInput.objects.bulk_create(missing_inputs)
    if stale_job_ids:
        invalidate_outputs(stale_job_ids)


@retry_with_reserve
@lock_job_graph()
def retry_jobs(jobs: JobQuerySet) -> int:
    """Requeue those of `jobs` that are failed, paused or cancelled, and return their count.

    They resume from their last checkpoint. A running job's pending stop request is withdrawn.
    Finished jobs whose output is recorded as damaged are recomputed.
    """
    recompute_damaged_outputs(jobs)
    jobs.filter(state=State.RUNNING).update(stopping="")
    wake_workers()
    return jobs.filter(state__in=RETRIABLE_STATES).update(state=State.QUEUED, error="", crashes=0)


@lock_job_graph()
def recompute_damaged_outputs(jobs: JobQuerySet) -> int:
    """Requeue those of `jobs` whose output is recorded as damaged, and return their count.

    An output that matches its checksums again, as after a restore from a backup, is kept.
    """
    damaged_ids = []
    for job in jobs.damaged().select_related("attempt"):
        assert job.attempt
        if integrity.verify_output(job.attempt):
            damaged_ids.append(job.pk)
    if damaged_ids:
        invalidate_outputs(damaged_ids)
        wake_workers()
    return len(damaged_ids)


@retry_with_reserve
@transaction.atomic
def stop_jobs(jobs: JobQuerySet, state: str) -> None:
    """Move the queued, paused and running `jobs` to `state`, which is paused or cancelled.

    A running job is only flagged. Its worker reads the flag when it next renews the lease.
    """
    jobs.filter(state__in=[State.QUEUED, State.PAUSED]).update(state=state)
    jobs.filter(state=State.RUNNING).update(stopping=state)


def may_change_job(job: Job, user: User) -> bool:
    return user.may_change(job) or (user.is_member and job.studies.filter(owner=user).exists())


def apply_job_action(job: Job, action: str, user: User) -> None:
    """Apply `action`, one of `JOB_ACTIONS`, to `job` on behalf of `user`.

    Only an admin may stop a job that another user's active study needs.
    """
    if not may_change_job(job, user):
        raise PermissionDenied(
            "Only admins and the owners of a study that contains this job can change it."
        )
    if action == "retry":
        retry_jobs(Job.objects.filter(pk=job.pk))
        return
    if not user.is_admin:
        other_study = job.studies.filter(halted="").exclude(owner=user).first()
        if other_study:
            raise UserError(f"{other_study.owner}'s study {other_study.name} needs this job too.")
    stop_jobs(Job.objects.filter(pk=job.pk), STATES_BY_STOP_ACTION[action])


@transaction.atomic
def invalidate_outputs(job_ids: Iterable[int]) -> None:
    """Requeue the jobs `job_ids`, whose outputs are lost, and their transitive dependents.

    A result that was computed from a lost output must not be combined with its replacement.
    """
    verify_home_id()  # in an unmounted home directory, every output appears to be deleted
    visited_ids: set[int] = set()
    frontier_ids = set(job_ids)
    while frontier_ids:
        visited_ids |= frontier_ids
        dependent_ids: set[int] = set()
        for batch in split_into_batches(frontier_ids):
            _log_invalidated_outputs(batch)
            Job.objects.filter(pk__in=batch, state__in=[State.DONE, State.RUNNING]).update(
                state=State.QUEUED, attempt=None, scores={}, progress=0, stopping="", seconds=0
            )
            dependent_inputs = JobInput.objects.filter(source__in=batch)
            dependent_ids.update(dependent_inputs.values_list("job", flat=True))
        frontier_ids = dependent_ids - visited_ids


def _log_invalidated_outputs(job_ids: list[int]) -> None:
    jobs = Job.objects.filter(pk__in=job_ids, state=State.DONE)
    for key, label, directory in jobs.values_list("key", "label", "attempt__directory"):
        logger.warning(
            "Invalidating the output of job %s (%s) in %s: it or one of its inputs is missing "
            "or damaged. The job is queued again.",
            key,
            label,
            directory,
        )


def wake_workers() -> None:
    """After the transaction commits, wake the idle workers of each queue that has ready jobs."""
    transaction.on_commit(_send_wake_messages)


def _send_wake_messages() -> None:
    idle_workers = Worker.objects.filter_local_slots().filter(attempt=None)
    idle_counts_by_queue = Counter(idle_workers.values_list("queue", flat=True))
    for queue, idle_count in idle_counts_by_queue.items():
        if Job.objects.filter(queue=queue).filter_ready().exists():
            broker.wake_queue(queue, idle_count)
