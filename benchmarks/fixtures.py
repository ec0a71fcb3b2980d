"""The models and corpora that benchmarks run on, and helpers that run real stages over them."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from benchmarks.timing import get_synchronized_time
from ml_core import registry
from ml_core.core import hardware
from ml_core.core.fields import Precision
from ml_core.corpora.profile import write_profile
from ml_core.corpora.store import Corpus
from ml_core.importing.importer import import_corpus
from ml_core.importing.source import Source
from ml_core.pipeline.context import Context, StageStopped
from ml_core.pipeline.model_references import ModelRef, ModelResolver
from ml_core.pipeline.plan import Plan, PlanContext
from ml_core.pipeline.runner import get_output_directory, run_plan
from ml_core.pipeline.stage import JobSpec, Stage


class CorpusSource(NamedTuple):
    kind: str
    files: list[str]  # relative to the data directory


OUTPUT_DIRECTORY = Path(__file__).with_name("out")
HUB_MODELS = {
    "xlmr": "FacebookAI/xlm-roberta-base",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "bert": "google-bert/bert-base-uncased",
    "gpt2": "openai-community/gpt2",
    "modernbert": "answerdotai/ModernBERT-base",
    "llama": "HuggingFaceTB/SmolLM2-135M",
    "resnet": "timm/resnet50.tv_in1k",
}
CAPTIONS_FILE = "coco-es/manifest.csv"
TEXT_FILE = "text/en/cc100-sample.txt"
NLI_TRAIN_FILE = "mnli/train-sample-en.tsv"
NLI_DEV_FILE = "xnli/dev-en.tsv"
CHINESE_DEV_FILE = "xnli/dev-zh.tsv"
CHINESE_TEST_FILE = "xnli/test-zh.tsv"
PAIRS_DIRECTORY = "blimp"
CORPUS_SOURCES = {
    "captions": CorpusSource("captions", [CAPTIONS_FILE]),
    "text": CorpusSource("text", [TEXT_FILE]),
    "nli": CorpusSource("classification", [NLI_TRAIN_FILE, NLI_DEV_FILE]),
    "chinese": CorpusSource("classification", [CHINESE_DEV_FILE, CHINESE_TEST_FILE]),
    "pairs": CorpusSource("minimal-pairs", [PAIRS_DIRECTORY]),
}
CPU_WARMUP_STEPS = 2
TEACHER_LAYER_COUNT = 4  # the last layers of XLM-R whose states are a token's features


@dataclass
class Fixtures:
    """The inputs that all benchmarks of a run share.

    Attributes:
        directory: A temporary directory for the imported corpora and for job outputs.
        data_directory: The directory of the files in CORPUS_SOURCES.
        models: A Hub name or a directory for each key of HUB_MODELS.
    """

    directory: Path
    data_directory: Path
    models: dict[str, str]
    device: str
    precision: Precision

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def resolve_model(self, name: str) -> ModelRef:
        return ModelResolver().resolve_model(self.models[name], name).ref

    def open_corpus(self, name: str) -> Corpus:
        """Open the corpus in the subdirectory `name` of `directory`."""
        return Corpus.open(self.directory / name)

    def plan_study(self, type_name: str, corpus_names: dict[str, str], **settings: Any) -> Plan:
        """Plan a study with the default settings plus `settings`, and `corpus_names` by role."""
        study_type = registry.get_study_type(type_name)
        corpora = {role: self.open_corpus(name) for role, name in corpus_names.items()}
        return study_type.plan(study_type.configure("", settings), PlanContext(corpora))

    def create_temporary_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.directory))

    def run_job(self, job: JobSpec) -> Path:
        """Run `job` and its inputs, unless they have already run, and return its output."""
        plan = Plan()
        plan.add(job)
        jobs_directory = self.directory / "jobs"
        run_plan(plan, jobs_directory, self.device)
        return get_output_directory(jobs_directory, job.key)

    def create_context(self, inputs: Mapping[str, JobSpec | Corpus | Path]) -> Context:
        """Return the context of a new attempt, after running the jobs among `inputs`."""
        resolved_inputs = {
            name: self.run_job(source) if isinstance(source, JobSpec) else source
            for name, source in inputs.items()
        }
        return Context(resolved_inputs, self.create_temporary_directory(), device=self.device)


def prepare_fixtures(directory: Path, data_directory: Path | None) -> Fixtures:
    """Import the corpora and fetch the models. Without `data_directory`, both are synthetic."""
    models = HUB_MODELS
    if data_directory is None:
        from benchmarks import synthetic

        data_directory = directory / "data"
        synthetic.write_corpora(data_directory)
        models = synthetic.write_models(directory / "models")
    return create_fixtures(
        directory, data_directory=data_directory, corpus_sources=CORPUS_SOURCES, models=models
    )


def create_fixtures(
    directory: Path,
    *,
    data_directory: Path,
    corpus_sources: dict[str, CorpusSource],
    models: dict[str, str],
) -> Fixtures:
    """Import each of `corpus_sources` into a subdirectory of `directory`, and fetch `models`."""
    for name, corpus_source in corpus_sources.items():
        sources = [Source(path=str(data_directory / file)) for file in corpus_source.files]
        write_profile(import_corpus(corpus_source.kind, sources, directory / name))

    fixtures = Fixtures(
        directory=directory,
        data_directory=data_directory,
        models=models,
        device="cuda" if hardware.list_gpus() else "cpu",
        precision=hardware.get_native_precision(),
    )
    for name in models:
        fixtures.resolve_model(name).fetch_directory()
    return fixtures


def get_only_job(plan: Plan, stage_name: str) -> JobSpec:
    """Return the job of the stage `stage_name`, of which `plan` must have exactly one."""
    (job,) = (job for job in plan.jobs.values() if job.stage.name == stage_name)
    return job


def import_stage_function(stage: Stage) -> None:
    """Import the module of `stage`, so that a later measurement excludes the import."""
    resolve_name(stage.function)


def count_warmup_steps(device: str, timed_step_count: int) -> int:
    """Return the number of untimed steps. A GPU needs many, to prepare kernels for each shape."""
    return CPU_WARMUP_STEPS if device == "cpu" else timed_step_count


def measure_stage_step_seconds(job: JobSpec, context: Context, step_count: int) -> float:
    """Return the mean seconds of `step_count` training steps of `job`, after a warm-up.

    The job is stopped after those steps.
    """
    first_step = count_warmup_steps(context.device, step_count)
    timestamps = []

    def record_timestamp(step: int, total: int, phase: str) -> None:
        if step in (first_step, first_step + step_count):
            timestamps.append(get_synchronized_time())
        if len(timestamps) == 2:
            raise StageStopped

    context.on_progress = record_timestamp
    try:
        job.stage.run(job.settings, context)
    except StageStopped:
        start_time, end_time = timestamps
        return (end_time - start_time) / step_count
    raise ValueError(f"{job.label} must have more than {first_step + step_count} steps.")
