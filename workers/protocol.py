"""The messages between a supervisor and its stage process.

The files are in the attempt's directory. Only that attempt reads them, so their names and formats
can change without affecting the attempts that an earlier version stored.
"""

from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from webapp.jobs.constants import FailureReason

REQUEST_FILE = "request.json"
PROGRESS_FILE = "progress.json"
RESULT_FILE = "result.json"  # only under torchrun; otherwise the result is sent through a pipe
STOP_FILE = "stop"  # an empty file, which asks the stage to save a checkpoint and stop


class Message(BaseModel):
    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def write(self, path: Path) -> None:
        """Replace `path` atomically, so that a reader never sees a partial message."""
        temporary_path = path.with_name(f"{path.name}.tmp")
        temporary_path.write_text(self.model_dump_json(), encoding="utf-8")
        temporary_path.replace(path)


class PeerRequest(BaseModel):
    """An attempt of another job, whose checkpoint the stage writes in `directory`."""

    stage: str
    directory: Path
    input_directories: dict[str, Path]
    previous_attempts: list[Path]


class StageRequest(Message):
    """Everything that a stage process needs to run one attempt.

    Attributes:
        version: The stage's version when the job was planned.
        input_directories: The output directories of other jobs, by input name.
        corpora: The directory and the selection of each corpus, by input name.
        previous_attempts: Directories of earlier attempts on the same inputs, newest first.
        gpus: One GPU id for each rank on this node, or "" for a rank on the CPU.
        node_count: The number of nodes in the Slurm allocation, each with as many ranks.
        stall_seconds: See `StallDetector`. With 0, the stage never counts as stalled.
        oom_kill_count: How many earlier attempts Linux killed for lack of memory.
        plugins: The modules to import before the stage is looked up.
    """

    stage: str
    version: int
    settings: dict[str, Any]
    input_directories: dict[str, Path]
    corpora: dict[str, tuple[Path, list[str] | None]]
    previous_attempts: list[Path]
    device: str
    gpus: list[str]
    node_count: int = 1
    stall_seconds: float = 0
    checkpoint_seconds: float
    oom_kill_count: int
    shares_gpu: bool = False
    plugins: list[str]
    peers: list[PeerRequest] = []

    @property
    def is_distributed(self) -> bool:
        return len(self.gpus) * self.node_count > 1


class StageProgress(Message):
    """The fraction of `phase` that is complete. Each field is copied to the job's column."""

    progress: float = 0
    phase: str = ""
    seconds_left: float | None = None


class StageOutcome(StrEnum):
    DONE = "done"
    STOPPED = "stopped"
    FAILED = "failed"


class Failure(BaseModel):
    """Why an attempt failed or crashed. Code branches on `reason`; `message` is only displayed."""

    reason: FailureReason
    message: str


class StageResult(Message):
    """How a stage ended.

    Attributes:
        failure: Present if `outcome` is FAILED.
        damaged_inputs: By input name, how an input differs from its checksums.
        requires_restart: Whether the process may be in an invalid state, and must not be reused.
    """

    outcome: StageOutcome
    scores: dict[str, Any] = {}
    failure: Failure | None = None
    damaged_inputs: dict[str, str] = {}
    requires_restart: bool = False
