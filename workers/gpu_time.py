"""Dividing a GPU's time between the attempts that run on it together."""

import threading
import time
from dataclasses import dataclass


@dataclass
class _Usage:
    elapsed_seconds: float = 0
    gpu_seconds: float = 0

    @property
    def gpu_fraction(self) -> float:
        return self.gpu_seconds / self.elapsed_seconds if self.elapsed_seconds else 1


class GpuTimeMeter:
    """Charges each moment in equal parts to the attempts that are running. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._usage_by_attempt_id: dict[int, _Usage] = {}
        self._last_time = time.monotonic()

    def start_attempt(self, attempt_id: int) -> None:
        with self._lock:
            self._charge_elapsed_time()
            self._usage_by_attempt_id[attempt_id] = _Usage()

    def finish_attempt(self, attempt_id: int) -> float:
        """Return the attempt's GPU time, divided by its duration."""
        with self._lock:
            self._charge_elapsed_time()
            return self._usage_by_attempt_id.pop(attempt_id).gpu_fraction

    def get_gpu_fractions(self) -> dict[int, float]:
        """Return what `finish_attempt` would, by the id of each running attempt."""
        with self._lock:
            self._charge_elapsed_time()
            return {
                attempt_id: usage.gpu_fraction
                for attempt_id, usage in self._usage_by_attempt_id.items()
            }

    def has_running_attempts(self) -> bool:
        return bool(self._usage_by_attempt_id)

    def _charge_elapsed_time(self) -> None:
        now = time.monotonic()
        seconds = now - self._last_time
        self._last_time = now
        for usage in self._usage_by_attempt_id.values():
            usage.elapsed_seconds += seconds
            usage.gpu_seconds += seconds / len(self._usage_by_attempt_id)
