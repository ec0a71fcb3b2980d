"""Building the request for an attempt from its database rows."""

from typing import Any

from django.conf import settings

from ml_core.importing.stages import IMPORT, ImportSettings
from ml_core.pipeline.model_references import resolve_relative_models
from webapp.corpora.models import find_corpus
from webapp.corpora.services import resolve_upload_paths
from webapp.jobs import integrity, queue
from webapp.jobs.constants import FailureReason
from webapp.jobs.models import Attempt, AttemptOutcome, Job, Worker
from workers.attempt_files import list_resumable_attempts
from workers.peers import create_peer_requests
from workers.protocol import StageRequest


def build_stage_request(attempt: Attempt, worker: Worker) -> StageRequest | None:
    """Return the request with which `worker` runs `attempt`.

    Returns None if an input's files are missing. The job that produces that input is then
    requeued, and runs first.

    Raises:
        DamagedOutputError: If a file of an input has the wrong size. The stage process compares
            the checksums, because that can take longer than the lease.
    """
    job = attempt.job
    source_attempts = Attempt.objects.in_bulk(filter(None, attempt.inputs.values()))
    missing_job_ids = [
        source.job_id for source in source_attempts.values() if not source.output.is_dir()
    ]
    if missing_job_ids or not all(attempt.inputs.values()):
        queue.invalidate_outputs(missing_job_ids)
        return None
    for source in source_attempts.values():
        integrity.require_readable_input(source)

    # An allocation error that the stage raised has the same reason, but the outcome FAILED.
    oom_killed_attempts = job.attempts.filter(
        outcome=AttemptOutcome.CRASHED, failure_reason=FailureReason.OUT_OF_MEMORY
    )
    stall_count = job.attempts.filter(failure_reason=FailureReason.STALLED).count()
    corpora = {name: find_corpus(reference) for name, reference in job.corpora.items()}
    return StageRequest(
        stage=job.stage,
        version=job.version,
        settings=_resolve_settings(job),
        input_directories={
            name: source_attempts[source_id].output for name, source_id in attempt.inputs.items()
        },
        corpora={name: (corpus.directory, corpus.selection) for name, corpus in corpora.items()},
        previous_attempts=[previous.path for previous in list_resumable_attempts(attempt)],
        device="cuda" if worker.gpu else "cpu",
        gpus=list(attempt.slots.values_list("gpu", flat=True)) or [worker.gpu],
        # The timeout doubles, so that a step that is only slow finishes in a later attempt.
        stall_seconds=settings.STALL_SECONDS * 2**stall_count,
        checkpoint_seconds=settings.CHECKPOINT_SECONDS,
        oom_kill_count=oom_killed_attempts.count(),
        shares_gpu=attempt.shares_gpu,
        plugins=settings.PLUGINS,
        peers=create_peer_requests(attempt),
    )


def _resolve_settings(job: Job) -> dict[str, Any]:
    if job.stage != IMPORT.name:
        return resolve_relative_models(job.settings, settings.HOME)
    return resolve_upload_paths(ImportSettings.parse_values(job.settings)).model_dump(mode="json")
