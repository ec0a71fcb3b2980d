import faiss
import numpy as np
import pytest
import torch

from ml_core.pipeline.context import Context, StageStopped
from ml_core.pipeline.resumable import has_saved_progress
from ml_core.vokenization import clustering, k_means
from ml_core.vokenization.clustering import assign_distinct_rows, fit_centroids
from ml_core.vokenization.search import TILE_SHAPES
from ml_core.vokenization.settings import DatastoreSettings

SAMPLE = np.random.default_rng(0).standard_normal((500, 6), np.float32)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setitem(TILE_SHAPES, "cpu", (16, 7))
    monkeypatch.setattr(k_means, "ROWS_PER_CHUNK", 90)


def use_torch_iterations(monkeypatch):
    monkeypatch.setattr(clustering, "create_faiss_iteration", clustering.create_torch_iteration)


def test_update_centroids_matches_plain_means():
    centroids = SAMPLE[:20]
    assignments = np.square(SAMPLE[:, None] - centroids).sum(axis=2).argmin(axis=1)
    expected = [SAMPLE[assignments == index].mean(axis=0) for index in range(20)]

    actual = k_means.update_centroids(torch.from_numpy(SAMPLE), torch.from_numpy(centroids))

    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_update_centroids_splits_largest_clusters_for_empty_ones():
    sample = torch.tensor([[1.0], [2], [3], [4], [5], [20], [21], [22], [23], [50]])
    centroids = torch.tensor([[3.0], [21], [50], [1000], [2000]])

    for _ in range(2):
        centroids = k_means.update_centroids(sample, centroids)

    assert centroids[[1, 2, 4], 0].tolist() == [20.5, 50, 22.5]
    assert 1 < centroids[0] < centroids[3] < 5


@pytest.mark.parametrize(("centroid_count", "seed"), [(20, 0), (33, 2**31 - 2), (500, 3)])
def test_torch_k_means_matches_faiss(monkeypatch, tmp_path, centroid_count, seed):
    settings = DatastoreSettings(vokens=centroid_count, iterations=4, seed=seed)
    expected = fit_centroids(SAMPLE, settings, Context({}, tmp_path))
    use_torch_iterations(monkeypatch)

    actual = fit_centroids(SAMPLE, settings, Context({}, tmp_path))

    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("library", ["faiss", "torch"])
@pytest.mark.parametrize("interruption", ["stop", "kill"])
def test_fit_centroids_resumes_with_equal_result(monkeypatch, tmp_path, library, interruption):
    if library == "torch":
        use_torch_iterations(monkeypatch)
    settings = DatastoreSettings(vokens=20, iterations=5)
    expected = fit_centroids(SAMPLE, settings, Context({}, tmp_path / "uninterrupted"))
    iterations = []

    def record_iteration(iteration, total, phase):
        iterations.append(iteration)

    def exit_at_third_iteration(iteration, total, phase):
        if iteration == 2:
            raise SystemExit
        iterations.append(iteration)

    first = Context({}, tmp_path / "first", on_progress=record_iteration)
    if interruption == "stop":
        first.stop_requested = lambda: len(iterations) == 2
    else:
        first.on_progress = exit_at_third_iteration
        first.checkpoint_seconds = 0
    with pytest.raises((StageStopped, SystemExit)):
        fit_centroids(SAMPLE, settings, first)
    second = Context({}, tmp_path / "second", [first.directory], on_progress=record_iteration)
    actual = fit_centroids(SAMPLE, settings, second)

    assert has_saved_progress(first.directory, [])
    assert iterations == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("neighbor_count", [1, 10, 500])
def test_torch_search_matches_faiss_and_plain_distances(neighbor_count):
    queries = np.random.default_rng(1).standard_normal((20, 6), np.float32)

    distances, rows = clustering.create_torch_search(SAMPLE, "cpu")(queries, neighbor_count)

    faiss_distances, faiss_rows = faiss.knn(queries, SAMPLE, neighbor_count)
    np.testing.assert_allclose(distances, faiss_distances, atol=1e-4)
    np.testing.assert_array_equal(np.sort(rows), np.sort(faiss_rows))
    plain_distances = np.square(queries[:, None] - SAMPLE[rows]).sum(axis=2)
    np.testing.assert_allclose(distances, plain_distances, atol=1e-4)


def test_assign_distinct_rows_prefers_nearest_centroid():
    sample = np.float32([[0], [1], [10]])
    centroids = np.float32([[0.3], [0.1], [0.2]])

    assert assign_distinct_rows(centroids, sample).tolist() == [1, 0, 2]


def test_assign_distinct_rows_retries_with_more_neighbors():
    sample = np.arange(30, dtype=np.float32)[:, None]
    identical_centroids = np.zeros((20, 1), np.float32)

    assert sorted(assign_distinct_rows(identical_centroids, sample)) == list(range(20))
