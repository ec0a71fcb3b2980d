"""Prefetching, normalization on the device and batched JPEG decoding, against timm's pipeline."""

import numpy as np
import pytest
import timm
import torch

from ml_core.core.gpu_options import GPU_OPTIONS_VARIABLE
from ml_core.core.images import decode_image
from ml_core.errors import UserError
from ml_core.pipeline.context import StageStopped
from ml_core.vision import backbone as backbone_module
from ml_core.vision.backbone import Backbone, should_decode_on_device
from tests.ml_core.vision import image_files


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return image_files.save_timm_backbone(tmp_path_factory.mktemp("backbone"))


def compute_plain_features(model, files):
    network = Backbone(model, "fp32", "cpu").network
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network.module))
    pixels = [transform(decode_image(data, network.size_before_crop)) for data in files]
    with torch.no_grad():
        batch = torch.stack(pixels).to(memory_format=torch.channels_last)
        return network.module(batch).half().numpy()


@pytest.mark.parametrize("image_count", [1, 9])
def test_backbone_equals_timm_pipeline_exactly(model, monkeypatch, image_count):
    monkeypatch.setattr(backbone_module, "IMAGES_PER_TRANSFER", 4)
    files = (image_files.PLAIN_FILES + image_files.OTHER_FILES)[:image_count]
    backbone = Backbone(model, "fp32", "cpu")

    actual = backbone.compute_features([backbone.preprocess_image(data) for data in files])

    np.testing.assert_array_equal(actual, compute_plain_features(model, files))


def test_jpeg_decoder_takes_only_plain_files_and_matches_pillow(model):
    backbone = Backbone(model, "fp32", "cpu")
    decoder = backbone.create_jpeg_decoder()

    assert [decoder.read_image(data).ndim for data in image_files.PLAIN_FILES] == [1] * 3
    assert [decoder.read_image(data).ndim for data in image_files.OTHER_FILES] == [3] * 6
    image_files.assert_decoder_matches_pillow(backbone)


@pytest.mark.parametrize("decodes_on_device", [False, True])
def test_prefetching_stage_matches_plain_features_across_resume(
    model, monkeypatch, tmp_path, decodes_on_device
):
    monkeypatch.setitem(backbone_module.PREFETCH_DEPTHS, "cpu", 2)
    monkeypatch.setattr(backbone_module, "BATCHES_PER_CHUNK", 2)
    monkeypatch.setattr(backbone_module, "should_decode_on_device", lambda _: decodes_on_device)
    corpus = image_files.import_image_corpus(tmp_path)
    chunk_indices = []
    with pytest.raises(StageStopped):
        image_files.extract_features(
            model,
            corpus,
            tmp_path / "stopped",
            on_progress=lambda index, total, phase: chunk_indices.append(index),
            stop_requested=lambda: bool(chunk_indices),
        )

    actual = image_files.extract_features(
        model, corpus, tmp_path / "resumed", previous_attempts=[tmp_path / "stopped"]
    )

    expected = compute_plain_features(model, map(corpus.image, range(3, 40)))
    np.testing.assert_allclose(actual, expected, atol=0.01 * expected.max())


def test_jpeg_decoding_needs_gpu_and_option(monkeypatch):
    monkeypatch.delenv(GPU_OPTIONS_VARIABLE, raising=False)
    assert not should_decode_on_device("cuda")
    monkeypatch.setenv(GPU_OPTIONS_VARIABLE, "concurrent-fine-tuning jpeg-decoding")
    assert should_decode_on_device("cuda")
    assert not should_decode_on_device("cpu")
    monkeypatch.setenv(GPU_OPTIONS_VARIABLE, "jpeg")
    with pytest.raises(UserError, match=r"'jpeg'.*jpeg-decoding and concurrent-fine-tuning"):
        should_decode_on_device("cuda")
