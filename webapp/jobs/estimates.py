"""Estimating how long jobs will take, from the measured durations of finished jobs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from django.db.models import F, Q, Sum

from webapp.jobs.models import ACTIVE_STATES, Job, JobQuerySet, State, Worker


@dataclass
class Estimate:
    """An estimated duration.

    Attributes:
        seconds: The duration on a single slot.
        unmeasured: The stages that `seconds` omits, because none of their jobs has finished yet.
    """

    seconds: float = 0
    unmeasured: set[str] = field(default_factory=set)

    @property
    def wall_seconds(self) -> float:
        """The duration if the work is divided evenly between the live GPU workers."""
        worker_count = Worker.objects.filter_alive().filter(queue="gpu").count()
        return self.seconds / max(1, worker_count)


def estimate_duration(stage_work: Iterable[tuple[str, float]]) -> Estimate:
    """Estimate the duration of `stage_work`: pairs of a stage name and a `JobSpec.work` amount."""
    seconds_per_work_unit = measure_seconds_per_work_unit()
    estimate = Estimate()
    for stage, work in stage_work:
        if stage in seconds_per_work_unit:
            estimate.seconds += seconds_per_work_unit[stage] * work
        else:
            estimate.unmeasured.add(stage)
    return estimate


def estimate_remaining_time(jobs: JobQuerySet) -> Estimate:
    """Estimate the time left for `jobs`, using a running job's own estimate if it has one."""
    active_jobs = jobs.filter(state__in=ACTIVE_STATES)
    rows = (
        active_jobs.values_list("stage")
        .order_by()
        .annotate(
            unestimated_work=Sum("work", filter=Q(seconds_left=None)),
            estimated_seconds=Sum("seconds_left", default=0),
        )
    )
    estimate = estimate_duration((stage, work) for stage, work, _ in rows if work is not None)
    estimate.seconds += sum(seconds for _, _, seconds in rows)
    return estimate


def measure_seconds_per_work_unit() -> dict[str, float]:
    """Return, by stage name, the slot-seconds that finished jobs took per unit of work."""
    totals_by_stage = (
        Job.objects.filter(state=State.DONE)
        .values_list("stage")
        .annotate(slot_seconds=Sum(F("seconds") * F("gpus")), total_work=Sum("work"))
    )
    return {
        stage: slot_seconds / total_work
        for stage, slot_seconds, total_work in totals_by_stage
        if total_work
    }
