"""Runs the benchmarks, prints each ratio, and writes them to benchmarks/out/latest.json."""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.fixtures import OUTPUT_DIRECTORY, Fixtures, prepare_fixtures
from benchmarks.timing import BenchmarkResult, run_in_subprocess
from ml_core.core import hardware

# Each function takes the Fixtures and yields BenchmarkResults.
BENCHMARKS = {
    "pretrain": "benchmarks.pretraining:run_benchmark",
    "modernbert": "benchmarks.pretraining:run_modernbert_benchmark",
    "llama": "benchmarks.pretraining:run_llama_benchmark",
    "finetune": "benchmarks.finetuning:run_fine_tuning_benchmark",
    "vokenizer": "benchmarks.vokenizer:run_benchmark",
    "vokenize": "benchmarks.vokenizing:run_benchmark",
    "lstm": "benchmarks.lstm:run_benchmark",
    "glyph": "benchmarks.finetuning:run_glyph_benchmark",
    "zero-shot": "benchmarks.zero_shot:run_benchmark",
    "pages": "benchmarks.pages:run_benchmark",
    "results": "benchmarks.results_api:run_benchmark",
    "handoff": "benchmarks.handoff:run_benchmark",
    "explorer": "benchmarks.explorer:run_benchmark",
    "import": "benchmarks.importing:run_benchmark",
    "growth": "benchmarks.growth:run_benchmark",
}
# These need no shared models or corpora, and take no argument.
SIMULATIONS = {
    "calibration": "benchmarks.calibration:run_benchmark",
    "large-site": "benchmarks.large_site:run_benchmark",
    "scale": "benchmarks.scale:run_benchmark",
}
ALL_NAMES = [*BENCHMARKS, *SIMULATIONS]
RESULTS_PATH = OUTPUT_DIRECTORY / "latest.json"
DEFAULT_DATA_DIRECTORY = OUTPUT_DIRECTORY.parents[2] / "shared" / "data"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(ALL_NAMES)}")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("VOKENLAB_TEST_DATA", DEFAULT_DATA_DIRECTORY),
        help="the directory of the public data sets; if it is missing, synthetic data is used",
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in ALL_NAMES:
            parser.error(f"there is no benchmark {name}")
    return arguments


def describe_environment(fixtures: Fixtures, has_real_data: bool) -> str:
    gpus = hardware.list_gpus()
    device_name = gpus[0].name if gpus else hardware.get_cpu_name()
    inputs = "real data and weights" if has_real_data else "generated data and random weights"
    return f"{device_name}, {hardware.count_cpu_cores()} cores, {fixtures.precision}, {inputs}"


def run_benchmarks(names: list[str], data_directory: Path) -> Iterator[BenchmarkResult]:
    """Run the timed benchmarks among `names` on shared fixtures, and then the simulations."""
    timed_names = [name for name in names if name in BENCHMARKS]
    if timed_names:
        has_real_data = data_directory.is_dir()
        with tempfile.TemporaryDirectory() as temporary_directory:
            fixtures = run_in_subprocess(
                prepare_fixtures,
                Path(temporary_directory),
                data_directory if has_real_data else None,
            )
            print(describe_environment(fixtures, has_real_data))
            for name in timed_names:
                yield from resolve_name(BENCHMARKS[name])(fixtures)
    for name in names:
        if name in SIMULATIONS:
            yield from resolve_name(SIMULATIONS[name])()


def main() -> None:
    arguments = parse_arguments()
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    os.environ["USE_HUB_KERNELS"] = "NO"  # otherwise Transformers downloads kernels
    results = []
    for result in run_benchmarks(arguments.names or ALL_NAMES, arguments.data):
        print(result, flush=True)
        results.append(asdict(result))
        RESULTS_PATH.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
