"""Threads that publish studies' outcomes and send the outbox.

They run in the web server and in every worker, so that either is enough. They are two, so that a
service that times out does not delay the inbox.
"""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from webapp.dashboard.outcomes import record_outcomes
from webapp.notifications.outbox import send_due_messages

logger = logging.getLogger(__name__)

WEB_INTERVAL_SECONDS = 3
WORKER_INTERVAL_SECONDS = 30


def start_notifier(interval_seconds: float) -> None:
    last_attempt_id = 0

    def record_recent_outcomes() -> None:
        nonlocal last_attempt_id
        last_attempt_id = record_outcomes(last_attempt_id)

    for task in (record_recent_outcomes, send_due_messages):
        threading.Thread(target=_repeat_task, args=(task, interval_seconds), daemon=True).start()


def flush_notifications() -> None:
    """Publish and send what is due now, for a command whose workers exit with it."""
    for task in (record_outcomes, send_due_messages):
        _run_task(task)


def _repeat_task(task: Callable[[], object], interval_seconds: float) -> None:
    while True:
        time.sleep(interval_seconds)
        _run_task(task)
        connection.close()  # an idle thread holds no PostgreSQL connection


def _run_task(task: Callable[[], object]) -> None:
    try:
        task()
    except Exception as error:  # the process must survive any outage
        logger.warning("Notifications are delayed: %s failed: %s", task.__name__, error)
