"""Readers of the output directories that hold one shard's tokens and its vokens."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from ml_core.corpora.store import load_arrow_table

SENTENCES_FILE = "sentences.arrow"
TOKEN_IDS_FILE = "ids.npy"
SPANS_FILE = "spans.npy"
BOUNDS_FILE = "bounds.npy"
VOKENS_FILE = "vokens.npy"
COUNTS_FILE = "counts.npz"
NO_VOKEN = -1


def load_memory_mapped(path: Path) -> np.ndarray:
    """Open the .npy file at `path` read-only, without loading it into memory.

    Unlike numpy's own mapping, Arrow's holds no file descriptor, so a stage can open more shards
    than `ulimit -n` allows files.
    """
    layout = np.load(path, mmap_mode="r")
    with pa.memory_map(str(path)) as file:
        buffer = file.read_buffer()
    return np.ndarray(layout.shape, layout.dtype, buffer, layout.offset, layout.strides)


@dataclass(frozen=True)
class TokenShard:
    """The output of a `tokens` job: sentences, and flat arrays over their tokens."""

    directory: Path

    @cached_property
    def ids(self) -> np.ndarray:
        """[tokens]: token ids, without special tokens around the sentences."""
        return load_memory_mapped(self.directory / TOKEN_IDS_FILE)

    @cached_property
    def spans(self) -> np.ndarray:
        """[tokens, 2]: each token's character offsets in its sentence."""
        return load_memory_mapped(self.directory / SPANS_FILE)

    @cached_property
    def bounds(self) -> np.ndarray:
        """[sentences + 1]: sentence i has the tokens from bounds[i] to bounds[i + 1]."""
        return load_memory_mapped(self.directory / BOUNDS_FILE)

    @cached_property
    def sentences(self) -> pa.ChunkedArray:
        return load_arrow_table(self.directory / SENTENCES_FILE)["text"]

    def __len__(self) -> int:
        """Return the number of sentences."""
        return len(self.bounds) - 1

    def get_token_slice(self, sentence_index: int) -> slice:
        return slice(int(self.bounds[sentence_index]), int(self.bounds[sentence_index + 1]))


@dataclass(frozen=True)
class VokenShard:
    """The output of a `vokens`, `cluster-labels` or `alignment` job."""

    directory: Path

    @cached_property
    def vokens(self) -> np.ndarray:
        """[tokens]: the label of each token of the matching TokenShard, or NO_VOKEN."""
        return load_memory_mapped(self.directory / VOKENS_FILE)
