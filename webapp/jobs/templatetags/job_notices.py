"""Template tags that query a group of jobs for the problems that a page must name."""

from django import template

from webapp.jobs.capacity import count_max_slots_per_host, describe_gpu_shortage
from webapp.jobs.models import Attempt, Job, JobQuerySet, State

register = template.Library()

MAX_LISTED_JOBS = 5


@register.simple_tag
def list_damaged_jobs(jobs: JobQuerySet) -> list[Job]:
    """Return the first few of `jobs` whose output is recorded as damaged."""
    if not Attempt.objects.filter(damage__gt="").exists():
        return []  # without reading any of `jobs`
    damaged_jobs = jobs.damaged().select_related("attempt").only("key", "label", "attempt__damage")
    return list(damaged_jobs.order_by("pk")[:MAX_LISTED_JOBS])


@register.simple_tag
def list_gpu_shortages(jobs: JobQuerySet) -> list[tuple[Job, str]]:
    """Return the first few of `jobs` that no live host can run, each with the reason."""
    max_slots_by_queue = count_max_slots_per_host()
    multi_gpu_jobs = jobs.filter(state=State.QUEUED, gpus__gt=1).order_by("-gpus", "pk")
    shortages = [
        (job, describe_gpu_shortage(job.gpus, max_slots_by_queue[job.queue]))
        for job in multi_gpu_jobs.only("key", "label", "queue", "gpus")[:MAX_LISTED_JOBS]
    ]
    return [(job, reason) for job, reason in shortages if reason]
