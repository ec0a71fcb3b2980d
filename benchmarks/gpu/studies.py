"""The rows that run through `vokenlab up`: a paper-shaped study, and a fine-tuning grid."""

import csv
from pathlib import Path

import numpy as np

from benchmarks import homes
from benchmarks.fixtures import Fixtures
from benchmarks.gpu.inputs import FINE_TUNING_BATCH_SIZE, BenchmarkSize
from benchmarks.gpu.monitoring import Interval, measure_union_seconds, profile_study
from benchmarks.timing import BenchmarkResult
from ml_core.core.gpu_options import GpuOption, read_gpu_options
from ml_core.finetuning.stages import FINE_TUNING
from ml_core.pipeline.context import DIAGNOSTICS_FILE
from ml_core.pipeline.curve_names import ELAPSED_SECONDS

TARGET_UTILIZATION_PERCENT = 85
TARGET_STEP_MILLISECONDS = 2.5
CONCURRENT_RUN_COUNT = 6
WARMUP_FRACTION = 0.25  # of a run's steps, in which it captures its CUDA graphs


def time_study(name: str, fixtures: Fixtures, size: BenchmarkSize) -> BenchmarkResult:
    """Run llm and vlm from images to XNLI scores, and compare the GPU's utilization with 85%."""
    task = {
        "learning_rates": size.study_grid,
        "batch_sizes": FINE_TUNING_BATCH_SIZE,
        "epochs": 1,
        "seeds": [0],
        "train_rows": size.study_training_rows,
        "languages": ["en"],
    }
    home = fixtures.create_temporary_directory()
    study = homes.launch_study(
        fixtures,
        home=home,
        name=name,
        type_name="vokenization",
        corpus_names={"captions": "captions", "text": "multilingual-text", "xnli": "nli"},
        settings={
            "arms": ["llm", "vlm"],
            "seeds": [0],
            "umap": False,
            "precision": fixtures.precision,
            "encoders": {"text": fixtures.models["xlmr"], "image": fixtures.models["resnet"]},
            "vokenizer": {"loss": "hinge", **size.vokenizer},
            "datastore": {"vokens": size.voken_count},
            "model": size.architecture,
            "pretraining": size.pretraining,
            "tasks": {"xnli": task},
        },
    )
    profile = profile_study(study, home)
    utilization = profile.compute_utilization([profile.span])
    summary = f"{study.jobs.count()} jobs in {profile.span.stop - profile.span.start:.0f} s"
    usage = "not sampled" if utilization is None else f"{utilization:.0f}% busy"
    return BenchmarkResult(
        name=name,
        ratio=(utilization or 0) / TARGET_UTILIZATION_PERCENT,
        target=1,
        detail=f"{summary}; GPU {usage}, against {TARGET_UTILIZATION_PERCENT}%",
    )


def time_grid(name: str, fixtures: Fixtures, size: BenchmarkSize) -> BenchmarkResult:
    """Divide the time in which any run was training by all runs' steps, after their warm-up."""
    is_concurrent = GpuOption.CONCURRENT_FINE_TUNING in read_gpu_options()
    run_count = CONCURRENT_RUN_COUNT if is_concurrent else 1
    task = {"batch_sizes": FINE_TUNING_BATCH_SIZE, "epochs": 1, "seeds": list(range(run_count))}
    home = fixtures.create_temporary_directory()
    study = homes.launch_fine_tuning_study(fixtures, home=home, name=name, task=task)
    profile = profile_study(study, home)

    intervals = []
    step_count = 0
    for job in study.jobs.filter(stage=FINE_TUNING.name):
        assert job.attempt
        interval, timed_step_count = _read_timed_steps(job.attempt.path / DIAGNOSTICS_FILE)
        intervals.append(interval)
        step_count += timed_step_count
    seconds = measure_union_seconds(intervals)
    mean_concurrency = sum(stop - start for start, stop in intervals) / seconds
    step_milliseconds = 1000 * seconds / step_count
    utilization = profile.compute_utilization(intervals)
    usage = "" if utilization is None else f", GPU {utilization:.0f}% busy"
    return BenchmarkResult(
        name=name,
        ratio=TARGET_STEP_MILLISECONDS / step_milliseconds,
        target=1,
        detail=f"{step_milliseconds:.2f} ms per run and step, against {TARGET_STEP_MILLISECONDS}; "
        f"{mean_concurrency:.1f} runs at a time{usage}",
    )


def _read_timed_steps(diagnostics_path: Path) -> tuple[Interval, int]:
    """Return the interval and the number of a run's steps after WARMUP_FRACTION of them."""
    with diagnostics_path.open() as file:
        rows = [row for row in csv.reader(file) if row[1] == ELAPSED_SECONDS]
    steps = [int(step) for step, _, _ in rows]
    elapsed_seconds = [float(value) for _, _, value in rows]
    first_step = int(steps[-1] * WARMUP_FRACTION)
    seconds = elapsed_seconds[-1] - float(np.interp(first_step, steps, elapsed_seconds))
    stop_time = diagnostics_path.stat().st_mtime  # the file is last written after the last step
    return Interval(stop_time - seconds, stop_time), steps[-1] - first_step
