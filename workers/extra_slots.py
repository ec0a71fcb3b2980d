"""The slots that a cpu worker opens while it is busy, so that short jobs do not wait for long ones.

An extra slot is a thread with a `Worker` row and a stage process of its own. It closes when it
finds no ready job, so an idle worker has none.
"""

import threading
from itertools import count

from django.conf import settings

from ml_core.core.hardware import count_cpu_cores
from ml_core.importing.stages import IMPORT
from webapp.jobs.models import Job
from workers.heartbeat import WorkerHeartbeat
from workers.supervisor import Supervisor

ANY_STAGE = ""
CORES_PER_SLOT = 4
MAX_DEFAULT_SLOTS = 4
IMPORT_SLOT_COUNT = 3  # in addition to `count_cpu_slots`


def count_cpu_slots() -> int:
    """Return how many jobs of any stage a cpu worker runs at once."""
    default_count = min(MAX_DEFAULT_SLOTS, count_cpu_cores() // CORES_PER_SLOT)
    return max(1, settings.CPU_SLOTS or default_count)


class _ExtraSlot:
    """Runs ready jobs of `stage`, or of ANY_STAGE, until there is none or `main_slot` stops."""

    def __init__(self, main_slot: Supervisor, stage: str, number: int) -> None:
        worker = main_slot.worker
        self.stage = stage
        self.heartbeat = WorkerHeartbeat(worker.queue, name=f"{worker.name}+{number}")
        self._supervisor = Supervisor(self.heartbeat.worker, stage=stage)
        self._supervisor.shutdown_requested = main_slot.shutdown_requested
        self.thread = threading.Thread(target=self._run_jobs, daemon=True)
        self.thread.start()

    def _run_jobs(self) -> None:
        self._supervisor.run_ready_jobs()
        self._supervisor.stop_child_process()


class ExtraSlots:
    """The extra slots of the worker whose permanent slot is `main_slot`."""

    def __init__(self, main_slot: Supervisor) -> None:
        self._main_slot = main_slot
        self._slots: list[_ExtraSlot] = []
        self._slot_numbers = count(1)
        self._limits_by_stage = {}
        if main_slot.worker.queue == IMPORT.queue:
            self._limits_by_stage = {
                ANY_STAGE: count_cpu_slots() - 1,
                IMPORT.name: IMPORT_SLOT_COUNT,
            }

    def reconcile_slots(self) -> None:
        """Record the slots' heartbeats, remove those that have closed, and open one if needed."""
        for slot in list(self._slots):
            if slot.thread.is_alive():
                slot.heartbeat.record_heartbeat()
            else:
                slot.heartbeat.unregister_worker()
                self._slots.remove(slot)
        if self._main_slot.busy_lock.locked() and not self._main_slot.shutdown_requested.is_set():
            self._open_slot_if_needed()

    def _open_slot_if_needed(self) -> None:
        for stage, limit in self._limits_by_stage.items():
            if sum(slot.stage == stage for slot in self._slots) >= limit:
                continue
            jobs = Job.objects.filter(queue=self._main_slot.worker.queue)
            if stage != ANY_STAGE:
                jobs = jobs.filter(stage=stage)
            if jobs.filter_ready().exists():
                self._slots.append(_ExtraSlot(self._main_slot, stage, next(self._slot_numbers)))
                return

    def close_slots(self) -> None:
        """Wait for the slots' stages, which stop once the main slot's shutdown is requested."""
        slots = list(self._slots)
        for slot in slots:
            slot.thread.join()
        for slot in slots:
            slot.heartbeat.unregister_worker()
