"""The rows of the GPU benchmark. Each runs in its own process, so a failure loses no other."""

import json
import multiprocessing
import os
import signal
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import psutil

from benchmarks.fixtures import Fixtures
from benchmarks.gpu.inputs import BenchmarkSize
from ml_core.core.gpu_options import GPU_OPTIONS_VARIABLE, GpuOption


class Row(NamedTuple):
    """`function` takes the row's name, the Fixtures and the size, and returns a BenchmarkResult."""

    function: str
    timeout_seconds: float
    options: tuple[GpuOption, ...] = ()


ROWS = {
    "study": Row("studies:time_study", 270),
    "k-means": Row("stages:time_k_means", 70),
    "images": Row("stages:time_image_features", 60),
    "images-jpeg-decoding": Row("stages:time_image_features", 60, (GpuOption.JPEG_DECODING,)),
    "grid": Row("studies:time_grid", 80),
    "grid-concurrent": Row("studies:time_grid", 140, (GpuOption.CONCURRENT_FINE_TUNING,)),
    "pretraining": Row("stages:time_pretraining", 150),
    "grid-compiled-stock": Row("stages:time_compiled_stock", 150),
    "study-all-options": Row("studies:time_study", 270, tuple(GpuOption)),
}
INTERRUPT_TIMEOUT_SECONDS = 3  # in which an interrupted row prints what it has measured


def run_row(name: str, fixtures: Fixtures, size: BenchmarkSize, result_path: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    os.environ[GPU_OPTIONS_VARIABLE] = " ".join(ROWS[name].options)
    result = resolve_name(f"benchmarks.gpu.{ROWS[name].function}")(name, fixtures, size)
    print(result, flush=True)
    result_path.write_text(json.dumps(asdict(result)))


def run_isolated_row(
    name: str, *, fixtures: Fixtures, size: BenchmarkSize, deadline: float
) -> dict[str, Any]:
    """Return the row's entry in the results file. Its status is done, failed or out of time."""
    start_time = time.monotonic()
    if start_time >= deadline:
        return {"name": name, "status": "out of time", "seconds": 0}
    result_path = fixtures.create_temporary_directory() / "result.json"
    process = multiprocessing.get_context("spawn").Process(
        target=run_row, args=(name, fixtures, size, result_path)
    )
    process.start()
    try:
        process.join(min(ROWS[name].timeout_seconds, deadline - start_time))
        is_out_of_time = time.monotonic() >= deadline
    finally:
        if process.is_alive():
            _stop_process_tree(psutil.Process(process.pid), process)
    entry = {"name": name, "seconds": round(time.monotonic() - start_time)}
    if result_path.exists():
        return entry | {"status": "done"} | json.loads(result_path.read_text())
    return entry | {"status": "out of time" if is_out_of_time else "failed"}


def _stop_process_tree(root: psutil.Process, process: multiprocessing.process.BaseProcess) -> None:
    """Interrupt the row, and then kill its processes, so that they free the GPU."""
    members = [root, *root.children(recursive=True)]
    root.send_signal(signal.SIGINT)
    process.join(INTERRUPT_TIMEOUT_SECONDS)
    for member in members:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.join()
