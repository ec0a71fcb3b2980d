"""Frozen image models of timm and of transformers, each with its own preprocessing."""

from pathlib import Path
from typing import Any, Protocol

import timm
import torch
import transformers
from PIL import Image
from torch import Tensor

from ml_core.core.images import decode_image
from ml_core.errors import UserError
from ml_core.pipeline.model_files import CONFIG_FILE, read_config
from ml_core.training.pretrained_weights import load_weights
from ml_core.vision.model_types import VISION_MODEL_TYPES, is_timm_config

PIXELS = "pixel_values"
MAX_PIXEL_VALUE = 255
BLANK_IMAGE_SIZE = (64, 64)

ImageInputs = dict[str, Tensor]  # a model's arguments, by name


class ImageNetwork(Protocol):
    module: Any
    feature_size: int

    def preprocess_image(self, data: bytes) -> ImageInputs:
        """Decode the image file `data` to the model's inputs, without a batch dimension."""

    def compute_features(self, batch: ImageInputs) -> Tensor:
        """Return the pooled vector of each image: [images, feature_size]."""


class TimmNetwork:
    """A timm model without its classifier.

    Its input is [height, width, channels] in uint8, and is normalized on the model's device.

    Attributes:
        can_crop_tensors: Whether `crop_image` accepts a tensor.
    """

    def __init__(self, directory: Path) -> None:
        module = timm.create_model(f"local-dir:{directory}", pretrained=True, num_classes=0)
        data_config = timm.data.resolve_model_data_config(module)
        self.module = module.eval()
        self.transform = timm.data.create_transform(**data_config, normalize=False)
        self.can_crop_tensors = data_config["crop_mode"] != "border"
        self.size_before_crop = int(max(data_config["input_size"]) / data_config["crop_pct"])
        self.feature_size = int(getattr(module, "head_hidden_size", 0) or module.num_features)
        self._mean = torch.tensor(data_config["mean"])
        self._std = torch.tensor(data_config["std"])

    def crop_image(self, image: Image.Image | Tensor) -> Tensor:
        """Resize and crop `image`, which as a tensor is [channels, height, width] in uint8."""
        return self.transform(image).permute(1, 2, 0)

    def preprocess_image(self, data: bytes) -> ImageInputs:
        return {PIXELS: self.crop_image(decode_image(data, at_least=self.size_before_crop))}

    def compute_features(self, batch: ImageInputs) -> Tensor:
        pixels = batch[PIXELS].float().div_(MAX_PIXEL_VALUE)
        pixels.sub_(self._mean.to(pixels.device)).div_(self._std.to(pixels.device))
        return self.module(pixels.permute(0, 3, 1, 2))


class TransformersNetwork:
    """A vision model of transformers, or the vision tower of an image-text model."""

    def __init__(self, directory: Path, config: dict[str, Any]) -> None:
        self.model_type = VISION_MODEL_TYPES[config["model_type"]]
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                directory, trust_remote_code=False
            )
        except OSError as error:
            raise UserError(
                "The image encoder has no readable preprocessor_config.json. Save its image "
                "processor in the same directory."
            ) from error
        module, _ = load_weights(directory, getattr(transformers, self.model_type.class_name))
        self.module = module.requires_grad_(False)
        # Configs name the size differently, if they name it at all.
        blank_inputs = self._run_processor(Image.new("RGB", BLANK_IMAGE_SIZE))
        self.feature_size = self.compute_features(blank_inputs).shape[1]

    def _run_processor(self, image: Image.Image) -> ImageInputs:
        return dict(self.processor(images=image, return_tensors="pt"))

    def preprocess_image(self, data: bytes) -> ImageInputs:
        batch = self._run_processor(decode_image(data))
        return {name: tensor[0] for name, tensor in batch.items()}

    def compute_features(self, batch: ImageInputs) -> Tensor:
        pixels = batch[PIXELS]
        if pixels.ndim == 4:  # otherwise it is [images, patches, patch size]
            pixels = pixels.to(memory_format=torch.channels_last)
        output = self.module(**(batch | {PIXELS: pixels}))
        if self.model_type.pools_class_token:
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)  # a convolutional network's is [images, size, 1, 1]


def load_network(directory: Path) -> ImageNetwork:
    config = read_config(str(directory), directory / CONFIG_FILE)
    if is_timm_config(config):
        return TimmNetwork(directory)
    return TransformersNetwork(directory, config)
