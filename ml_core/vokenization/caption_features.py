"""The token features of a captions corpus, by caption index across its shards."""

import numpy as np
import torch
from torch import Tensor

from ml_core.vokenization.token_features import TokenFeaturesReader, read_features

GPU_CACHE_FRACTION = 0.4  # of a GPU's free memory


class CaptionFeatures:
    """Feature shards whose sentences, concatenated, are the rows of a captions corpus.

    Attributes:
        token_counts: [captions], the number of tokens in each caption.
    """

    def __init__(self, shards: list[TokenFeaturesReader]) -> None:
        self.shards = shards
        self.teacher = shards[0].teacher
        self.feature_size = shards[0].feature_size
        self.token_counts = np.concatenate([np.diff(reader.shard.bounds) for reader in shards])
        self._shard_bounds = np.cumsum([0, *(len(reader.shard) for reader in shards)])

    def copy_caches_to_gpu(self) -> None:
        """Copy as many of the first shards as fit in GPU_CACHE_FRACTION of the free memory."""
        free_bytes, _ = torch.cuda.mem_get_info()
        remaining_bytes = GPU_CACHE_FRACTION * free_bytes
        for reader in self.shards:
            remaining_bytes -= reader.cache_bytes
            if remaining_bytes < 0:
                break
            reader.copy_cache_to_device()

    def get_features(self, caption_indices: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Read the captions at `caption_indices`, which must be ascending.

        Returns:
            The features, [tokens, feature_size], and for each token the position of its caption
            in `caption_indices`.
        """
        split_positions = np.searchsorted(caption_indices, self._shard_bounds[1:-1])
        indices_by_shard = np.split(caption_indices, split_positions)
        selections = [
            (self.shards[shard_index], indices - self._shard_bounds[shard_index])
            for shard_index, indices in enumerate(indices_by_shard)
            if len(indices)
        ]
        positions = np.arange(len(caption_indices)).repeat(self.token_counts[caption_indices])
        return read_features(selections), positions
