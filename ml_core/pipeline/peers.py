"""Peers: jobs that make the same expensive pass over one input, which one of them makes for all.

A running job writes each ready peer's array as a completed checkpoint of that peer. The peer then
runs as usual, and resumes at its end. Keys, inputs and results are those of independent jobs, so
peers may belong to different studies.
"""

from collections.abc import Iterable, Mapping

from ml_core.pipeline.stage import JobSpec

MAX_PEERS = 24  # of one attempt, which holds a model for each in memory


def order_peer_inputs_first(jobs: Mapping[str, JobSpec]) -> dict[str, JobSpec]:
    """Return `jobs`, starting with all that peers depend on, so that peers become ready together.

    The order is otherwise unchanged, and stays topological.
    """
    required_keys: set[str] = set()
    for key, job in reversed(list(jobs.items())):
        if job.stage.peer_group or key in required_keys:
            required_keys.update(source.key for source in job.inputs.values())
    return {key: jobs[key] for key in sorted(jobs, key=lambda key: key not in required_keys)}


def get_peer_id(job: JobSpec) -> tuple[str, str] | None:
    """Return a value that is equal for peers, or None if the stage of `job` has no peer group."""
    group = job.stage.peer_group
    return (group.name, job.inputs[group.input_name].key) if group else None


def group_peers(jobs: Iterable[JobSpec]) -> dict[tuple[str, str] | None, list[JobSpec]]:
    """Return the jobs that have a peer group, by `get_peer_id`."""
    jobs_by_peer_id: dict[tuple[str, str] | None, list[JobSpec]] = {}
    for job in jobs:
        if job.stage.peer_group:
            jobs_by_peer_id.setdefault(get_peer_id(job), []).append(job)
    return jobs_by_peer_id
