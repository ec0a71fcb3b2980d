"""Selecting the peers of a claimed job. See `ml_core.pipeline.peers`.

A peer stays queued. It gets a finished attempt, in whose directory the running stage writes the
checkpoint that the peer's next attempt resumes from.
"""

from ml_core import registry
from ml_core.pipeline.peers import MAX_PEERS
from ml_core.pipeline.resumable import has_complete_array
from webapp.jobs.models import Attempt, AttemptOutcome, Job, create_attempt_directory_name
from workers.attempt_files import list_resumable_attempts
from workers.protocol import PeerRequest


def create_peer_requests(attempt: Attempt) -> list[PeerRequest]:
    """Create an attempt for each ready peer of the job of `attempt` that lacks its result.

    A job runs alone once it has failed or crashed with peers, which may have been the cause.
    """
    peer_jobs = _find_ready_peers(attempt.job)
    if not peer_jobs or _has_precomputed_result(attempt.job, attempt.inputs):
        return []
    if attempt.job.attempts.filter(has_peers=True).exclude(failure_reason="").exists():
        return []
    requests: list[PeerRequest] = []
    for job in peer_jobs:
        input_ids = dict(job.inputs.values_list("name", "source__attempt"))
        sources = Attempt.objects.in_bulk(filter(None, input_ids.values()))
        is_readable = all(
            source_id in sources and not sources[source_id].is_partial
            for source_id in input_ids.values()
        )
        if not is_readable or _has_precomputed_result(job, input_ids):
            continue
        peer_attempt = _create_peer_attempt(job, input_ids, attempt)
        requests.append(
            PeerRequest(
                stage=job.stage,
                directory=peer_attempt.path,
                input_directories={
                    name: sources[source_id].output for name, source_id in input_ids.items()
                },
                previous_attempts=[
                    previous.path for previous in list_resumable_attempts(peer_attempt)
                ],
            )
        )
        if len(requests) == MAX_PEERS:
            break
    return requests


def _find_ready_peers(job: Job) -> list[Job]:
    stages = registry.get_stages()
    group = stages[job.stage].peer_group if job.stage in stages else None
    if group is None:
        return []
    versions = {name: stage.version for name, stage in stages.items() if stage.peer_group == group}
    shared_source = job.inputs.filter(name=group.input_name).values("source")
    readers = Job.objects.filter(inputs__name=group.input_name, inputs__source__in=shared_source)
    return [peer for peer in readers.filter_ready() if versions.get(peer.stage) == peer.version]


def _has_precomputed_result(job: Job, input_ids: dict[str, int]) -> bool:
    attempts = job.attempts.filter(outcome=AttemptOutcome.PRECOMPUTED)
    return has_complete_array([attempt.path for attempt in attempts if attempt.inputs == input_ids])


def _create_peer_attempt(job: Job, input_ids: dict[str, int], running_attempt: Attempt) -> Attempt:
    running_attempt.has_peers = True
    running_attempt.save(update_fields=["has_peers"])
    peer_attempt = Attempt.objects.create(
        job=job,
        directory=create_attempt_directory_name(job.key),
        inputs=input_ids,
        worker=running_attempt.worker,
        hardware=running_attempt.hardware,
        code=running_attempt.code,
        outcome=AttemptOutcome.PRECOMPUTED,
    )
    peer_attempt.path.mkdir(parents=True)
    peer_attempt.log_path.write_text(
        f"Computed in one pass with the job {running_attempt.job.key}, whose log covers it.\n"
    )
    return peer_attempt
