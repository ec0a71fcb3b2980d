"""The studies that are running or queued, and when they end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.core.cache import cache
from django.db.models import Max, Q
from django.utils import timezone

from webapp.dashboard.forecast import forecast_studies
from webapp.dashboard.models import Outcome
from webapp.jobs.capacity import count_max_slots_per_host, describe_gpu_shortage
from webapp.jobs.models import ACTIVE_STATES, Job, State, Worker
from webapp.studies.models import Study, attach_progress

FORECAST_CACHE_SECONDS = 20


@dataclass
class EndTime:
    """An estimated end. It is a lower bound if some stages have no measured rate yet."""

    time: datetime
    is_lower_bound: bool

    @property
    def seconds_left(self) -> float:
        return (self.time - timezone.now()).total_seconds()


@dataclass
class RunningStudy:
    """A row of the home page. If `obstacle` is set, the study cannot finish as it is."""

    study: Study
    obstacle: str
    end_time: EndTime | None


def list_running_studies() -> list[RunningStudy]:
    """Return the studies with queued or running jobs, oldest first.

    A study that has just finished stays until its outcome is recorded, so that it is never absent
    from the page. One whose remaining jobs all wait for a failed job is not running.
    """
    active_memberships = Study.jobs.through.objects.filter(
        job__in=Job.objects.filter(state__in=ACTIVE_STATES)
    )
    requirements = active_memberships.values_list("study", "job__queue").annotate(Max("job__gpus"))
    max_slots_by_queue = count_max_slots_per_host()
    obstacles: dict[int, str] = {}
    for study_id, queue, gpu_count in requirements:
        obstacle = _describe_obstacle(queue, gpu_count, max_slots_by_queue[queue])
        obstacles[study_id] = obstacle or obstacles.get(study_id, "")

    is_candidate = Q(pk__in=obstacles) | Q(summary__outcome=Outcome.UNFINISHED)
    candidates = Study.objects.filter(is_candidate, halted="").select_related("owner")
    candidates = candidates.only("name", "halted", "owner__username")
    studies = list(candidates.order_by("pk"))
    if not studies:
        return []
    attach_progress(studies)
    studies = [study for study in studies if _can_progress(study)]
    end_times = _get_end_times([study.pk for study in studies])

    rows = []
    for study in studies:
        obstacle = obstacles.get(study.pk, "")
        if study.progress.has_stopped_jobs:
            obstacle = "It cannot finish until its failed or stopped jobs are retried."
        rows.append(RunningStudy(study, obstacle, None if obstacle else end_times.get(study.pk)))
    return rows


def _describe_obstacle(queue: str, gpu_count: int, max_slot_count: int) -> str:
    if max_slot_count == 0:
        return f"No {queue} worker is alive."
    shortage = describe_gpu_shortage(gpu_count, max_slot_count)
    return f"A job {shortage}." if shortage else ""


def _can_progress(study: Study) -> bool:
    if not study.progress.has_stopped_jobs or study.progress.counts.get(State.RUNNING):
        return True
    return study.jobs.filter_ready().exists()


def _get_end_times(study_ids: list[int]) -> dict[int, EndTime]:
    """Return the end times by study id. They are cached, since each reads every active job."""
    cache_key = f"end-times-{hash(tuple(study_ids))}"
    end_times = cache.get(cache_key)
    if end_times is None:
        now = timezone.now()
        worker_count = Worker.objects.filter_alive().filter(queue="gpu").count()
        end_times = {
            study_id: EndTime(
                time=now + timedelta(seconds=estimate.seconds / max(1, worker_count)),
                is_lower_bound=bool(estimate.unmeasured),
            )
            for study_id, estimate in forecast_studies(study_ids).items()
        }
        cache.set(cache_key, end_times, FORECAST_CACHE_SECONDS)
    return end_times
