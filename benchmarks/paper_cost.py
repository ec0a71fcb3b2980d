"""The plan of the `paper` preset at the paper's sizes, and its estimated cost on H100s.

`python -m benchmarks.paper_cost` prints the table of docs/performance.md. No job runs.
"""

from collections import Counter
from typing import Any, NamedTuple

from ml_core import registry
from ml_core.core.ranges import divide_rounding_up
from ml_core.corpora.store import Corpus
from ml_core.finetuning.settings import FineTuningSettings
from ml_core.finetuning.stages import FINE_TUNING, SELECTED_FINE_TUNING
from ml_core.pipeline.plan import Plan
from ml_core.pipeline.stage import JobSpec
from ml_core.vision.stages import IMAGE_FEATURES
from ml_core.vokenization import stages
from tests.support.paper_plan import create_paper_context

IMAGE_COUNT = 11_000_000
CAPTION_COUNT = 16_400_000
TOKENS_PER_CAPTION = 15
LINES_PER_LANGUAGE = 42_500_000  # only the total over the three languages affects the cost
TEXT_TOKEN_COUNT = 3_900_000_000
TRAIN_ROW_COUNTS = {  # of the English train splits
    "xnli": 392_702,
    "ner": 20_000,
    "tydiqa": 3_696,
    "mnli": 392_702,
    "qqp": 363_846,
    "qnli": 104_743,
    "sst-2": 67_349,
    "cola": 8_551,
    "sts-b": 5_749,
    "mrpc": 3_668,
    "rte": 2_490,
}
MAX_SMALL_BATCH_SIZE = 8
GRID_TASKS = ("xnli", "ner", "tydiqa")


class CostRow(NamedTuple):
    """A kind of work, with the rate in `unit` per second that an H100 has reached on it."""

    title: str
    unit: str
    rate: float


IMAGES = CostRow("Image features", "images", 600)
VOKENIZER = CostRow("The Vokenizer, recomputing token features", "tokens", 200_000)
VOKENIZING = CostRow("Vokenizing", "tokens", 200_000)
PRETRAINING = CostRow("Pretraining", "tokens", 359_000)
SMALL_BATCHES = CostRow("Fine-tuning, batches of 2 to 8", "steps", 1 / 0.0077)
LARGE_BATCHES = CostRow("Fine-tuning, batches of 32", "steps", 1 / 0.015)


def build_full_size_plan(**overrides: Any) -> Plan:
    row_counts = {"captions": CAPTION_COUNT, "text": LINES_PER_LANGUAGE} | TRAIN_ROW_COUNTS
    study_type = registry.get_study_type("vokenization")
    settings = study_type.configure("paper", overrides)
    return study_type.plan(settings, create_paper_context(row_counts, IMAGE_COUNT))


def count_runs_per_arm(grid_search: str, replicate_count: int) -> float:
    """Return the fine-tuning runs of GRID_TASKS for each arm. With "once", a task has one seed."""
    task: dict[str, Any] = {"grid_search": grid_search}
    if grid_search == "once":
        task["seeds"] = [0]
    plan = build_full_size_plan(
        arms=["llm", "vlm"],
        seeds=list(range(replicate_count)),
        monolingual=[],
        tasks=dict.fromkeys(GRID_TASKS, task),
    )
    runs = [
        job
        for job in plan.jobs.values()
        if job.stage in (FINE_TUNING, SELECTED_FINE_TUNING) and job.label.startswith(GRID_TASKS)
    ]
    return len(runs) / 2


def _measure_fine_tuning(job: JobSpec) -> tuple[CostRow, float]:
    assert isinstance(job.settings, FineTuningSettings)
    config = job.settings.recipe
    corpus = job.inputs["train"]
    assert isinstance(corpus, Corpus)
    row_count = round(corpus.rows * (1 - config.selection_share))
    step_count = config.epochs * divide_rounding_up(row_count, config.batch_size)
    return SMALL_BATCHES if config.batch_size <= MAX_SMALL_BATCH_SIZE else LARGE_BATCHES, step_count


def _measure_job(job: JobSpec) -> tuple[CostRow, float] | None:
    """Return the kind and the amount of the work of `job`, or None if it is not estimated."""
    if job.stage == IMAGE_FEATURES:
        return IMAGES, job.work
    if job.stage == stages.VOKENIZER:
        return VOKENIZER, job.work * TOKENS_PER_CAPTION
    if job.stage == stages.VOKENS:
        return VOKENIZING, job.work * TEXT_TOKEN_COUNT / (3 * LINES_PER_LANGUAGE)
    if isinstance(job.settings, stages.PretrainingJobSettings):
        return PRETRAINING, job.settings.pretraining.count_tokens()
    if job.stage == FINE_TUNING:
        return _measure_fine_tuning(job)
    return None


def main() -> None:
    plan = build_full_size_plan()
    job_counts: Counter[CostRow] = Counter()
    amounts: dict[CostRow, float] = {}
    for row, amount in filter(None, map(_measure_job, plan.jobs.values())):
        job_counts[row] += 1
        amounts[row] = amounts.get(row, 0) + amount
    hours = {row: amount / row.rate / 3600 for row, amount in amounts.items()}
    for row, amount in amounts.items():
        print(
            f"{row.title}: {job_counts[row]:,} jobs, {amount:,.0f} {row.unit}, {hours[row]:.1f} h"
        )
    print(f"{sum(hours.values()):.0f} GPU hours. The plan has {len(plan.jobs):,} jobs:")
    for name, job_count in Counter(job.stage.name for job in plan.jobs.values()).most_common():
        print(f"  {name}: {job_count:,}")


if __name__ == "__main__":
    main()
