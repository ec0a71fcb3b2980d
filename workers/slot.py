"""The Celery worker of one GPU or CPU slot. Its only task runs the ready jobs of its queue."""

import os
import signal
import threading
from contextlib import suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection
from filelock import FileLock

from ml_core.core.hardware import Gpu
from webapp.core import broker, home
from workers import notifier
from workers.extra_slots import ExtraSlots
from workers.gpu_sharing import create_supervisor
from workers.heartbeat import WorkerHeartbeat
from workers.reconciler import Reconciler
from workers.storage_maintenance import maintain_storage_forever
from workers.supervisor import Supervisor


def run_slot(queue: str, gpu: Gpu | None) -> None:
    """Run the jobs of `queue` on `gpu`, or on the CPUs if it is None, until SIGTERM or SIGINT.

    On either signal, a running stage saves a checkpoint and its job is requeued.
    """
    if broker.IS_EMBEDDED:
        # The first message creates the broker's tables, which two processes must not do at once.
        with FileLock(home.resolve_path("broker.lock")):
            broker.send_wake_message(queue)
    heartbeat = WorkerHeartbeat(queue, gpu)
    supervisor = create_supervisor(heartbeat.worker, gpu)
    reconciler = Reconciler(heartbeat, supervisor)
    connection.close()  # only the reconciler's and the supervisor's threads query from here on

    @broker.app.task(name=broker.WAKE_TASK)
    def handle_wake_message() -> None:
        supervisor.run_ready_jobs()

    def handle_shutdown_signal(*_: Any) -> None:
        arguments = (supervisor, heartbeat, reconciler.extra_slots)
        threading.Thread(target=_shut_down_worker, args=arguments).start()

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, handle_shutdown_signal)
    threading.Thread(target=reconciler.run_forever, daemon=True).start()
    threading.Thread(target=maintain_storage_forever, daemon=True).start()
    notifier.start_notifier(notifier.WORKER_INTERVAL_SECONDS)
    celery_worker = broker.app.WorkController(
        hostname=heartbeat.worker.name,
        queues=[queue],
        pool_cls="threads",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    celery_worker.start()


def _shut_down_worker(
    supervisor: Supervisor, heartbeat: WorkerHeartbeat, extra_slots: ExtraSlots
) -> None:
    """Wait for the running stages to stop, then exit the process."""
    supervisor.shutdown_requested.set()
    with supervisor.busy_lock:
        supervisor.stop_all_processes()
        with suppress(DatabaseError):
            extra_slots.close_slots()
            heartbeat.unregister_worker()
        os._exit(0)  # Celery's own shutdown can block for long on an unreachable broker
