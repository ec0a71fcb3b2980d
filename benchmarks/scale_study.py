"""The `paper` preset with tiny models, on generated corpora that are cut into small shards.

At size 1 it has the rows of examples/vokenization-small.yaml. At PAPER_SIZE it has ten times as
many, and the paper's numbers of shards, languages and fine-tuning runs.
"""

import random
import resource
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest import mock

from PIL import Image

from benchmarks.fixtures import import_stage_function
from ml_core import registry
from ml_core.core.ranges import divide_rounding_up
from ml_core.corpora.store import Corpus
from ml_core.finetuning.presets import GLUE_METRICS
from ml_core.importing.importer import import_corpus
from ml_core.pipeline.context import Context
from ml_core.pipeline.plan import Plan, PlanContext
from ml_core.pipeline.runner import run_plan
from ml_core.pipeline.scores import Scores
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import Stage
from ml_core.sample.generator import CORPUS_DIRECTORIES, SampleGenerator
from ml_core.vision import stages as vision_stages
from ml_core.vokenization.planning import captions as caption_planning
from ml_core.vokenization.planning import text_shards
from tests.support.synthetic_images import create_shape_concepts
from tests.support.tiny_models import TinyModels

PAPER_SIZE = 10
OPEN_FILE_LIMIT = 1024
LANGUAGES = ["en", "sw", "zh"]

# At size 1.
LINES_PER_LANGUAGE = 10_000
IMAGE_COUNT = 2100
PRETRAINING_STEPS = 10
CAPTIONS_PER_IMAGE = 10

# These give 510, 66 and 44 shards at PAPER_SIZE.
LINES_PER_SHARD = divide_rounding_up(PAPER_SIZE * LINES_PER_LANGUAGE, 170)
CAPTIONS_PER_SHARD = divide_rounding_up(PAPER_SIZE * IMAGE_COUNT * CAPTIONS_PER_IMAGE, 66)
IMAGES_PER_SHARD = divide_rounding_up(PAPER_SIZE * IMAGE_COUNT, 44)

CORPUS_NAMES_BY_ROLE = {
    **dict.fromkeys(["parallel", "xnli", *GLUE_METRICS], "nli"),
    "sts-b": "overlap",
    "ner": "tags",
    "tydiqa": "questions",
}


@dataclass
class StudyProfile:
    """What running a plan took. Times are CPU seconds, which other processes affect little.

    Attributes:
        seconds, job_counts: By stage name. The stage "" is the runner's own work.
        encoded_tokens: Of the teacher, by stage name.
        training_steps: By stage name.
        training_encoder_calls: The teacher's calls while gradients are enabled, by stage name.
        added_memory_gb: How much the process's peak resident set size grew.
    """

    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    job_counts: Counter[str] = field(default_factory=Counter)
    encoded_tokens: Counter[str] = field(default_factory=Counter)
    training_steps: Counter[str] = field(default_factory=Counter)
    training_encoder_calls: Counter[str] = field(default_factory=Counter)
    added_memory_gb: float = 0


def limit_open_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILE_LIMIT, OPEN_FILE_LIMIT))


def import_tiny_corpus(models: TinyModels, name: str) -> Corpus:
    directory = models.root / "corpora" / name
    if directory.exists():
        return Corpus.open(directory)
    return import_corpus(CORPUS_DIRECTORIES[name], [models.data / name], directory)


def write_sources(directory: Path, size: int) -> dict[str, list[Path]]:
    """Write the text and the captions into `directory`, and return their files by corpus kind."""
    generated_directory = directory / "generated"
    generator = SampleGenerator(create_shape_concepts(), generated_directory)
    generator.write(lines=size * LINES_PER_LANGUAGE, examples=3)
    text_paths = [generated_directory / "text" / f"{language}.txt" for language in LANGUAGES]

    image_directory = directory / "images"
    image_directory.mkdir()
    captions = cycle(text_paths[0].read_text(encoding="utf-8").splitlines())
    pixel_generator = random.Random(0)
    rows = ["image\tcaption"]
    for index in range(size * IMAGE_COUNT):
        image = Image.frombytes("RGB", (4, 4), pixel_generator.randbytes(4 * 4 * 3))
        image.save(image_directory / f"{index}.bmp")
        rows += [f"{index}.bmp\t{next(captions)}" for _ in range(CAPTIONS_PER_IMAGE)]
    (directory / "en.tsv").write_text("\n".join(rows), encoding="utf-8")
    return {"text": text_paths, "captions": [directory / "en.tsv"]}


def _build_overrides(models: TinyModels, size: int) -> dict[str, Any]:
    """Return what differs from the `paper` preset. Below PAPER_SIZE, each task has one seed."""
    tiny_settings = models.get_vokenization_study()["settings"]
    tasks: dict[str, dict[str, Any]] = {}
    for index, name in enumerate(["xnli", "ner", "tydiqa", *GLUE_METRICS]):
        # Tasks share corpora, so they would share jobs without distinct settings.
        tasks[name] = {"train_rows": 2, "metric": "", "weight_decay": index / 1000}
        if size < PAPER_SIZE:
            tasks[name]["seeds"] = [0]
    return {
        "precision": "fp32",
        "umap": False,
        "languages": LANGUAGES,
        "monolingual": LANGUAGES[1:],
        # At the paper's size, the cache holds almost none of the features.
        "encoders": tiny_settings["encoders"] | {"cache_gb": 0},
        "vokenizer": {"epochs": 1, "held_out_images": 100, "hidden_size": 16, "dimension": 8},
        "datastore": {"vokens": 100},
        "model": tiny_settings["model"] | {"vocabulary_size": None},
        "pretraining": {"steps": size * PRETRAINING_STEPS, "block_size": 16, "warmup_steps": 1},
        "tasks": tasks,
    }


def _split_captions(corpus: Corpus, name: str) -> list[text_shards.TextShard]:
    with mock.patch.object(text_shards, "SHARD_LINES", CAPTIONS_PER_SHARD):
        return text_shards.split_corpus(corpus, name)


def plan_scaled_study(models: TinyModels, directory: Path, size: int) -> Plan:
    """Plan the study on the corpora `text` and `captions` of `directory`."""
    corpora = {
        role: import_tiny_corpus(models, name) for role, name in CORPUS_NAMES_BY_ROLE.items()
    }
    corpora |= {kind: Corpus.open(directory / kind) for kind in ("text", "captions")}
    study_type = registry.get_study_type("vokenization")
    settings = study_type.configure("paper", _build_overrides(models, size))
    with (
        mock.patch.object(text_shards, "SHARD_LINES", LINES_PER_SHARD),
        mock.patch.object(vision_stages, "IMAGES_PER_SHARD", IMAGES_PER_SHARD),
        mock.patch.object(caption_planning, "split_corpus", _split_captions),
    ):
        return study_type.plan(settings, PlanContext(corpora))


def _get_peak_memory_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def profile_plan(plan: Plan, jobs_directory: Path) -> StudyProfile:
    """Run `plan` on the CPU, after importing its stages."""
    import torch

    from ml_core.vokenization.token_features import FrozenEncoder

    for stage in {job.stage for job in plan.jobs.values()}:
        import_stage_function(stage)
    profile = StudyProfile()
    run_stage = Stage.run
    encode_sentences = FrozenEncoder.features

    def run_profiled_stage(stage: Stage, settings: Settings, context: Context) -> Scores:
        def count_step(completed: int, total: int, phase: str) -> None:
            if phase == "training":
                profile.training_steps[stage.name] += 1

        def encode_counted(encoder: FrozenEncoder, sentences: Any) -> Any:
            features = encode_sentences(encoder, sentences)
            profile.encoded_tokens[stage.name] += len(features)
            profile.training_encoder_calls[stage.name] += torch.is_grad_enabled()
            return features

        context.on_progress = count_step
        start_time = time.process_time()
        with mock.patch.object(FrozenEncoder, "features", encode_counted):
            scores = run_stage(stage, settings, context)
        profile.seconds[stage.name] += time.process_time() - start_time
        profile.job_counts[stage.name] += 1
        return scores

    initial_memory_gb = _get_peak_memory_gb()
    start_time = time.process_time()
    with mock.patch.object(Stage, "run", run_profiled_stage):
        run_plan(plan, jobs_directory)
    profile.seconds[""] = time.process_time() - start_time - sum(profile.seconds.values())
    profile.added_memory_gb = _get_peak_memory_gb() - initial_memory_gb
    return profile


def run_scaled_study(models: TinyModels, directory: Path, size: int) -> StudyProfile:
    """Generate, import and run the study in `directory`. This limits the process's open files."""
    limit_open_files()
    sources_by_kind = write_sources(directory / "sources", size)
    start_time = time.process_time()
    for kind, sources in sources_by_kind.items():
        import_corpus(kind, sources, directory / kind)
    import_seconds = time.process_time() - start_time
    profile = profile_plan(plan_scaled_study(models, directory, size), directory / "jobs")
    profile.seconds["import"] = import_seconds
    return profile
