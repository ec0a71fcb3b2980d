"""Running workers as child processes, and restarting those that exit."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any, Self

from ml_core.core.gpu_options import read_gpu_options
from ml_core.core.hardware import GpuError, list_gpus
from ml_core.errors import UserError
from workers.environment import build_child_environment

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.5
RESTART_DELAY_SECONDS = 2
EXIT_WINDOW_SECONDS = 60
MAX_EXITS_PER_WINDOW = 10
UNUSABLE_GPU_EXIT_STATUS = os.EX_CONFIG


def build_worker_commands(queues: Iterable[str]) -> list[list[str]]:
    """Return the `vokenlab` arguments of each worker process that `queues` need.

    The gpu queue gets one worker per GPU, or one on the CPUs if there is no GPU. Every other
    queue gets one worker.
    """
    read_gpu_options()  # rejects an unknown option here, and not in each restart of a worker
    commands: list[list[str]] = []
    for queue in queues:
        command = ["worker", "--queue", queue]
        if queue == "gpu" and list_gpus():
            commands.extend([*command, "--gpu", gpu.id] for gpu in list_gpus())
        else:
            commands.append(command)
    return commands


class WorkerPool:
    """A context manager that runs one process for each of `commands`.

    On exit it sends SIGTERM to each process, and waits while running stages save a checkpoint.
    """

    def __init__(self, commands: list[list[str]]) -> None:
        self._commands = commands
        self._processes: list[subprocess.Popen[bytes]] = []
        self._exit_times: list[float] = []
        self._unusable_gpu_indices: set[int] = set()  # indices into `commands`

    def __enter__(self) -> Self:
        # Both signals raise KeyboardInterrupt, so that `__exit__` runs.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._processes = [_start_process(command) for command in self._commands]
        return self

    def __exit__(self, *_: Any) -> None:
        for process in self._processes:
            process.terminate()
        try:
            for process in self._processes:
                process.wait()
        finally:  # a second Ctrl-C interrupts the wait
            for process in self._processes:
                process.kill()
                process.communicate()

    def monitor_processes(self) -> None:
        """Restart exited processes until KeyboardInterrupt is raised."""
        while True:
            self.restart_exited_processes()
            time.sleep(POLL_INTERVAL_SECONDS)

    def has_exited_process(self) -> bool:
        return any(process.poll() is not None for process in self._processes)

    def restart_exited_processes(self) -> None:
        for index, command in enumerate(self._commands):
            return_code = self._processes[index].poll()
            if return_code is None or index in self._unusable_gpu_indices:
                continue
            if return_code == UNUSABLE_GPU_EXIT_STATUS:
                self._record_unusable_gpu(index)
                continue
            self._record_exit()
            logger.warning(
                "`%s` exited with status %s. Restarting it.", " ".join(command), return_code
            )
            time.sleep(RESTART_DELAY_SECONDS)
            self._processes[index] = _start_process(command)

    def _record_unusable_gpu(self, index: int) -> None:
        """Stop restarting the worker `index`, and raise `GpuError` if no GPU worker remains."""
        self._unusable_gpu_indices.add(index)
        gpu_worker_count = sum("--gpu" in command for command in self._commands)
        if len(self._unusable_gpu_indices) >= gpu_worker_count:
            raise GpuError("No GPU is usable. The cause is printed above.")
        logger.error(
            "`%s` cannot use its GPU, and is not restarted. The other workers continue.",
            " ".join(self._commands[index]),
        )

    def _record_exit(self) -> None:
        """Count an exit, and raise `UserError` if the workers are in a crash loop."""
        now = time.monotonic()
        self._exit_times = [
            exit_time for exit_time in self._exit_times if now - exit_time < EXIT_WINDOW_SECONDS
        ]
        self._exit_times.append(now)
        if len(self._exit_times) > MAX_EXITS_PER_WINDOW:
            raise UserError(
                f"Worker processes exited more than {MAX_EXITS_PER_WINDOW} times in "
                f"{EXIT_WINDOW_SECONDS} seconds. The cause is printed above."
            )


def _start_process(command: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-m", "manage", *command, "--exit-with-parent"],
        stdin=subprocess.PIPE,  # see workers.parent_watchdog
        env=build_child_environment(),
        start_new_session=True,  # the terminal's Ctrl-C reaches only the pool's own process
    )
