"""k-means over a sample of vectors, and the choice of one distinct vector for each centroid."""

import time
from collections.abc import Callable
from functools import partial

import faiss
import numpy as np
import torch

from ml_core.errors import UserError
from ml_core.pipeline.context import Context, StageStopped
from ml_core.training import checkpoints
from ml_core.vokenization import k_means
from ml_core.vokenization.search import find_nearest_neighbors
from ml_core.vokenization.settings import DatastoreSettings

FLOAT32_BYTES = 4
INITIAL_NEIGHBOR_COUNT = 8
NEIGHBOR_GROWTH_FACTOR = 8
UNASSIGNED = -1

# Maps centroids, or None for the initial ones, to those after one more iteration.
Iteration = Callable[[np.ndarray | None], np.ndarray]
# Maps queries and a neighbor count to the squared distances and the rows of the neighbors.
NeighborSearch = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def compute_sample_size(
    settings: DatastoreSettings, *, vector_count: int, feature_size: int, max_per_centroid: int
) -> int:
    """Return how many of `vector_count` vectors to cluster, within `settings.sample_gb`."""
    max_in_memory = int(settings.sample_gb * 2**30 / (FLOAT32_BYTES * feature_size))
    if min(vector_count, max_in_memory) < settings.vokens:
        raise UserError(
            f"vokens ({settings.vokens:,}) must not exceed the number of vectors to cluster. "
            f"There are {vector_count:,}, and sample_gb ({settings.sample_gb:g}) holds "
            f"{max_in_memory:,}."
        )
    return min(vector_count, max_in_memory, settings.vokens * max_per_centroid)


def fit_centroids(sample: np.ndarray, settings: DatastoreSettings, context: Context) -> np.ndarray:
    """Return the k-means centroids of `sample`, [settings.vokens, feature_size].

    It resumes from the last iteration that an earlier attempt saved.

    Raises:
        StageStopped: A stop was requested, and a checkpoint has been saved.
    """
    if context.device == "cpu" or faiss.get_num_gpus() > 0:
        run_iteration = create_faiss_iteration(sample, settings, context.device)
    else:
        run_iteration = create_torch_iteration(sample, settings, context.device)

    checkpoint = next(checkpoints.iterate_checkpoints(context), None)
    centroids = checkpoint["centroids"].numpy() if checkpoint else None
    last_checkpoint_time = time.monotonic()
    for iteration in range(checkpoint["step"] if checkpoint else 0, settings.iterations):
        context.on_progress(iteration, settings.iterations, "")
        previous_centroids = centroids
        centroids = run_iteration(previous_centroids)
        if previous_centroids is not None and np.array_equal(centroids, previous_centroids):
            break
        should_stop = context.stop_requested()
        if should_stop or time.monotonic() - last_checkpoint_time > context.checkpoint_seconds:
            state = {"step": iteration + 1, "centroids": torch.from_numpy(centroids)}
            checkpoints.save_checkpoint(context, iteration + 1, state)
            last_checkpoint_time = time.monotonic()
        if should_stop:
            raise StageStopped
    assert centroids is not None
    return centroids


def create_faiss_iteration(
    sample: np.ndarray, settings: DatastoreSettings, device: str
) -> Iteration:
    torch.cuda.empty_cache()  # FAISS cannot use GPU memory that torch cached in earlier jobs

    def run_iteration(centroids: np.ndarray | None) -> np.ndarray:
        clustering = faiss.Kmeans(
            sample.shape[1],
            settings.vokens,
            niter=1,
            seed=settings.seed,
            min_points_per_centroid=1,
            max_points_per_centroid=len(sample),
            gpu=device != "cpu",
        )
        clustering.train(sample, init_centroids=centroids)
        assert clustering.centroids is not None
        return clustering.centroids

    return run_iteration


def create_torch_iteration(
    sample: np.ndarray, settings: DatastoreSettings, device: str
) -> Iteration:
    sample_tensor = k_means.copy_sample_if_it_fits(sample, device)

    def run_iteration(centroids: np.ndarray | None) -> np.ndarray:
        if centroids is None:
            centroids = k_means.select_initial_centroids(sample, settings.vokens, settings.seed)
        device_centroids = torch.from_numpy(centroids).to(device)
        return k_means.update_centroids(sample_tensor, device_centroids).cpu().numpy()

    return run_iteration


def create_torch_search(sample: np.ndarray, device: str) -> NeighborSearch:
    sample_tensor = k_means.copy_sample_if_it_fits(sample, device)

    def search_sample(queries: np.ndarray, neighbor_count: int) -> tuple[np.ndarray, np.ndarray]:
        device_queries = torch.from_numpy(queries).to(device)
        distances, rows = find_nearest_neighbors(device_queries, sample_tensor, neighbor_count)
        return distances.numpy(), rows.numpy()

    return search_sample


def _search_with_faiss(
    sample: np.ndarray, queries: np.ndarray, neighbor_count: int
) -> tuple[np.ndarray, np.ndarray]:
    return faiss.knn(queries, sample, neighbor_count)


def assign_distinct_rows(
    centroids: np.ndarray, sample: np.ndarray, device: str = "cpu"
) -> np.ndarray:
    """Return, for each of `centroids`, the index of a different row of `sample`.

    Pairs are assigned greedily by distance, so a row that is nearest to two centroids goes to the
    nearer one. A centroid whose neighbors are all assigned is retried with more neighbors.
    """
    search_sample: NeighborSearch = (
        partial(_search_with_faiss, sample)
        if device == "cpu"
        else create_torch_search(sample, device)
    )
    assigned_rows = np.full(len(centroids), UNASSIGNED)
    is_row_assigned = np.zeros(len(sample), bool)
    pending_centroids = np.arange(len(centroids))
    neighbor_count = INITIAL_NEIGHBOR_COUNT
    while len(pending_centroids):
        neighbor_count = min(neighbor_count, len(sample))
        distances, neighbor_rows = search_sample(centroids[pending_centroids], neighbor_count)
        for pair_index in np.argsort(distances, axis=None, kind="stable"):
            centroid = pending_centroids[pair_index // neighbor_count]
            row = neighbor_rows.flat[pair_index]
            if assigned_rows[centroid] == UNASSIGNED and not is_row_assigned[row]:
                assigned_rows[centroid] = row
                is_row_assigned[row] = True
        pending_centroids = np.flatnonzero(assigned_rows == UNASSIGNED)
        neighbor_count *= NEIGHBOR_GROWTH_FACTOR
    return assigned_rows
