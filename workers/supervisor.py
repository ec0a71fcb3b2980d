"""The job loop of one slot: claim a job, monitor its stage process, and record the outcome."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from django.conf import settings
from django.db import DataError, connection
from django.db import Error as DatabaseError

from ml_core.errors import UserError
from webapp.core import disk, trash
from webapp.identity.verification import HomeMismatchError, verify_home_id
from webapp.jobs import integrity
from webapp.jobs.constants import FailureReason
from webapp.jobs.models import Attempt, State, Worker
from workers import attempt_files, job_state
from workers.executors.base import Executor
from workers.executors.local import LocalExecutor
from workers.failures import DISK_FULL, classify_exception
from workers.protocol import (
    PROGRESS_FILE,
    Failure,
    StageOutcome,
    StageProgress,
    StageResult,
)
from workers.stage_process import StageCrashError
from workers.stage_request import build_stage_request

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_RENEWAL_INTERVAL_SECONDS = settings.LEASE_SECONDS / 4
DATABASE_RETRY_INTERVAL_SECONDS = 1
# How long a stage has to save a checkpoint before its process is killed.
CANCEL_TIMEOUT_SECONDS = 3
STOP_TIMEOUT_SECONDS = 90
# How long an idle stage process is kept before it is killed to free its memory.
IDLE_TIMEOUT_SECONDS = 300

# The result of an attempt that was interrupted or never started. Its job is released.
ABORTED_RESULT = StageResult(outcome=StageOutcome.STOPPED, requires_restart=True)


class Supervisor:
    """Runs the jobs of `worker`, one at a time, with `executor`, or else on this host.

    Attributes:
        stage: If not empty, only jobs of this stage are claimed.
        busy_lock: Held by the thread that is running jobs or stopping the child process.
        shutdown_requested: Once set, the running stage is stopped and no job is claimed.
        allows_gpu_sharing: See `workers.gpu_sharing`.
    """

    allows_gpu_sharing = False

    def __init__(self, worker: Worker, executor: Executor | None = None, stage: str = "") -> None:
        self.worker = worker
        self.stage = stage
        self.busy_lock = threading.Lock()
        self.shutdown_requested = threading.Event()
        self.executor = executor or LocalExecutor()
        self._idle_since = time.monotonic()
        self._home_mismatch_logged = False

    def run_ready_jobs(self, started_attempt: Attempt | None = None) -> None:
        """Claim and run jobs until none is ready or a shutdown is requested.

        Args:
            started_attempt: An attempt that the executor is already running. It is finished first.
        """
        with self.busy_lock:
            try:
                if started_attempt:
                    self.run_attempt(started_attempt, has_started=True)
                while self.executor.accepts_attempts and not self.shutdown_requested.is_set():
                    attempt = self._retry_on_database_error(self._claim_job)
                    if attempt is None:
                        break
                    self.run_attempt(attempt)
                    self._idle_since = time.monotonic()
            except BaseException:
                # No stage may run unsupervised. Its job is requeued when the lease expires.
                self.stop_child_process()
                raise
            finally:
                connection.close()  # an idle slot holds only its reconciler's connection

    def run_attempt(self, attempt: Attempt, has_started: bool = False) -> None:
        """Run the claimed `attempt`, or only monitor it if it `has_started`. Record its outcome."""
        start_time = time.monotonic() - attempt.seconds
        try:
            if has_started or self._start_stage(attempt):
                result = self._monitor_stage(attempt, start_time)
            else:
                result = ABORTED_RESULT
        except StageCrashError as error:
            self.stop_child_process()
            if self.shutdown_requested.is_set() or error.return_code == -signal.SIGTERM:
                result = ABORTED_RESULT
            elif disk.is_disk_full():  # native code aborts, or dies of SIGBUS
                result = StageResult(outcome=StageOutcome.FAILED, failure=DISK_FULL)
            else:
                attempt.seconds = time.monotonic() - start_time
                self._retry_on_database_error(partial(_record_crash, attempt, error.failure))
                return
        except HomeMismatchError:
            result = ABORTED_RESULT
        except (UserError, OSError) as error:
            result = _build_failed_result(error)

        if not self._retry_on_database_error(self._is_home_available):
            result = ABORTED_RESULT  # the stage may have read or written the empty mount point
        attempt.seconds = time.monotonic() - start_time
        if result.requires_restart:
            self.stop_child_process()
        self._retry_on_database_error(lambda: _record_result(attempt, result))

    def stop_child_process(self) -> None:
        self.executor.stop_process()

    def stop_all_processes(self) -> None:
        """Stop the worker's stage processes, after `shutdown_requested` and with `busy_lock`."""
        self.stop_child_process()

    def stop_idle_child_process(self, is_slot_reserved: bool) -> None:
        """Stop the child process after `IDLE_TIMEOUT_SECONDS`, unless it is running a job.

        If `is_slot_reserved`, stop it at once: another slot's multi-GPU job needs the GPU's memory.
        """
        has_timed_out = time.monotonic() - self._idle_since > IDLE_TIMEOUT_SECONDS
        if (is_slot_reserved or has_timed_out) and self.busy_lock.acquire(blocking=False):
            self.stop_child_process()
            self.busy_lock.release()

    def _claim_job(self) -> Attempt | None:
        # If the database's response to an earlier claim was lost, this slot is reserved for an
        # attempt that nobody runs. Free the slot; that job is requeued when its lease expires.
        stale_reservation = Worker.objects.filter(
            pk=self.worker.pk, attempt__worker=self.worker.name
        )
        stale_reservation.update(attempt=None)
        if not self._is_home_available():
            return None
        return job_state.claim_job(self.worker, self.stage, self.allows_gpu_sharing)

    def _is_home_available(self) -> bool:
        """Check the home id, and log once when the check starts or stops failing."""
        try:
            verify_home_id()
        except HomeMismatchError as error:
            if not self._home_mismatch_logged:
                logger.warning("Not claiming jobs. %s", error)
            self._home_mismatch_logged = True
            return False
        if self._home_mismatch_logged:
            logger.warning("The home directory matches the database again. Claiming jobs.")
        self._home_mismatch_logged = False
        return True

    def _start_stage(self, attempt: Attempt) -> bool:
        """Start `attempt`, or return False if one of its inputs must be computed again."""
        request = self._retry_on_database_error(lambda: build_stage_request(attempt, self.worker))
        if request is None:
            return False
        attempt.path.mkdir(parents=True)
        self.executor.start_attempt(request, attempt.path)
        return True

    def _monitor_stage(self, attempt: Attempt, start_time: float) -> StageResult:
        """Renew the lease and forward stop requests until the stage returns a result.

        Returns `ABORTED_RESULT` if the lease is lost, or if the stage does not stop in time.

        Raises:
            StageCrashError: If the stage process exits or stalls.
        """
        stop_deadline = math.inf
        interval_seconds = min(self.executor.renewal_interval_seconds, MAX_RENEWAL_INTERVAL_SECONDS)
        while True:
            result = self.executor.wait_for_result(interval_seconds)
            if result is not None:
                return result
            try:
                requested_state = _renew_lease(
                    attempt,
                    elapsed_seconds=time.monotonic() - start_time,
                    stalled_seconds=self.executor.stalled_seconds,
                    is_shutting_down=self.shutdown_requested.is_set(),
                )
            except job_state.LeaseLostError:
                return ABORTED_RESULT

            now = time.monotonic()
            if now > stop_deadline:
                return ABORTED_RESULT
            if requested_state is not None or self.shutdown_requested.is_set():
                self.executor.request_stop()
                is_cancelled = requested_state == State.CANCELLED
                timeout_seconds = CANCEL_TIMEOUT_SECONDS if is_cancelled else STOP_TIMEOUT_SECONDS
                stop_deadline = min(stop_deadline, now + timeout_seconds)

    def _retry_on_database_error(self, operation: Callable[[], T]) -> T:
        """Call `operation` until it succeeds or a shutdown is requested.

        A restart of the database must not lose a job that has been running for days.
        """
        while True:
            try:
                return operation()
            except DataError:
                raise  # a retry would fail too; the job is requeued when its lease expires
            except DatabaseError as error:
                logger.warning("Waiting for the database: %s", error)
                connection.close()
                if self.shutdown_requested.wait(DATABASE_RETRY_INTERVAL_SECONDS):
                    raise


def _renew_lease(
    attempt: Attempt,
    *,
    elapsed_seconds: float,
    stalled_seconds: float | None,
    is_shutting_down: bool,
) -> State | None:
    """Call `job_state.renew_lease` with the latest progress. A database outage is ignored."""
    progress = None
    # On a network file system, a file that another host has replaced can fail to open.
    with suppress(OSError):
        progress = StageProgress.read(attempt.path / PROGRESS_FILE)
    try:
        if is_shutting_down:
            job_state.announce_shutdown(attempt)
        return job_state.renew_lease(
            attempt, elapsed_seconds, progress=progress, stalled_seconds=stalled_seconds
        )
    except DatabaseError:
        connection.close()  # the next query reconnects
        return None


def _build_failed_result(error: Exception) -> StageResult:
    failure = classify_exception(error)
    return StageResult(outcome=StageOutcome.FAILED, failure=failure, requires_restart=True)


@disk.retry_with_reserve
def _record_crash(attempt: Attempt, failure: Failure) -> None:
    job_state.record_crash(attempt, failure)


@disk.retry_with_reserve
def _record_result(attempt: Attempt, result: StageResult) -> None:
    match result.outcome:
        case StageOutcome.DONE:
            try:
                job_state.commit_attempt(attempt, result.scores)
            except OSError as error:  # registering an imported corpus writes files
                _record_failure(attempt, _build_failed_result(error))
        case StageOutcome.STOPPED:
            job_state.release_job(attempt)
        case StageOutcome.FAILED:
            _record_failure(attempt, result)


def _record_failure(attempt: Attempt, result: StageResult) -> None:
    assert result.failure
    for input_name, damage in result.damaged_inputs.items():
        integrity.record_damage(attempt.inputs[input_name], damage)
    if result.failure.reason == FailureReason.DISK_FULL:
        attempt_files.delete_partial_files(attempt)
        if trash.empty_trash():
            logger.warning("The disk was full. Emptied the trash, and requeued %s.", attempt.job)
            job_state.release_job(attempt)
            return
    job_state.record_failure(attempt, result.failure)
