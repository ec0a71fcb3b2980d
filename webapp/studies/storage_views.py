"""The storage page: disk usage by study, and the clean-up of unused outputs."""

from collections import Counter
from dataclasses import dataclass

from django.conf import settings
from django.contrib import messages
from django.db import connection
from django.db.models import Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.access import ADMIN, VIEWER, Request, allow
from webapp.accounts.models import User
from webapp.core import disk, home, trash
from webapp.core.pagination import paginate_rows
from webapp.corpora.models import Corpus
from webapp.jobs.models import UNFINISHED_STATES, Attempt, Job
from webapp.jobs.queue import split_into_batches
from webapp.outside.uploads import list_stored_uploads
from webapp.studies.cleanup import clean_up
from webapp.studies.models import Study

# The ORM would also join the large rows of the jobs.
USAGE_BY_STUDY_QUERY = """
    SELECT membership.study_id, SUM(attempt.bytes), SUM(attempt.seconds * attempt.gpus)
    FROM studies_study_jobs AS membership
    JOIN jobs_attempt AS attempt ON attempt.job_id = membership.job_id
    GROUP BY membership.study_id
"""


@dataclass
class StudyUsage:
    study_id: int
    name: str
    owner_name: str
    output_bytes: int = 0
    checkpoint_bytes: int = 0
    gpu_hours: float = 0


def _measure_checkpoints() -> Counter[int]:
    """Return, by job id, the size of the checkpoints and partial outputs of unfinished jobs."""
    unfinished_jobs = Job.objects.filter(state__in=UNFINISHED_STATES)
    bytes_by_job: Counter[int] = Counter()
    for attempt in Attempt.objects.filter(job__in=unfinished_jobs).only("job", "directory"):
        bytes_by_job[attempt.job_id] += home.get_directory_size(attempt.path)
    return bytes_by_job


def _list_study_usage(checkpoint_bytes_by_job: Counter[int]) -> list[StudyUsage]:
    """Return the usage of every study, largest first."""
    rows = Study.objects.order_by("pk").values_list("pk", "name", "owner__username")
    usage_by_study = {row[0]: StudyUsage(*row) for row in rows}
    with connection.cursor() as cursor:
        cursor.execute(USAGE_BY_STUDY_QUERY)
        for study_id, output_bytes, gpu_seconds in cursor.fetchall():
            if study_id in usage_by_study:  # or else it was launched after the first query
                usage_by_study[study_id].output_bytes = int(output_bytes)
                usage_by_study[study_id].gpu_hours = gpu_seconds / 3600
    for batch in split_into_batches(checkpoint_bytes_by_job):
        memberships = Study.jobs.through.objects.filter(job__in=batch)
        for study_id, job_id in memberships.values_list("study", "job"):
            if study_id in usage_by_study:
                usage_by_study[study_id].checkpoint_bytes += checkpoint_bytes_by_job[job_id]
    return sorted(
        usage_by_study.values(), key=lambda usage: -usage.output_bytes - usage.checkpoint_bytes
    )


@allow(get=VIEWER, post=ADMIN)
def manage_storage(request: Request) -> HttpResponse:
    """Show disk usage. A POST runs the clean-up, or empties the trash."""
    if "empty_trash" in request.POST:
        trash.empty_trash()
        messages.success(request, "The trash is empty.")
        return redirect("storage")
    if request.method == "POST":
        summary = clean_up(dry_run=False)
        messages.success(
            request,
            f"Removed the outputs of {summary.jobs:,} jobs. {summary.describe_destination()}",
        )
        return redirect("storage")

    checkpoint_bytes_by_job = _measure_checkpoints()
    admins = User.objects.filter(role=ADMIN, is_active=True).order_by("username")
    context = {
        "page": paginate_rows(request, _list_study_usage(checkpoint_bytes_by_job)),
        "output_bytes": Attempt.objects.aggregate(total=Sum("bytes", default=0))["total"],
        "corpus_bytes": Corpus.objects.aggregate(total=Sum("bytes", default=0))["total"],
        "model_bytes": sum(replicate.bytes for replicate in list_stored_uploads()),
        "free_bytes": disk.get_free_bytes(),
        "is_disk_full": disk.is_disk_full(),
        "checkpoint_bytes": checkpoint_bytes_by_job.total(),
        "admins": admins,
        "trash_bytes": home.get_directory_size(trash.get_trash_directory()),
        "trash_days": settings.TRASH_DAYS,
        "all_jobs": Job.objects.all(),
        "cleanup_summary": clean_up(dry_run=True, reuse_search=True),
    }
    return render(request, "studies/storage.html", context)
