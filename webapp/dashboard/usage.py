"""Compute hours by person."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F, Q, Sum
from django.utils import timezone

from webapp.bundles.importing import ORIGIN_PREFIX
from webapp.jobs.models import Attempt

SECONDS_PER_HOUR = 3600


@dataclass
class Usage:
    """The hours of one person's attempts. CPU hours are those of attempts without a GPU."""

    username: str
    week_gpu_hours: float
    month_gpu_hours: float
    month_cpu_hours: float


def measure_usage() -> list[Usage]:
    """Return the hours of the attempts that started in the last 7 and 30 days, largest first.

    An attempt counts once, for the owner of its job: the person who launched it first. Failed and
    running attempts count, and those that a bundle brought from another installation do not.
    """
    now = timezone.now()
    attempts = Attempt.objects.filter(started__gt=now - timedelta(days=30)).exclude(
        worker__startswith=ORIGIN_PREFIX
    )
    gpu_seconds = F("seconds") * F("gpus")
    rows = attempts.values_list("job__owner__username").annotate(
        week_gpu=Sum(gpu_seconds, filter=Q(started__gt=now - timedelta(days=7)), default=0),
        month_gpu=Sum(gpu_seconds, default=0),
        month_cpu=Sum("seconds", filter=Q(gpus=0), default=0),
    )
    return [
        Usage(username, *(seconds / SECONDS_PER_HOUR for seconds in totals))
        for username, *totals in rows.order_by("-month_gpu", "-month_cpu")
    ]
