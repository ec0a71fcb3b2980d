"""Runs a launched study through `vokenlab up`, and samples the GPU's utilization meanwhile."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from benchmarks.servers import Server, run_vokenlab_server
from ml_core.core import hardware

if TYPE_CHECKING:
    from webapp.studies.models import Study

SAMPLE_INTERVAL_SECONDS = 0.2
LOG_TAIL_CHARACTERS = 3000


class Interval(NamedTuple):
    """A period of time, in seconds since the epoch."""

    start: float
    stop: float


def measure_union_seconds(intervals: Iterable[Interval]) -> float:
    """Return the time that one or more of `intervals` cover."""
    seconds = 0.0
    covered_until = 0.0
    for start, stop in sorted(intervals):
        seconds += max(0, stop - max(start, covered_until))
        covered_until = max(covered_until, stop)
    return seconds


@dataclass
class StudyProfile:
    """The timeline of a study.

    Attributes:
        utilization_by_time: Samples of the GPU's utilization in percent. Empty without a GPU.
        intervals_by_stage: The attempts of each (stage, queue), in order of their start.
    """

    utilization_by_time: dict[float, int] = field(default_factory=dict)
    intervals_by_stage: dict[tuple[str, str], list[Interval]] = field(default_factory=dict)

    @property
    def span(self) -> Interval:
        """From the first attempt's start to the last one's end."""
        intervals = [item for items in self.intervals_by_stage.values() for item in items]
        return Interval(min(item.start for item in intervals), max(item.stop for item in intervals))

    def compute_utilization(self, intervals: list[Interval]) -> float | None:
        """Return the mean of the samples within `intervals`, or None if there is none."""
        samples = [
            percent
            for sample_time, percent in self.utilization_by_time.items()
            if any(start <= sample_time <= stop for start, stop in intervals)
        ]
        return fmean(samples) if samples else None

    def format_stage_table(self) -> str:
        lines = [f"  {'Stage':24} {'Queue':5} {'Attempts':>8} {'Seconds':>8} {'GPU busy':>8}"]
        for (stage, queue), intervals in self.intervals_by_stage.items():
            seconds = measure_union_seconds(intervals)
            utilization = self.compute_utilization(intervals) if queue == "gpu" else None
            percent = "-" if utilization is None else f"{utilization:.0f}%"
            lines.append(f"  {stage:24} {queue:5} {len(intervals):8} {seconds:8.1f} {percent:>8}")
        return "\n".join(lines)


def profile_study(study: "Study", home: Path) -> StudyProfile:
    """Run `study`, and print its stages' times even if it fails or is interrupted.

    Raises:
        RuntimeError: A job failed, or `vokenlab up` exited.
    """
    profile = StudyProfile()
    with run_vokenlab_server(home) as server:
        try:
            _sample_until_idle(server, profile)
        finally:
            profile.intervals_by_stage = _read_stage_intervals()
            print(profile.format_stage_table(), flush=True)
    failed_job = study.jobs.filter(state="failed").first()
    if failed_job:
        assert failed_job.attempt
        log_tail = failed_job.attempt.log_path.read_text()[-LOG_TAIL_CHARACTERS:]
        raise RuntimeError(f"{failed_job.label} failed: {failed_job.error}\n{log_tail}")
    return profile


def _sample_until_idle(server: Server, profile: StudyProfile) -> None:
    from django.db.models import Q

    from webapp.jobs.models import Job, State

    gpus = hardware.list_gpus()
    # One query, so that a job that changes from ready to running is not missed.
    active_jobs = Job.objects.filter(Q(state=State.RUNNING) | Q(pk__in=Job.objects.filter_ready()))
    while active_jobs.exists():
        if server.process.poll() is not None:
            raise RuntimeError(f"`vokenlab up` exited with status {server.process.returncode}.")
        utilization = hardware.get_gpu_utilization(gpus[0].id) if gpus else None
        if utilization is not None:
            profile.utilization_by_time[time.time()] = utilization
        time.sleep(SAMPLE_INTERVAL_SECONDS)


def _read_stage_intervals() -> dict[tuple[str, str], list[Interval]]:
    from webapp.jobs.models import Attempt

    intervals_by_stage = defaultdict(list)
    for attempt in Attempt.objects.select_related("job").order_by("started"):
        start_time = attempt.started.timestamp()
        interval = Interval(start_time, start_time + attempt.seconds)
        intervals_by_stage[attempt.job.stage, attempt.job.queue].append(interval)
    return intervals_by_stage
