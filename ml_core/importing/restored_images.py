"""The images that an interrupted import had stored.

The next attempt reads all rows again, so its corpus equals that of an uninterrupted import. It
copies these images instead of opening their files, unless those have changed, and
does not decode them again.
"""

import threading
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from ml_core.corpora.store import IMAGES_FILE
from ml_core.importing.result_cache import ResultCache, StoreResult, compute_digest
from ml_core.pipeline.context import OUTPUT_DIRECTORY

ARROW_FILE_HEADER_BYTES = 8  # an Arrow IPC file is this header, a stream and a footer


def _get_images_path(attempt_directory: Path) -> Path:
    return attempt_directory / OUTPUT_DIRECTORY / IMAGES_FILE


def delete_superseded_images(attempt_directories: Sequence[Path]) -> None:
    """Delete the images of earlier attempts, or each interruption would leave another copy."""
    for directory in attempt_directories:
        _get_images_path(directory).unlink(missing_ok=True)


def _map_complete_batches(path: Path) -> list[pa.Array]:
    """Return the encoded images of each batch in `path`, up to where the file is incomplete."""
    batches = []
    with suppress(OSError, pa.ArrowException), pa.memory_map(str(path)) as file:
        for batch in pa.ipc.open_stream(file.read_buffer()[ARROW_FILE_HEADER_BYTES:]):
            batch["bytes"].validate(full=True)
            batches.append(batch["bytes"])
    return batches


class RestoredImages:
    """The images of the attempt that saved its `ResultCache` at `cache_path`. It is thread-safe."""

    def __init__(self, cache_path: Path) -> None:
        self._cache = ResultCache.open_copy(cache_path)
        self._cache_lock = threading.Lock()
        self._batches = _map_complete_batches(_get_images_path(cache_path.parent))
        self._batch_starts = list(accumulate(map(len, self._batches), initial=0))

    def _get_result(self, key: str | bytes) -> StoreResult | None:
        with self._cache_lock:
            return self._cache.get_result(key)

    def read_file(self, resume_key: str) -> bytes | None:
        """Return the valid image that was stored for `resume_key`, or None if it is not intact."""
        index = self._get_result(resume_key)
        if not isinstance(index, int) or index >= self._batch_starts[-1]:
            return None
        batch_index = bisect_right(self._batch_starts, index) - 1
        data = self._batches[batch_index][index - self._batch_starts[batch_index]].as_py()
        return data if data and self._get_result(compute_digest(data)) == index else None

    def is_known_valid(self, data: bytes) -> bool:
        return self._get_result(compute_digest(data)) is not None

    def close(self) -> None:
        self._cache.close()
