"""Estimating when each study ends, given that all of them compete for the same workers."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from webapp.jobs.estimates import Estimate, measure_seconds_per_work_unit
from webapp.jobs.models import ACTIVE_STATES, Job


class Lane(NamedTuple):
    """The jobs of one owner at one priority. Workers take them in the order of their ids."""

    priority: int
    owner_id: int


@dataclass
class Backlog:
    """The slot-seconds of the queued and running jobs. A shared job counts once.

    Attributes:
        seconds_through_study: By study id and lane, the lane's seconds up to the study's last job.
        unmeasured: The stages that the seconds omit, because none of their jobs has finished yet.
    """

    seconds_by_lane: dict[Lane, float] = field(default_factory=lambda: defaultdict(float))
    seconds_through_study: dict[tuple[int, Lane], float] = field(default_factory=dict)
    unmeasured: set[str] = field(default_factory=set)

    def compute_total_seconds(self, lane: Lane, lane_seconds: float) -> float:
        """Return the seconds that all lanes have run when `lane` has run `lane_seconds`.

        Higher priorities run first, and the lanes of one priority get equal shares.
        """
        total_seconds = 0.0
        for other_lane, other_seconds in self.seconds_by_lane.items():
            if other_lane.priority > lane.priority:
                total_seconds += other_seconds
            elif other_lane.priority == lane.priority:
                total_seconds += min(other_seconds, lane_seconds)
        return total_seconds


def _measure_backlog(study_ids: list[int]) -> Backlog:
    seconds_per_work_unit = measure_seconds_per_work_unit()
    jobs = Job.objects.filter(state__in=ACTIVE_STATES, studies__in=study_ids).order_by("pk")
    rows = jobs.values_list("studies", "pk", "priority", "owner", "stage", "work", "seconds_left")
    backlog = Backlog()
    previous_job_id = None
    for study_id, job_id, priority, owner_id, stage, work, seconds_left in rows:
        lane = Lane(priority, owner_id)
        if job_id != previous_job_id:  # a shared job has one row for each study
            if seconds_left is not None:
                backlog.seconds_by_lane[lane] += seconds_left
            elif stage in seconds_per_work_unit:
                backlog.seconds_by_lane[lane] += seconds_per_work_unit[stage] * work
            else:
                backlog.unmeasured.add(stage)
        backlog.seconds_through_study[study_id, lane] = backlog.seconds_by_lane[lane]
        previous_job_id = job_id
    return backlog


def forecast_studies(study_ids: list[int]) -> dict[int, Estimate]:
    """Return, by study id, the work that will have run when the study's last active job ends.

    Only the jobs of `study_ids` compete. Other queued jobs wait for a failed or stopped job.
    """
    backlog = _measure_backlog(study_ids)
    estimates: dict[int, Estimate] = {}
    for (study_id, lane), lane_seconds in backlog.seconds_through_study.items():
        estimate = estimates.setdefault(study_id, Estimate(unmeasured=backlog.unmeasured))
        seconds = backlog.compute_total_seconds(lane, lane_seconds)
        estimate.seconds = max(estimate.seconds, seconds)
    return estimates
