"""Times a study and its stages on a GPU, and writes the results to benchmarks/out/gpu.json."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.__main__ import describe_environment
from benchmarks.fixtures import OUTPUT_DIRECTORY
from benchmarks.gpu.inputs import SIZES, prepare_inputs
from benchmarks.gpu.rows import ROWS, run_isolated_row
from benchmarks.timing import run_in_subprocess
from ml_core.core import hardware
from workers.environment import DEFAULT_ENVIRONMENT

DEFAULT_TIME_LIMIT_SECONDS = 510
RESULTS_PATH = OUTPUT_DIRECTORY / "gpu.json"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(ROWS)}")
    parser.add_argument("--size", choices=SIZES, default="full", help="tiny also runs on a CPU")
    parser.add_argument(
        "--time-limit",
        type=float,
        default=DEFAULT_TIME_LIMIT_SECONDS,
        help="the seconds after which the remaining rows are left out",
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in ROWS:
            parser.error(f"there is no row {name}")
    if arguments.size == "full" and not hardware.list_gpus():
        parser.error("no GPU is visible; use --size tiny on a CPU")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    start_time = time.monotonic()
    size = SIZES[arguments.size]
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    os.environ.update(DEFAULT_ENVIRONMENT, HF_HUB_OFFLINE="1")
    if gpus := hardware.list_gpus():
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[0].id
    # These would make the benchmark's studies run on a deployment's database and workers.
    os.environ.pop("DATABASE_URL", None)
    os.environ.pop("REDIS_URL", None)

    entries = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        fixtures = run_in_subprocess(prepare_inputs, Path(temporary_directory), size)
        print(describe_environment(fixtures, has_real_data=False))
        print(f"[inputs: done, {time.monotonic() - start_time:.0f} s]", flush=True)
        for name in arguments.names or ROWS:
            entry = run_isolated_row(
                name, fixtures=fixtures, size=size, deadline=start_time + arguments.time_limit
            )
            print(f"[{name}: {entry['status']}, {entry['seconds']} s]", flush=True)
            entries.append(entry)
            RESULTS_PATH.write_text(json.dumps(entries, indent=1))

    omitted_names = [entry["name"] for entry in entries if entry["status"] == "out of time"]
    if omitted_names:
        print(f'To time the rest: make bench-gpu ONLY="{" ".join(omitted_names)}"')
    if any(entry["status"] == "failed" for entry in entries):
        sys.exit(1)


if __name__ == "__main__":
    main()
