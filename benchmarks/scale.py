"""A study with tiny models at the paper's numbers of shards and jobs, under `ulimit -n 1024`.

It needs no data, network or GPU. `scale_study` defines the study, and `scale_kills` interrupts it.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import paper_cost
from benchmarks.growth import TARGET_EFFICIENCY
from benchmarks.scale_kills import measure_resumptions
from benchmarks.scale_study import (
    OPEN_FILE_LIMIT,
    PAPER_SIZE,
    StudyProfile,
    import_tiny_corpus,
    profile_plan,
    run_scaled_study,
)
from benchmarks.timing import BenchmarkResult, run_in_subprocess
from ml_core import registry
from ml_core.pipeline.plan import Plan, PlanContext
from ml_core.pipeline.runner import run_plan
from ml_core.vokenization import stages
from tests.support.tiny_models import TinyModels

REPLICATE_COUNT = 5
MAX_RUNS_PER_ARM = 100
LABELED_ARMS = ["vlm", "mismatched-images", "caption-teacher", "text-teacher"]
TASK_STAGES = ("fine-tuning", "clean-task")  # their work grows with the grid, not with the rows
MIN_REPORTED_SECONDS = 2  # a shorter stage's growth is noise


def count_fine_tuning_runs() -> BenchmarkResult:
    run_count = paper_cost.count_runs_per_arm("once", REPLICATE_COUNT)
    full_count = paper_cost.count_runs_per_arm("full", REPLICATE_COUNT)
    return BenchmarkResult(
        name="scale, fine-tuning runs",
        ratio=MAX_RUNS_PER_ARM / run_count,
        target=1,
        detail=f"{run_count:,.0f} an arm by selecting once, against {full_count:,.0f}",
    )


def count_teacher_passes(models: TinyModels, jobs_directory: Path) -> BenchmarkResult:
    """Build `models`, and label their text with every labeler and replicate, without a cache."""
    models.build()
    study_type = registry.get_study_type("vokenization")
    overrides = models.get_vokenization_study()["settings"]
    overrides["encoders"]["cache_gb"] = 0
    overrides |= {"arms": LABELED_ARMS, "seeds": list(range(REPLICATE_COUNT)), "tasks": {}}
    corpora = {name: import_tiny_corpus(models, name) for name in ("captions", "text")}
    study_plan = study_type.plan(study_type.configure("", overrides), PlanContext(corpora))
    labeling_jobs = [job for job in study_plan.jobs.values() if job.stage.peer_group]
    required_plan = Plan()
    for job in labeling_jobs:
        required_plan.add(job)
    plan = Plan({key: job for key, job in study_plan.jobs.items() if key in required_plan.jobs})

    profile = profile_plan(plan, jobs_directory)

    scores = run_plan(plan, jobs_directory)
    token_keys = {job.inputs["tokens"].key for job in labeling_jobs}
    token_count = sum(float(scores[key]["tokens"]) for key in token_keys)
    stage_names = {job.stage.name for job in labeling_jobs}
    pass_count = sum(profile.encoded_tokens[name] for name in stage_names) / token_count
    return BenchmarkResult(
        name="scale, teacher passes",
        ratio=1 / pass_count,
        target=1,
        detail=f"{pass_count:g} over the text for {len(labeling_jobs) // len(token_keys)} labelers",
    )


def _sum_seconds(profile: StudyProfile, is_task: bool) -> float:
    return sum(time for name, time in profile.seconds.items() if (name in TASK_STAGES) == is_task)


def compare_profiles(small: StudyProfile, large: StudyProfile) -> Iterator[BenchmarkResult]:
    """Yield the encoder calls of `large`, and its growth over `small` relative to the work's."""
    name = stages.VOKENIZER.name
    call_count = large.training_encoder_calls[name] / large.training_steps[name]
    yield BenchmarkResult(
        name="scale, encoder calls",
        ratio=1 / call_count,
        target=1,
        detail=f"{call_count:g} in a Vokenizer step",
    )

    growth_by_stage = {
        name or "runner": seconds / small.seconds[name]
        for name, seconds in large.seconds.items()
        if name not in TASK_STAGES and seconds >= MIN_REPORTED_SECONDS
    }
    fastest_growing = max(growth_by_stage, key=growth_by_stage.__getitem__)
    small_seconds = _sum_seconds(small, is_task=False)
    large_seconds = _sum_seconds(large, is_task=False)
    yield BenchmarkResult(
        name="scale, time by rows",
        ratio=PAPER_SIZE * small_seconds / large_seconds,
        target=TARGET_EFFICIENCY,
        detail=f"{small_seconds:.0f} CPU s, and {large_seconds:.0f} for {PAPER_SIZE} times the "
        f"rows in {large.job_counts[stages.VOKENS.name]} text shards, with {OPEN_FILE_LIMIT} open "
        f"files; {fastest_growing} grew most, {growth_by_stage[fastest_growing]:.1f} times",
    )

    small_runs = small.job_counts["fine-tuning"]
    large_runs = large.job_counts["fine-tuning"]
    small_seconds = _sum_seconds(small, is_task=True)
    large_seconds = _sum_seconds(large, is_task=True)
    yield BenchmarkResult(
        name="scale, time by runs",
        ratio=(small_seconds / small_runs) / (large_seconds / large_runs),
        target=TARGET_EFFICIENCY,
        detail=f"{small_runs:,} runs: {small_seconds:.0f} CPU s; "
        f"{large_runs:,}: {large_seconds:.0f}",
    )
    yield BenchmarkResult(
        name="scale, memory",
        ratio=PAPER_SIZE * small.added_memory_gb / large.added_memory_gb,
        target=1,
        detail="; ".join(
            f"{profile.job_counts.total():,} jobs: {profile.added_memory_gb:.2f} GB beyond imports"
            for profile in (small, large)
        ),
    )


def run_benchmark() -> Iterator[BenchmarkResult]:
    yield count_fine_tuning_runs()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        models = TinyModels(directory / "models")
        yield run_in_subprocess(count_teacher_passes, models, directory / "labels")
        small = run_in_subprocess(run_scaled_study, models, directory / "small", size=1)
        yield from run_in_subprocess(measure_resumptions, models, directory / "small")
        large = run_in_subprocess(run_scaled_study, models, directory / "large", size=PAPER_SIZE)
        yield from compare_profiles(small, large)
