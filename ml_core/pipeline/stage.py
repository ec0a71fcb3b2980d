"""Stages, and job specifications with the key that identifies their result."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Literal

from ml_core.corpora.store import Corpus
from ml_core.pipeline.context import Context, MissingInputError
from ml_core.pipeline.scores import Scores
from ml_core.pipeline.settings import Settings

Queue = Literal["gpu", "cpu"]
KEY_LENGTH = 32

STAGES: dict[str, "Stage"] = {}


@dataclass(frozen=True)
class StageInput:
    """An input that a stage declares.

    A group has any number of members, each named `name.SUFFIX`: see `name_shards`. A required
    group has at least one.
    """

    name: str
    is_group: bool = False
    required: bool = True

    def matches_name(self, input_name: str) -> bool:
        if self.is_group:
            return input_name.startswith(f"{self.name}.")
        return input_name == self.name


@dataclass(frozen=True)
class PeerGroup:
    """Stages whose jobs are peers if they have the same input `input_name`.

    Such stages have no settings and read no corpus. See `ml_core.pipeline.peers`.
    """

    name: str
    input_name: str


@dataclass(frozen=True)
class Stage:
    """A function `(settings, context) -> scores` that writes into `context.output`.

    Attributes:
        version: Must be raised whenever the same settings and inputs would give another result.
        function: "module:name", imported only when the stage runs.
        inputs: What the function reads. If None, input names are not validated.
        peer_group: If set, the function must also write the checkpoints of `context.peers`.
    """

    name: str
    version: int
    settings: type[Settings]
    function: str
    queue: Queue = "gpu"
    inputs: tuple[StageInput, ...] | None = None
    peer_group: PeerGroup | None = None

    def __post_init__(self) -> None:
        if STAGES.setdefault(self.name, self) != self:
            raise ValueError(f"Two stages are named {self.name}.")

    def __call__(
        self, label: str, settings: Settings, /, **inputs: "JobSpec | Corpus | None"
    ) -> "JobSpec":
        """Specify a job of this stage. Inputs that are None are omitted."""
        present_inputs = {name: source for name, source in inputs.items() if source is not None}
        self._validate_inputs(present_inputs)
        return JobSpec(stage=self, label=label, settings=settings, inputs=present_inputs)

    def _validate_inputs(self, input_names: Collection[str]) -> None:
        if self.inputs is None:
            return
        for name in input_names:
            if not any(declared.matches_name(name) for declared in self.inputs):
                raise ValueError(f"The stage {self.name} declares no input named {name}.")
        for declared in self.inputs:
            if declared.required and not any(map(declared.matches_name, input_names)):
                raise MissingInputError(declared.name)

    def run(self, settings: Settings, context: Context) -> Scores:
        self._validate_inputs(context.inputs)
        return resolve_name(self.function)(settings, context) or {}


@dataclass(frozen=True, eq=False)
class JobSpec:
    """A stage with its settings and inputs.

    Attributes:
        label: Display text, which is not part of the key.
        work: The amount of work in the stage's own units. Time estimates scale with it.
        stored_key: The key of an existing job, which may predate the stage's current version.
    """

    stage: Stage
    label: str
    settings: Settings
    inputs: Mapping[str, "JobSpec | Corpus"] = field(repr=False)
    work: float = 1
    gpus: int = 1
    stored_key: str = ""

    def with_cost(self, work: float, gpus: int = 1) -> "JobSpec":
        return replace(self, work=work, gpus=gpus)

    @cached_property
    def key(self) -> str:
        """A hash of everything that determines the job's result."""
        if self.stored_key:
            return self.stored_key
        input_keys = {name: source.key for name, source in self.inputs.items()}
        key_fields = [
            self.stage.name,
            self.stage.version,
            self.settings.get_key_values(),
            input_keys,
        ]
        serialized = json.dumps(key_fields, sort_keys=True)
        return hashlib.sha256(serialized.encode()).hexdigest()[:KEY_LENGTH]


def name_shards(name: str, shards: list[JobSpec]) -> dict[str, JobSpec]:
    """Return `shards` as the inputs `name.0`, `name.1`, ... for `Context.get_shard_directories`."""
    return {f"{name}.{index}": shard for index, shard in enumerate(shards)}


def format_shard_label(label: str, shard_index: int, shard_count: int) -> str:
    if shard_count == 1:
        return label
    return f"{label}, shard {shard_index + 1} of {shard_count}"
