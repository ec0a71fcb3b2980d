"""When a study will end, or why it will not."""

from dataclasses import dataclass

from django.db.models import Max

from webapp.jobs.capacity import count_max_slots_per_host
from webapp.jobs.estimates import Estimate, estimate_remaining_time
from webapp.jobs.models import ACTIVE_STATES
from webapp.studies.models import Study


@dataclass
class Forecast:
    """What is expected of a study's queued and running jobs.

    Attributes:
        remaining_time: None unless the study will finish without anyone's action.
        unserved_queues: The queues of those jobs that have no live worker.
        lacks_gpus: Whether one of those jobs needs more GPUs than any live host has.
    """

    remaining_time: Estimate | None
    unserved_queues: list[str]
    lacks_gpus: bool


def forecast_study(study: Study) -> Forecast:
    if not study.progress.is_active:
        return Forecast(remaining_time=None, unserved_queues=[], lacks_gpus=False)
    active_jobs = study.filter_unfinished_jobs(*ACTIVE_STATES)
    max_gpus_by_queue = dict(active_jobs.values_list("queue").annotate(Max("gpus")).order_by())
    max_slots_by_queue = count_max_slots_per_host()
    unserved_queues = sorted(queue for queue in max_gpus_by_queue if not max_slots_by_queue[queue])
    lacks_gpus = any(
        0 < max_slots_by_queue[queue] < gpu_count for queue, gpu_count in max_gpus_by_queue.items()
    )
    is_blocked = study.halted or study.progress.has_stopped_jobs or unserved_queues or lacks_gpus
    return Forecast(
        remaining_time=None if is_blocked else estimate_remaining_time(active_jobs),
        unserved_queues=unserved_queues,
        lacks_gpus=lacks_gpus,
    )
