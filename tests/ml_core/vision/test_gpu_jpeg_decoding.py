"""Image features on CUDA, with and without nvJPEG, against Pillow and the CPU."""

import numpy as np
import pytest
import torch

from ml_core.core.gpu_options import GPU_OPTIONS_VARIABLE
from ml_core.vision.backbone import BATCH_SIZES, Backbone
from tests.ml_core.vision import image_files

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
]


def test_jpeg_decoder_matches_pillow(tmp_path):
    model = image_files.save_timm_backbone(tmp_path)
    image_files.assert_decoder_matches_pillow(Backbone(model, "fp32", "cuda"))


@pytest.mark.parametrize("options", ["", "jpeg-decoding"])
def test_image_features_match_cpu(monkeypatch, tmp_path, options):
    monkeypatch.setenv(GPU_OPTIONS_VARIABLE, options)
    monkeypatch.setitem(BATCH_SIZES, "cuda", 4)
    model = image_files.save_timm_backbone(tmp_path / "model")
    corpus = image_files.import_image_corpus(tmp_path)

    actual = image_files.extract_features(model, corpus, tmp_path / "gpu", device="cuda")

    expected = image_files.extract_features(model, corpus, tmp_path / "cpu")
    np.testing.assert_allclose(actual, expected, atol=0.05 * expected.max())
