"""Killing each long stage halfway, and measuring how much of its work the next attempt repeats."""

import hashlib
import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks.scale_study import limit_open_files, plan_scaled_study
from benchmarks.timing import BenchmarkResult
from ml_core.corpora.store import Corpus
from ml_core.importing import image_store
from ml_core.importing.source import Source
from ml_core.importing.stages import IMPORT, ImportSettings
from ml_core.pipeline.context import Context
from ml_core.pipeline.runner import get_output_directory
from ml_core.pipeline.scores import Scores
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import JobSpec, Stage
from ml_core.vokenization.lookups_reader import LOOKUPS_FILE
from tests.support.tiny_models import TinyModels

# The stages with a job that can take ten minutes at the paper's size. For each, the phase whose
# progress reports count as steps, or None for all. An import's steps are its decoded images.
STEP_PHASES = {
    "import": "no phase",
    "image-features": None,
    "vokenizer": "training",
    "datastore": None,
    "lookups": None,
    "pretraining": "training",
    "fine-tuning": "training",
    "text-statistics": None,
    "tokenizer-statistics": None,
    "contamination": None,
}
TARGET_SAVED_FRACTION = 0.8


class AttemptResult(NamedTuple):
    step_count: int
    scores: Scores
    checksums: dict[str, str]  # of the output files


def _compute_content_checksum(path: Path) -> str:
    content = path.read_bytes()
    if path.name == LOOKUPS_FILE:  # its header counts the commits
        with closing(sqlite3.connect(path)) as database:
            content = "".join(database.iterdump()).encode()
    return hashlib.sha256(content).hexdigest()


@dataclass
class KilledJob:
    """A job with resolved inputs, whose attempts are subdirectories of `directory`."""

    stage: Stage
    settings: Settings
    inputs: dict[str, Path | Corpus]
    directory: Path

    def run_attempt(
        self, name: str, previous_names: tuple[str, ...] = (), kill_after: int | None = None
    ) -> AttemptResult:
        """Run an attempt. With `kill_after`, it saves each step and dies after that many."""
        step_counter = count()
        validate_image = image_store.validate_image

        def start_step() -> None:
            if next(step_counter) == kill_after:
                os.kill(os.getpid(), signal.SIGKILL)

        def report_progress(completed: int, total: int, phase: str) -> None:
            if STEP_PHASES[self.stage.name] in (None, phase):
                start_step()

        def decode_image(data: bytes) -> None:
            start_step()
            validate_image(data)

        context = Context(
            self.inputs,
            self.directory / name,
            previous_attempts=[self.directory / previous_name for previous_name in previous_names],
            on_progress=report_progress,
        )
        if kill_after is not None:
            context.checkpoint_seconds = 0
        with mock.patch.object(image_store, "validate_image", decode_image):
            scores = self.stage.run(self.settings, context)
        checksums = {
            path.name: _compute_content_checksum(path)
            for path in context.output.iterdir()
            if path.is_file()
        }
        return AttemptResult(next(step_counter), scores, checksums)


def _list_jobs(models: TinyModels, directory: Path) -> list[KilledJob]:
    """Return the last job of each stage in STEP_PHASES, of the finished study in `directory`."""
    source_directory = directory / "sources"
    import_settings = ImportSettings(
        kind="captions",
        sources=[Source(path=str(source_directory / "en.tsv"))],
        folders=[str(source_directory)],
    )
    specs = {IMPORT.name: IMPORT("Import", import_settings)}
    for spec in plan_scaled_study(models, directory, size=1).jobs.values():
        if spec.stage.name in STEP_PHASES:
            specs[spec.stage.name] = spec
    jobs = []
    for name in STEP_PHASES:
        inputs = {
            input_name: get_output_directory(directory / "jobs", source.key)
            if isinstance(source, JobSpec)
            else source
            for input_name, source in specs[name].inputs.items()
        }
        jobs.append(KilledJob(specs[name].stage, specs[name].settings, inputs, directory / name))
    return jobs


def _measure_resumption(job: KilledJob) -> BenchmarkResult:
    uninterrupted = job.run_attempt("uninterrupted")
    kill_after = uninterrupted.step_count // 2
    process = multiprocessing.get_context("forkserver").Process(
        target=job.run_attempt, args=("killed", (), kill_after)
    )
    process.start()
    process.join()
    if process.exitcode != -signal.SIGKILL:
        raise RuntimeError(f"{job.stage.name} exited with {process.exitcode} before its kill.")
    resumed = job.run_attempt("resumed", previous_names=("killed",))

    is_identical = (resumed.scores, resumed.checksums) == uninterrupted[1:]
    saved_count = uninterrupted.step_count - resumed.step_count
    return BenchmarkResult(
        name=f"scale, kill {job.stage.name}",
        ratio=saved_count / kill_after if is_identical else 0,
        target=TARGET_SAVED_FRACTION,
        detail=f"killed after {kill_after} of {uninterrupted.step_count} steps; the retry ran "
        f"{resumed.step_count}, with {'the same' if is_identical else 'a different'} output",
    )


def measure_resumptions(models: TinyModels, directory: Path) -> list[BenchmarkResult]:
    """Return, for each long stage, the fraction of the steps before a kill that are kept."""
    limit_open_files()
    jobs = _list_jobs(models, directory)
    # The killed processes are forked from one that has imported the stages.
    multiprocessing.set_forkserver_preload([job.stage.function.partition(":")[0] for job in jobs])
    return [_measure_resumption(job) for job in jobs]
