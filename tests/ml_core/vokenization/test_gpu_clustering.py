"""k-means and the nearest-image search on CUDA, against FAISS on the CPU."""

import numpy as np
import pytest
import torch

from ml_core.pipeline.context import Context
from ml_core.vokenization import k_means
from ml_core.vokenization.clustering import assign_distinct_rows, fit_centroids
from ml_core.vokenization.settings import DatastoreSettings

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
]


@pytest.mark.parametrize("sample_fraction", [0.5, 0], ids=["on the GPU", "in chunks"])
def test_clustering_matches_cpu_and_repeats_exactly(monkeypatch, tmp_path, sample_fraction):
    monkeypatch.setattr(k_means, "GPU_SAMPLE_FRACTION", sample_fraction)
    monkeypatch.setattr(k_means, "ROWS_PER_CHUNK", 300)
    sample = np.random.default_rng(0).standard_normal((1000, 16), np.float32)
    settings = DatastoreSettings(vokens=40, iterations=4)
    gpu_context = Context({}, tmp_path, device="cuda")
    expected = fit_centroids(sample, settings, Context({}, tmp_path))

    actual = fit_centroids(sample, settings, gpu_context)

    np.testing.assert_allclose(actual, expected, atol=1e-5)
    np.testing.assert_array_equal(actual, fit_centroids(sample, settings, gpu_context))
    np.testing.assert_array_equal(
        assign_distinct_rows(expected, sample, "cuda"), assign_distinct_rows(expected, sample)
    )
