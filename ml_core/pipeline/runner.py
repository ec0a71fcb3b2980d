"""Runs a plan in the current process, for notebooks and tests."""

import gc
import json
import shutil
from pathlib import Path

from tqdm import tqdm

from ml_core.pipeline.context import OUTPUT_DIRECTORY, Context, Peer
from ml_core.pipeline.peers import MAX_PEERS, get_peer_id, group_peers
from ml_core.pipeline.plan import Plan
from ml_core.pipeline.resumable import has_complete_array
from ml_core.pipeline.scores import Scores
from ml_core.pipeline.stage import JobSpec

SCORES_FILE = "scores.json"  # in a job's directory, where it marks the job as finished


def run_plan(
    plan: Plan, jobs_directory: Path | str, device: str = "cpu", quiet: bool = True
) -> dict[str, Scores]:
    """Run the unfinished jobs of `plan`, and return every job's scores by key.

    A job's files are in `get_output_directory(jobs_directory, key)`.
    """
    runner = _PlanRunner(plan, Path(jobs_directory), device)
    for number, job in enumerate(plan.jobs.values(), 1):
        runner.finish_job(job, title=f"[{number}/{len(plan.jobs)}] {job.label}", quiet=quiet)
    return runner.scores_by_key


class _PlanRunner:
    """Runs the jobs of `plan`, which must be passed to `finish_job` in topological order."""

    def __init__(self, plan: Plan, jobs_directory: Path, device: str) -> None:
        self.scores_by_key: dict[str, Scores] = {}
        self._jobs_directory = jobs_directory
        self._device = device
        self._jobs_by_peer_id = group_peers(plan.jobs.values())
        self._recomputed_keys: set[str] = set()
        self._discarded_keys: set[str] = set()

    def finish_job(self, job: JobSpec, *, title: str, quiet: bool) -> None:
        """Run `job` unless it is finished, and add its scores to `scores_by_key`."""
        self._discard_stale_attempts(job)
        job_directory = self._jobs_directory / job.key
        scores_path = job_directory / SCORES_FILE
        if not scores_path.exists():
            with tqdm(desc=title, total=100, unit="%", disable=quiet, smoothing=0) as progress_bar:
                attempt_scores_path = self._run_attempt(job, progress_bar)
            attempt_scores_path.replace(scores_path)
            for checkpoint_path in job_directory.glob("attempt-*/checkpoint*"):
                checkpoint_path.unlink()
            if job.stage.peer_group:  # the output is a copy of what another job wrote
                for attempt_directory in self._list_attempts(job)[1:]:
                    shutil.rmtree(attempt_directory / OUTPUT_DIRECTORY, ignore_errors=True)
            self._recomputed_keys.add(job.key)
            if self._device != "cpu":
                gc.collect()  # a model and its CUDA graphs form a cycle that holds GPU memory
        self.scores_by_key[job.key] = json.loads(scores_path.read_text())

    def _discard_stale_attempts(self, job: JobSpec) -> None:
        """Delete the files of `job`, once, if one of its inputs was computed in this run."""
        is_stale = any(source.key in self._recomputed_keys for source in job.inputs.values())
        if is_stale and job.key not in self._discarded_keys:
            shutil.rmtree(self._jobs_directory / job.key, ignore_errors=True)
            self._discarded_keys.add(job.key)

    def _list_attempts(self, job: JobSpec) -> list[Path]:
        """Return the directories of the attempts at `job`, newest first."""
        return sorted((self._jobs_directory / job.key).glob("attempt-*"), reverse=True)

    def _create_context(self, job: JobSpec) -> Context:
        previous_attempts = self._list_attempts(job)
        return Context(
            inputs={
                name: get_output_directory(self._jobs_directory, source.key)
                if isinstance(source, JobSpec)
                else source
                for name, source in job.inputs.items()
            },
            directory=self._jobs_directory / job.key / f"attempt-{len(previous_attempts):04}",
            previous_attempts=previous_attempts,
            device=self._device,
        )

    def _needs_computing(self, job: JobSpec) -> bool:
        """Return whether the inputs of `job` are finished, and no attempt has its result."""
        if not all(source.key in self.scores_by_key for source in job.inputs.values()):
            return False
        self._discard_stale_attempts(job)
        is_finished = (self._jobs_directory / job.key / SCORES_FILE).exists()
        return not is_finished and not has_complete_array(self._list_attempts(job))

    def _create_peers(self, job: JobSpec) -> list[Peer]:
        if not job.stage.peer_group or not self._needs_computing(job):
            return []
        peer_jobs = [
            other_job
            for other_job in self._jobs_by_peer_id[get_peer_id(job)]
            if other_job is not job and self._needs_computing(other_job)
        ]
        return [
            Peer(peer_job.stage.name, self._create_context(peer_job))
            for peer_job in peer_jobs[:MAX_PEERS]
        ]

    def _run_attempt(self, job: JobSpec, progress_bar: tqdm) -> Path:
        """Run `job` in a new attempt directory, and return the path of its scores file."""

        def show_progress(completed: int, total: int, phase: str = "") -> None:
            progress_bar.set_postfix_str(phase, refresh=False)
            progress_bar.update(100 * completed // max(1, total) - progress_bar.n)

        context = self._create_context(job)
        context.on_progress = show_progress
        context.peers = self._create_peers(job)
        scores = job.stage.run(job.settings, context)
        show_progress(1, 1)
        scores_path = context.directory / SCORES_FILE
        scores_path.write_text(json.dumps(scores))
        return scores_path


def get_output_directory(jobs_directory: Path | str, key: str) -> Path:
    """Return the output directory of the latest attempt at the job `key`."""
    return max((Path(jobs_directory) / key).glob("attempt-*")) / OUTPUT_DIRECTORY


def list_finished_keys(jobs_directory: Path) -> set[str]:
    return {path.parent.name for path in jobs_directory.glob(f"*/{SCORES_FILE}")}
