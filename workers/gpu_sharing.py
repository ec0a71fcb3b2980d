"""Running several fine-tuning jobs on one GPU at once, each in a stage process of its own.

A GPU has one `Worker` row, which the main supervisor's attempt reserves. While that attempt shares
the GPU, additional supervisors in the same process claim further jobs. Any other job waits until
the GPU is free, and then runs alone.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from django.db import Error as DatabaseError
from django.db import connection

from ml_core.core.gpu_options import GpuOption, read_gpu_options
from ml_core.core.hardware import Gpu
from webapp.jobs.models import Attempt, Worker
from workers import job_state
from workers.gpu_time import GpuTimeMeter
from workers.supervisor import Supervisor

logger = logging.getLogger(__name__)

MAX_CONCURRENT_JOBS = 6
MEMORY_MB_PER_JOB = 10_000  # for a base-size encoder, with its optimizer and its CUDA context
CLAIM_INTERVAL_SECONDS = 0.5
USAGE_INTERVAL_SECONDS = 2


def create_supervisor(worker: Worker, gpu: Gpu | None) -> Supervisor:
    """Return the supervisor of `worker`, which shares `gpu` if the option is set."""
    options = read_gpu_options()
    if gpu is None or GpuOption.CONCURRENT_FINE_TUNING not in options:
        return Supervisor(worker)
    job_count = min(MAX_CONCURRENT_JOBS, gpu.memory_mb // MEMORY_MB_PER_JOB)
    if job_count < 2:
        logger.warning("%s has too little memory for several fine-tuning jobs.", gpu.name)
        return Supervisor(worker)
    supervisor = SharedGpuSupervisor(worker, job_count)
    supervisor.start_threads()
    return supervisor


class _MeteredSupervisor(Supervisor):
    """Stores each attempt's part of the GPU as `Attempt.gpus`."""

    def __init__(self, worker: Worker, meter: GpuTimeMeter) -> None:
        super().__init__(worker)
        self.meter = meter

    def run_attempt(self, attempt: Attempt, has_started: bool = False) -> None:
        if not attempt.shares_gpu:
            super().run_attempt(attempt, has_started)
            return
        self.meter.start_attempt(attempt.pk)
        try:
            super().run_attempt(attempt, has_started)
        finally:
            fraction = self.meter.finish_attempt(attempt.pk)
        rows = Attempt.objects.filter(pk=attempt.pk)
        self._retry_on_database_error(lambda: rows.update(gpus=fraction))


class _AdditionalSupervisor(_MeteredSupervisor):
    def _claim_job(self) -> Attempt | None:
        if not self._is_home_available():
            return None
        return job_state.claim_additional_job(self.worker)


class SharedGpuSupervisor(_MeteredSupervisor):
    """The main supervisor of a GPU that runs up to `job_count` jobs at once."""

    allows_gpu_sharing = True

    def __init__(self, worker: Worker, job_count: int) -> None:
        super().__init__(worker, GpuTimeMeter())
        self.additional_supervisors = [
            _AdditionalSupervisor(worker, self.meter) for _ in range(job_count - 1)
        ]
        for supervisor in self.additional_supervisors:
            supervisor.shutdown_requested = self.shutdown_requested

    def start_threads(self) -> None:
        for supervisor in self.additional_supervisors:
            self._start_thread(supervisor.run_ready_jobs, CLAIM_INTERVAL_SECONDS)
        self._start_thread(self.record_gpu_usage, USAGE_INTERVAL_SECONDS)

    def _start_thread(self, function: Callable[[], None], interval_seconds: float) -> None:
        """Call `function` at intervals while the GPU is shared."""

        def call_until_shutdown() -> None:
            while not self.shutdown_requested.wait(interval_seconds):
                if not self.meter.has_running_attempts():
                    continue
                try:
                    function()
                except Exception:  # the thread must survive any outage
                    logger.exception("A thread of the shared GPU failed, and continues.")
                finally:
                    connection.close()

        threading.Thread(target=call_until_shutdown, daemon=True).start()

    def record_gpu_usage(self) -> None:
        """Store the running attempts' parts so far, in case the worker is killed."""
        for attempt_id, fraction in self.meter.get_gpu_fractions().items():
            with suppress(DatabaseError):
                Attempt.objects.filter(pk=attempt_id, outcome="").update(gpus=fraction)

    def run_attempt(self, attempt: Attempt, has_started: bool = False) -> None:
        if not attempt.shares_gpu:
            self._stop_additional_processes()  # they are idle, but hold GPU memory
        super().run_attempt(attempt, has_started)

    def stop_idle_child_process(self, is_slot_reserved: bool) -> None:
        is_reserved_by_other_slot = is_slot_reserved and not self.busy_lock.locked()
        for supervisor in self.additional_supervisors:
            supervisor.stop_idle_child_process(is_reserved_by_other_slot)
        super().stop_idle_child_process(is_slot_reserved)

    def stop_all_processes(self) -> None:
        super().stop_all_processes()
        self._stop_additional_processes()

    def _stop_additional_processes(self) -> None:
        """Wait for each additional supervisor's attempt to end, and stop its process."""
        for supervisor in self.additional_supervisors:
            with supervisor.busy_lock:
                supervisor.stop_child_process()
