"""Writing a large array in chunks, so that an interrupted stage resumes at its last chunk."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ml_core.core.disk_space import allocate_file
from ml_core.pipeline.context import OUTPUT_DIRECTORY, Context

PROGRESS_FILE = "chunks-done"  # holds the signature, then the number of completed chunks
CHECKPOINT_FILE_PATTERN = "checkpoint-*.pt"  # written by `ml_core.training.checkpoints`
ANY_CHECKPOINT_PATTERN = "checkpoint-*"  # also matches the files of `saved_state`


class SavedPosition(NamedTuple):
    """The training step and the number of array chunks that a retry can resume from."""

    step: int = 0
    chunk_count: int = 0


def get_checkpoint_position(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])


def read_saved_position(attempt_directory: Path) -> SavedPosition:
    checkpoint_paths = attempt_directory.glob(ANY_CHECKPOINT_PATTERN)
    step = max(map(get_checkpoint_position, checkpoint_paths), default=0)
    try:
        chunk_count = int((attempt_directory / PROGRESS_FILE).read_text().rpartition(" ")[2])
    except (OSError, ValueError):
        chunk_count = 0
    return SavedPosition(step=step, chunk_count=chunk_count)


def has_saved_progress(attempt_directory: Path, previous_directories: Sequence[Path]) -> bool:
    """Return whether a retry would resume later than it would from `previous_directories`."""
    start_position = max(map(read_saved_position, previous_directories), default=SavedPosition())
    return read_saved_position(attempt_directory) > start_position


def has_complete_array(attempt_directories: Sequence[Path]) -> bool:
    """Return whether one of the attempts has saved all chunks of an array that still exists."""
    for directory in attempt_directories:
        with suppress(OSError, ValueError):
            *_, chunk_count, completed_count = (directory / PROGRESS_FILE).read_text().split()
            if completed_count == chunk_count and any((directory / OUTPUT_DIRECTORY).glob("*.npy")):
                return True
    return False


class _PartialArray:
    """The .npy file `context.output / file_name`, with the chunks that earlier attempts completed.

    Attributes:
        restored_count: The number of those chunks.
    """

    def __init__(
        self,
        context: Context,
        file_name: str,
        *,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        chunk_count: int,
    ) -> None:
        self._directory = context.directory
        self._signature = f"{shape} {chunk_count} "  # a count is invalid under another chunking
        self.restored_count = _restore_partial_array(context, file_name, self._signature)
        path = context.output / file_name
        self.array = np.lib.format.open_memmap(
            path, "r+" if self.restored_count else "w+", dtype, shape
        )
        try:
            # The new file is sparse. On a full disk, writing to its pages would raise SIGBUS.
            allocate_file(path, path.stat().st_size)
        except OSError:
            path.unlink()
            raise

    def save_progress(self, completed_count: int) -> None:
        self.array.flush()
        temporary_path = self._directory / f"{PROGRESS_FILE}.tmp"
        temporary_path.write_text(f"{self._signature}{max(completed_count, self.restored_count)}")
        temporary_path.replace(self._directory / PROGRESS_FILE)


def write_array_resumably(
    context: Context,
    file_name: str,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    chunks: Sequence[range],
    write_chunk: Callable[[np.ndarray, range], None],
) -> np.ndarray:
    """Write the .npy file `context.output / file_name`, and return it memory-mapped.

    `write_chunk(array, chunk)` is called for each of `chunks` that no earlier attempt completed.
    """
    return write_arrays_with_peers(
        context,
        file_name,
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        write_chunk=lambda arrays, chunk: write_chunk(arrays[0], chunk),
    )


def write_arrays_with_peers(
    context: Context,
    file_name: str,
    *,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    chunks: Sequence[range],
    write_chunk: Callable[[dict[int, np.ndarray], range], None],
) -> np.ndarray:
    """Do what `write_array_resumably` does, for `context` and for each of `context.peers`.

    `write_chunk(arrays, chunk)` receives the arrays that lack `chunk`. The array of `context` has
    the key 0, and those of its peers have the keys from 1. A peer is dropped if its files raise
    OSError, because its job can be deleted while this one runs.
    """
    open_array = partial(
        _PartialArray, file_name=file_name, shape=shape, dtype=dtype, chunk_count=len(chunks)
    )
    output = open_array(context)
    peer_outputs: dict[int, _PartialArray] = {}
    for job_index, peer in enumerate(context.peers, start=1):
        with suppress(OSError):
            peer_outputs[job_index] = open_array(peer.context)
    first_index = min(array.restored_count for array in (output, *peer_outputs.values()))
    last_checkpoint_time = time.monotonic()
    for index in range(first_index, len(chunks)):
        is_checkpoint_due = time.monotonic() - last_checkpoint_time > context.checkpoint_seconds
        if context.stop_requested() or is_checkpoint_due:
            output.save_progress(index)
            peer_outputs = _save_peer_progress(peer_outputs, index)
            last_checkpoint_time = time.monotonic()
        context.report_progress(index, len(chunks))
        incomplete_arrays: dict[int, np.ndarray] = {
            job_index: partial_array.array
            for job_index, partial_array in {0: output, **peer_outputs}.items()
            if partial_array.restored_count <= index
        }
        write_chunk(incomplete_arrays, chunks[index])
    _save_peer_progress(peer_outputs, len(chunks))
    output.array.flush()
    return output.array


def _save_peer_progress(
    peer_outputs: dict[int, _PartialArray], completed_count: int
) -> dict[int, _PartialArray]:
    """Save the progress of `peer_outputs`, and return those that raised no OSError."""
    saved_outputs = {}
    for job_index, peer_output in peer_outputs.items():
        with suppress(OSError):
            peer_output.save_progress(completed_count)
            saved_outputs[job_index] = peer_output
    return saved_outputs


def _restore_partial_array(context: Context, file_name: str, signature: str) -> int:
    """Copy the latest attempt's partial array, and return its number of completed chunks."""
    for attempt_directory in context.previous_attempts:
        progress_path = attempt_directory / PROGRESS_FILE
        array_path = attempt_directory / OUTPUT_DIRECTORY / file_name
        if not (progress_path.exists() and array_path.exists()):
            continue
        progress_text = progress_path.read_text()
        if progress_text.startswith(signature):
            shutil.copyfile(array_path, context.output / file_name)
            return int(progress_text.removeprefix(signature))
    return 0
