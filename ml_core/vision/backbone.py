"""The pooled features of a frozen image model: g in Muraoka et al., and c in Nguyen et al."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch

from ml_core.core.fields import Precision
from ml_core.core.gpu_options import GpuOption, read_gpu_options
from ml_core.core.ranges import split_range
from ml_core.pipeline.context import Context
from ml_core.pipeline.model_references import ModelRef
from ml_core.pipeline.resumable import write_array_resumably
from ml_core.pipeline.scores import Scores
from ml_core.training.precision import autocast
from ml_core.training.prefetch import prefetch_items
from ml_core.training.transfer import copy_to_device
from ml_core.vision.features import FEATURES_FILE
from ml_core.vision.jpeg_decoding import JpegDecoder
from ml_core.vision.networks import ImageInputs, TimmNetwork, load_network
from ml_core.vision.stages import IMAGE_COUNT, ImageFeatureSettings

BATCH_SIZES = {"cpu": 8, "cuda": 256}
PREFETCH_DEPTHS = {"cpu": 0, "cuda": 2}  # on a CPU, decoding would compete with the model
BATCHES_PER_CHUNK = 8  # a stopped job resumes at a chunk boundary
IMAGES_PER_TRANSFER = 16  # so that each transfer is small enough for pinned memory


class Backbone:
    """A pretrained image model without its classifier, and its preprocessing."""

    def __init__(self, model: ModelRef, precision: Precision, device: str) -> None:
        self.device = device
        self.precision = precision
        self.network = load_network(model.fetch_directory())
        self.network.module.to(device, memory_format=torch.channels_last)
        self.feature_size = self.network.feature_size

    def preprocess_image(self, data: bytes) -> ImageInputs:
        """Decode the image file `data` to the network's inputs."""
        return self.network.preprocess_image(data)

    def stack_images(self, images: Iterable[ImageInputs]) -> ImageInputs:
        """Return preprocessed `images` as a batch on the device, without waiting for the device."""
        remaining_images = iter(images)
        parts = []
        while part_images := list(islice(remaining_images, IMAGES_PER_TRANSFER)):
            part = {}
            for name in part_images[0]:
                # torch.stack would wake a thread pool, which competes with the decoding threads.
                array = np.stack([image[name].numpy() for image in part_images])
                part[name] = copy_to_device(array, self.device)
            parts.append(part)
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    @torch.inference_mode()
    def compute_batch_features(self, batch: ImageInputs) -> np.ndarray:
        """Return the features of a `batch` on the device: [images, feature_size] in fp16."""
        with autocast(self.device, self.precision):
            return self.network.compute_features(batch).half().cpu().numpy()

    def compute_features(self, images: Sequence[ImageInputs]) -> np.ndarray:
        """Return the features of preprocessed `images`: [len(images), feature_size] in fp16."""
        return self.compute_batch_features(self.stack_images(images))

    def create_jpeg_decoder(self) -> JpegDecoder | None:
        """Return None if the network's preprocessing needs Pillow's images."""
        if isinstance(self.network, TimmNetwork) and self.network.can_crop_tensors:
            return JpegDecoder(self.network, self.device)
        return None


def should_decode_on_device(device: str) -> bool:
    return device != "cpu" and GpuOption.JPEG_DECODING in read_gpu_options()


def extract_image_features(settings: ImageFeatureSettings, context: Context) -> Scores:
    """Write the features of the corpus's images from `settings.start` up to `settings.stop`."""
    corpus = context.corpus("images")
    image_count = settings.stop - settings.start
    backbone = Backbone(settings.backbone, settings.precision, context.device)
    decoder = backbone.create_jpeg_decoder() if should_decode_on_device(context.device) else None
    device_type = torch.device(context.device).type
    batch_size = BATCH_SIZES[device_type]
    batch_rows = split_range(image_count, batch_size)

    def load_batch(batch_index: int) -> ImageInputs:
        image_files = (corpus.image(settings.start + row) for row in batch_rows[batch_index])
        if decoder is None:
            return backbone.stack_images(executor.map(backbone.preprocess_image, image_files))
        return decoder.decode_batch(list(executor.map(decoder.read_image, image_files)))

    def write_chunk(features: np.ndarray, chunk_rows: range) -> None:
        for start in chunk_rows[::batch_size]:
            batch = get_batch(start // batch_size)
            features[start : start + batch_size] = backbone.compute_batch_features(batch)

    with (
        ThreadPoolExecutor(torch.get_num_threads()) as executor,
        prefetch_items(load_batch, len(batch_rows), PREFETCH_DEPTHS[device_type]) as get_batch,
    ):
        write_array_resumably(
            context,
            file_name=FEATURES_FILE,
            shape=(image_count, backbone.feature_size),
            dtype=np.float16,
            chunks=split_range(image_count, batch_size * BATCHES_PER_CHUNK),
            write_chunk=write_chunk,
        )
    return {IMAGE_COUNT: image_count}
