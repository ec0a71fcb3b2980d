"""Checkpoints of stages that neither train a model nor write one array."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ml_core.pipeline.context import Context, StageStopped
from ml_core.pipeline.resumable import get_checkpoint_position

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
State = TypeVar("State", bound=tuple[Any, ...])

STATE_FILE_FORMAT = "checkpoint-{position:012}.state{checksum}"
STATE_FILE_PATTERN = "checkpoint-*.state*"
TEMPORARY_FILE = "checkpoint.tmp"
CHECKSUM_LENGTH = 16


class SavedState(NamedTuple):
    position: int  # how much work was complete, in the stage's own units
    path: Path  # in the directory of the attempt that saved it


def _format_file_name(position: int, path: Path) -> str:
    """Return the name of the checkpoint at `position` that has the content of `path`."""
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()[:CHECKSUM_LENGTH]
    return STATE_FILE_FORMAT.format(position=position, checksum=checksum)


class StateCheckpoints:
    """Saves a stage's state as one file of any format, at the checkpoint interval and on a stop.

    Attributes:
        restored: The most advanced intact state of the earlier attempts, if there is one.
        saved: The latest state of this attempt, if there is one.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.restored = self._find_latest_state()
        self.saved: SavedState | None = None
        self._last_save_time = time.monotonic()

    def _find_latest_state(self) -> SavedState | None:
        states = [
            SavedState(get_checkpoint_position(path), path)
            for directory in self.context.previous_attempts
            for path in directory.glob(STATE_FILE_PATTERN)
        ]
        for state in sorted(states, reverse=True):
            if state.path.name == _format_file_name(state.position, state.path):
                logger.info("Resuming from position %d.", state.position)
                return state
            logger.warning("Skipping the damaged checkpoint %s.", state.path.name)
        return None

    def save_if_due(self, position: int, write_state: Callable[[Path], object]) -> None:
        """Call `write_state` with a new file's path, if a checkpoint is due and `position` is new.

        Raises:
            StageStopped: A stop was requested. The state has been saved.
        """
        should_stop = self.context.stop_requested()
        is_due = time.monotonic() - self._last_save_time > self.context.checkpoint_seconds
        latest = self.saved or self.restored
        if (should_stop or is_due) and position > (latest.position if latest else 0):
            self._save_state(position, write_state)
        if should_stop:
            raise StageStopped

    def _save_state(self, position: int, write_state: Callable[[Path], object]) -> None:
        temporary_path = self.context.directory / TEMPORARY_FILE
        try:
            write_state(temporary_path)
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            path = temporary_path.with_name(_format_file_name(position, temporary_path))
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
        if self.saved:
            self.saved.path.unlink()
        self.saved = SavedState(position, path)
        self._last_save_time = time.monotonic()


class ResumableLoops:
    """The loops of one stage, each of which folds a sequence into a few numbers and arrays.

    A later attempt must run the same loops in the same order, and skips the completed items.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self._checkpoints = StateCheckpoints(context)
        self._loop_count = 0
        self._position = 0  # the number of items in the loops so far, completed or skipped
        self._restored_position = 0
        self._values: dict[str, Any] = {}  # by "LOOP INDEX.FIELD INDEX"
        if self._checkpoints.restored:
            self._restored_position, path = self._checkpoints.restored
            with np.load(path) as arrays:
                self._values = {
                    name: array if array.ndim else array.item() for name, array in arrays.items()
                }

    def accumulate(
        self,
        phase: str,
        items: Sequence[Item],
        initial_state: State,
        add_item: Callable[[State, Item], State],
    ) -> State:
        """Return `functools.reduce(add_item, items, initial_state)`, and report its progress.

        `initial_state` is a NamedTuple of numbers and numpy arrays.
        """
        names = [f"{self._loop_count}.{index}" for index in range(len(initial_state))]
        self._loop_count += 1
        state = initial_state
        if names[0] in self._values:
            state = type(initial_state)(*(self._values[name] for name in names))
        for index, item in enumerate(items):
            if self._position >= self._restored_position:
                self._checkpoints.save_if_due(self._position, self._write_values)
                self.context.on_progress(index, len(items), phase)
                state = add_item(state, item)
                self._values.update(zip(names, state, strict=True))
            self._position += 1
        return state

    def _write_values(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, **self._values)
