"""Inspecting and removing the files that attempts leave in their directories."""

import shutil
from contextlib import suppress

from ml_core.pipeline import resumable
from webapp.core import trash
from webapp.jobs.models import Attempt, AttemptOutcome, Job, State


def list_resumable_attempts(attempt: Attempt) -> list[Attempt]:
    """Return the job's earlier attempts that `attempt` may resume from, newest first.

    A committed attempt is excluded: its job runs again only if its files are damaged or missing.
    """
    previous_attempts = attempt.job.attempts.filter(pk__lt=attempt.pk).order_by("-pk")
    return [
        previous
        for previous in previous_attempts.exclude(outcome=AttemptOutcome.DONE)
        if previous.inputs == attempt.inputs
    ]


def has_saved_progress(attempt: Attempt) -> bool:
    """Return whether `attempt` has saved a later checkpoint than the one that it started from."""
    previous_directories = [previous.path for previous in list_resumable_attempts(attempt)]
    return resumable.has_saved_progress(attempt.path, previous_directories)


def delete_partial_files(attempt: Attempt) -> None:
    """Delete what the unsuccessful `attempt` wrote, except its log and what a retry resumes."""
    for path in attempt.path.glob("*.tmp"):
        path.unlink(missing_ok=True)
    has_resumable_array = resumable.read_saved_position(attempt.path).chunk_count > 0
    for path in attempt.output.glob("*"):
        if not (has_resumable_array and path.suffix == ".npy"):
            trash.delete_path(path)


def delete_intermediate_files(committed_attempt: Attempt) -> None:
    """Remove the job's checkpoints and its other attempts' outputs, unless a snapshot uses them.

    An output that was once committed goes to the trash. One that a peer is still writing stays.
    """
    for attempt in committed_attempt.job.attempts.filter(snapshots=None):
        for checkpoint_path in attempt.path.glob("checkpoint*"):
            with suppress(OSError):  # the commit stands, and a clean-up removes what is left
                checkpoint_path.unlink()
        if attempt == committed_attempt:
            continue
        if attempt.outcome == AttemptOutcome.DONE:
            trash.move_to_trash([attempt.output])
        elif not _is_being_precomputed(attempt):
            shutil.rmtree(attempt.output, ignore_errors=True)


def _is_being_precomputed(attempt: Attempt) -> bool:
    """Return whether `attempt` is precomputed by an attempt that is still running.

    A worker runs one attempt with peers at a time, and creates their attempts after that one.
    """
    writing_jobs = Job.objects.filter(
        state=State.RUNNING,
        attempt__has_peers=True,
        attempt__worker=attempt.worker,
        attempt__lt=attempt.pk,
    )
    return attempt.outcome == AttemptOutcome.PRECOMPUTED and writing_jobs.exists()


def delete_unused_peer_outputs(committed_attempt: Attempt) -> None:
    """Remove what `committed_attempt` precomputed for peers that other workers finished first."""
    if not committed_attempt.has_peers:
        return
    unused_attempts = Attempt.objects.filter(
        pk__gt=committed_attempt.pk,
        worker=committed_attempt.worker,
        outcome=AttemptOutcome.PRECOMPUTED,
        job__state=State.DONE,
    )
    for attempt in unused_attempts:
        shutil.rmtree(attempt.output, ignore_errors=True)
