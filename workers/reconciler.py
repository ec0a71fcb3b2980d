"""A thread in every worker that recovers from lost broker messages and dead workers."""

import logging
import time

from django.conf import settings
from django.db import connection

from webapp.core import broker
from webapp.jobs.models import Job, Worker
from workers import job_state
from workers.extra_slots import ExtraSlots
from workers.heartbeat import HEARTBEAT_INTERVAL_SECONDS, WorkerHeartbeat
from workers.supervisor import Supervisor

logger = logging.getLogger(__name__)

BROKER_PURGE_INTERVAL_SECONDS = 3600


class LeaseMonitor:
    """Expires leases. After a start or an outage, workers get one lease period to renew theirs."""

    def __init__(self) -> None:
        self._healthy_since = time.monotonic()

    def record_outage(self) -> None:
        self._healthy_since = time.monotonic()

    def expire_leases(self) -> None:
        if time.monotonic() - self._healthy_since > settings.LEASE_SECONDS:
            job_state.expire_leases()

    def sleep(self, seconds: float) -> None:
        """Sleep, and count it as an outage if the process was suspended meanwhile."""
        start_time = time.monotonic()
        time.sleep(seconds)
        if time.monotonic() - start_time > settings.LEASE_SECONDS / 2:
            self.record_outage()


class Reconciler:
    """Records the worker's heartbeat, expires leases, and resends lost wake-up messages."""

    def __init__(self, heartbeat: WorkerHeartbeat, supervisor: Supervisor) -> None:
        self._heartbeat = heartbeat
        self._supervisor = supervisor
        self.extra_slots = ExtraSlots(supervisor)
        self._lease_monitor = LeaseMonitor()
        self._last_purge_time = time.monotonic()

    def run_forever(self) -> None:
        while True:
            try:
                self._reconcile_once()
            except Exception as error:  # the thread must survive any outage
                logger.warning("Reconciliation failed: %s", error)
                connection.close()
                self._lease_monitor.record_outage()

            if self._supervisor.busy_lock.locked():
                connection.close()  # a busy slot holds only its supervisor's connection

            self._lease_monitor.sleep(HEARTBEAT_INTERVAL_SECONDS)

    def _reconcile_once(self) -> None:
        worker = self._heartbeat.worker
        self._heartbeat.record_heartbeat()
        self._lease_monitor.expire_leases()
        self.extra_slots.reconcile_slots()

        is_slot_reserved = Worker.objects.filter(pk=worker.pk).exclude(attempt=None).exists()
        self._supervisor.stop_idle_child_process(is_slot_reserved)

        ready_jobs = Job.objects.filter(queue=worker.queue).filter_ready()
        if not self._supervisor.busy_lock.locked() and ready_jobs.exists():
            broker.wake_queue(worker.queue)

        seconds_since_purge = time.monotonic() - self._last_purge_time
        if broker.IS_EMBEDDED and seconds_since_purge > BROKER_PURGE_INTERVAL_SECONDS:
            broker.purge_delivered_messages()
            self._last_purge_time = time.monotonic()
