"""Lloyd's algorithm in torch, for a GPU without faiss-gpu. It starts where FAISS does."""

import faiss
import numpy as np
import torch
from torch import Tensor

from ml_core.core.ranges import split_range
from ml_core.vokenization.search import compute_distance_bias, find_nearest_keys

ROWS_PER_CHUNK = 65_536
GPU_SAMPLE_FRACTION = 0.5  # of the free memory; a larger sample is copied in chunks at each use
SPLIT_PERTURBATION = 1 / 1024  # as in FAISS


def copy_sample_if_it_fits(sample: np.ndarray, device: str) -> Tensor:
    """Return `sample` on `device`, or on the CPU if it exceeds GPU_SAMPLE_FRACTION."""
    tensor = torch.from_numpy(sample)
    if device == "cpu":
        return tensor
    torch.cuda.empty_cache()
    free_bytes, _ = torch.cuda.mem_get_info()
    return tensor.to(device) if sample.nbytes <= GPU_SAMPLE_FRACTION * free_bytes else tensor


def select_initial_centroids(sample: np.ndarray, centroid_count: int, seed: int) -> np.ndarray:
    """Return the random rows of `sample` that `faiss.Kmeans` starts from with `seed`."""
    if len(sample) == centroid_count:
        return sample.copy()
    permutation = np.empty(len(sample), np.int32)
    pointer = faiss.swig_ptr(permutation)
    faiss.rand_perm(pointer, len(sample), seed + 1)  # type: ignore[attr-defined]
    return sample[permutation[:centroid_count]]


def update_centroids(sample: Tensor, centroids: Tensor) -> Tensor:
    """Return the mean of the rows of `sample` that are nearest to each of `centroids`.

    The work is done on the device of `centroids`. A centroid without rows splits a large cluster.
    """
    bias = compute_distance_bias(centroids)
    sums = torch.zeros_like(centroids)
    counts = centroids.new_zeros(len(centroids), dtype=torch.long)
    for rows in split_range(len(sample), ROWS_PER_CHUNK):
        vectors = sample[rows.start : rows.stop].to(centroids.device)
        assignments = find_nearest_keys(vectors, centroids, bias)
        # On a GPU, index_add_ would sum in a different order in each run.
        sums.index_put_((assignments,), vectors, accumulate=True)
        counts += torch.bincount(assignments, minlength=len(centroids))
    means = sums / counts.clamp(min=1)[:, None]
    _fill_empty_clusters(means, counts.cpu().numpy())
    return means


def _fill_empty_clusters(centroids: Tensor, counts: np.ndarray) -> None:
    """Split the largest cluster into two nearby centroids, for each cluster whose count is 0."""
    perturbation = torch.full_like(centroids[0], SPLIT_PERTURBATION)
    perturbation[1::2] *= -1
    for empty_index in np.flatnonzero(counts == 0).tolist():
        largest_index = int(counts.argmax())
        centroids[empty_index] = centroids[largest_index] * (1 + perturbation)
        centroids[largest_index] *= 1 - perturbation
        counts[empty_index] = counts[largest_index] // 2
        counts[largest_index] -= counts[empty_index]
