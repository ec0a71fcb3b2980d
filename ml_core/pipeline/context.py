"""The inputs of a running stage, and the interface through which it reports progress."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ml_core.corpora.store import Corpus
from ml_core.errors import UserError

METRICS_FILE = "metrics.csv"
DIAGNOSTICS_FILE = "diagnostics.csv"  # has the format of METRICS_FILE; see `curve_names`
OUTPUT_DIRECTORY = "output"
RETAINED_DIRECTORY = "checkpoints"  # in an output: the model at earlier steps of its training


class StageStopped(Exception):
    """The stage was asked to stop, and has saved the state that it can resume from."""


class MissingInputError(UserError):
    """A job lacks an input that its stage reads."""

    def __init__(self, input_name: str) -> None:
        super().__init__(f"The job has no input named {input_name}. Launch the study again.")


class Peer(NamedTuple):
    """Another job, whose checkpoint the running stage writes. See `ml_core.pipeline.peers`."""

    stage_name: str
    context: "Context"


@dataclass
class Context:
    """One attempt at a job.

    Attributes:
        inputs: Corpora and other jobs' output directories, by input name.
        directory: The directory of this attempt, for checkpoints, metrics and `output`.
        previous_attempts: Directories of earlier attempts on the same inputs, newest first.
        on_progress: Called with the completed count, the total count and the phase.
        checkpoint_seconds: The interval between checkpoints.
        oom_kill_count: How many earlier attempts Linux killed for lack of memory.
        peers: The ready jobs of the stage's `peer_group` that share an input with this one.
        shares_gpu: Whether other jobs may run on the same GPU.
    """

    inputs: Mapping[str, Path | Corpus]
    directory: Path
    previous_attempts: Sequence[Path] = ()
    device: str = "cpu"
    on_progress: Callable[[int, int, str], None] = lambda completed, total, phase: None
    stop_requested: Callable[[], bool] = lambda: False
    checkpoint_seconds: float = 300
    oom_kill_count: int = 0
    peers: Sequence[Peer] = ()
    shares_gpu: bool = False

    def __post_init__(self) -> None:
        self.output.mkdir(parents=True, exist_ok=True)

    @property
    def output(self) -> Path:
        """The directory that the stage writes its files to."""
        return self.directory / OUTPUT_DIRECTORY

    def _get_input(self, name: str) -> Path | Corpus:
        if name not in self.inputs:
            raise MissingInputError(name)
        return self.inputs[name]

    def corpus(self, name: str) -> Corpus:
        """Return the corpus that was passed as the input `name`."""
        source = self._get_input(name)
        assert isinstance(source, Corpus)
        return source

    def get_input_directory(self, name: str) -> Path:
        """Return the output directory of the job that was passed as the input `name`."""
        source = self._get_input(name)
        assert isinstance(source, Path)
        return source

    def get_shard_directories(self, name: str) -> list[Path]:
        """Return, in order, the directories of the one or more jobs that `name_shards` named."""
        shard_count = sum(input_name.rpartition(".")[0] == name for input_name in self.inputs)
        if shard_count == 0:
            raise MissingInputError(name)
        return [self.get_input_directory(f"{name}.{index}") for index in range(shard_count)]

    def report_progress(self, completed: int, total: int, phase: str = "") -> None:
        """Report progress, or raise StageStopped if a stop was requested."""
        if self.stop_requested():
            raise StageStopped
        self.on_progress(completed, total, phase)

    def record_metrics(
        self, points: Iterable[tuple[int, str, float]], file_name: str = METRICS_FILE
    ) -> None:
        """Append (step, name, value) `points` to the attempt's curves."""
        with (self.directory / file_name).open("a", newline="") as file:
            csv.writer(file).writerows(points)
