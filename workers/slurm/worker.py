"""The process of `vokenlab worker --executor slurm`, which runs on a submit host."""

import logging
import signal
import threading
from contextlib import suppress

from django.db import Error as DatabaseError
from django.db import connection
from filelock import FileLock, Timeout

from ml_core.errors import UserError
from webapp.core import home
from webapp.identity.verification import HomeMismatchError, verify_home_id
from webapp.jobs.models import ALLOCATIONS_DIRECTORY, ExecutorName, Worker, WorkerQuerySet
from workers import notifier
from workers.heartbeat import HEARTBEAT_INTERVAL_SECONDS, WorkerHeartbeat
from workers.reconciler import LeaseMonitor
from workers.slurm import commands
from workers.slurm.pool import AllocationPool
from workers.slurm.profile import JobShape, SlurmProfile
from workers.storage_maintenance import maintain_storage_forever

logger = logging.getLogger(__name__)

RECONCILE_INTERVAL_SECONDS = 1


def filter_submit_workers(profile: SlurmProfile) -> WorkerQuerySet:
    """Return the rows, one for each queue, of the worker that serves `profile`."""
    return Worker.objects.filter(
        executor=ExecutorName.SLURM, allocation=None, hardware=_describe_profile(profile)
    )


def create_profile_lock(profile: SlurmProfile) -> FileLock:
    """Return the lock that the worker of `profile` holds. Acquiring it does not wait."""
    return FileLock(home.resolve_path(f"{ALLOCATIONS_DIRECTORY}/{profile.name}.lock"), timeout=0)


def run_slurm_worker(profile: SlurmProfile, queues: list[str]) -> None:
    """Run the jobs of `queues` in allocations, until SIGTERM or SIGINT.

    Allocations that have work outlive this process, and the next one takes them over.
    """
    for queue in queues:
        commands.validate_options(profile.build_resource_options(JobShape(queue, gpus=1)))
    shutdown_requested = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: shutdown_requested.set())

    lock = create_profile_lock(profile)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another worker already serves the Slurm profile {profile.name}."
        ) from None
    filter_submit_workers(profile).delete()
    heartbeats = [_register_worker(profile, queue) for queue in queues]
    threading.Thread(target=maintain_storage_forever, daemon=True).start()
    notifier.start_notifier(notifier.WORKER_INTERVAL_SECONDS)
    # In a thread, because a Slurm command can block for longer than a heartbeat lasts.
    heartbeat_thread = threading.Thread(
        target=_record_heartbeats, args=(heartbeats, shutdown_requested), daemon=True
    )
    heartbeat_thread.start()
    pool = AllocationPool(profile, queues)
    try:
        _reconcile_until_shutdown(pool, shutdown_requested)
    finally:
        shutdown_requested.set()
        heartbeat_thread.join()
        with suppress(DatabaseError):
            pool.shut_down()
            filter_submit_workers(profile).delete()


def _describe_profile(profile: SlurmProfile) -> str:
    return f"Slurm, profile {profile.name}"


def _register_worker(profile: SlurmProfile, queue: str) -> WorkerHeartbeat:
    """Advertise what the profile's allocations can run, for launches and pending reasons."""
    return WorkerHeartbeat(
        queue,
        executor=ExecutorName.SLURM,
        max_gpus=profile.max_gpus,
        hardware=_describe_profile(profile),
        precision=profile.get_precision(),
    )


def _record_heartbeats(
    heartbeats: list[WorkerHeartbeat], shutdown_requested: threading.Event
) -> None:
    while not shutdown_requested.wait(HEARTBEAT_INTERVAL_SECONDS):
        try:
            for heartbeat in heartbeats:
                heartbeat.record_heartbeat()
        except DatabaseError:
            connection.close()  # the next query reconnects


def _reconcile_until_shutdown(pool: AllocationPool, shutdown_requested: threading.Event) -> None:
    lease_monitor = LeaseMonitor()
    while not shutdown_requested.is_set():
        try:
            verify_home_id()
            pool.reconcile_allocations()
            lease_monitor.expire_leases()
        except (DatabaseError, HomeMismatchError, OSError) as error:
            logger.warning("Reconciliation failed: %s", error)
            connection.close()
            lease_monitor.record_outage()
        lease_monitor.sleep(RECONCILE_INTERVAL_SECONDS)
