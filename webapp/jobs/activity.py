"""Summaries of the whole queue for `webapp.core.polling`, which read no finished job."""

from django.db import connection

from webapp.jobs.models import UNFINISHED_STATES, Job, JobQuerySet, State, Worker

PROGRESS_FIELDS = ("pk", "stopping", "progress", "phase", "seconds_left", "stalled_seconds")
UNFINISHED_STATES_SQL = ", ".join(f"'{state.value}'" for state in UNFINISHED_STATES)
# The ORM would take longer to build these three queries than the database takes to run them.
QUEUE_STATE_QUERY = f"""
    SELECT state, COUNT(*) FROM jobs_job
    WHERE state IN ({UNFINISHED_STATES_SQL}) GROUP BY state
    UNION ALL SELECT 'last attempt', MAX(id) FROM jobs_attempt
    UNION ALL SELECT 'damaged attempt', id FROM jobs_attempt WHERE damage > ''
"""


def read_queue_state() -> list[object]:
    """Return values that change with any job's state, damaged outputs and the live workers.

    A job that starts adds an attempt. Every other transition changes the count of some state.
    """
    with connection.cursor() as cursor:
        cursor.execute(QUEUE_STATE_QUERY)
        rows = sorted(cursor.fetchall())
    return [rows, sorted(Worker.objects.filter_alive().values_list("pk", flat=True))]


def read_job_progress(jobs: JobQuerySet | None = None) -> list[object]:
    """Return what lists show of the running ones among `jobs`, or among all jobs."""
    running_jobs = (Job.objects.all() if jobs is None else jobs).filter(state=State.RUNNING)
    return sorted(running_jobs.values_list(*PROGRESS_FIELDS))
