"""Decoding and cropping a batch of JPEG files on the model's device, with nvJPEG on a GPU."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.io import ImageReadMode, decode_jpeg

from ml_core.core.images import is_plain_jpeg
from ml_core.vision.networks import PIXELS, ImageInputs, TimmNetwork


class JpegDecoder:
    """Prepares the inputs of `network` on `device`. Pillow decodes all but plain JPEG files."""

    def __init__(self, network: TimmNetwork, device: str) -> None:
        self._network = network
        self._device = device
        self._stream = None if device == "cpu" else torch.cuda.Stream()

    def read_image(self, data: bytes) -> Tensor:
        """Return the bytes of a plain JPEG file, [bytes], or else the image's cropped pixels."""
        if is_plain_jpeg(data, at_least=self._network.size_before_crop):
            return torch.frombuffer(bytearray(data), dtype=torch.uint8)
        return self._network.preprocess_image(data)[PIXELS]

    def decode_batch(self, images: Sequence[Tensor]) -> ImageInputs:
        """Return the batch of the results of `read_image`. Only one thread may call this."""
        if self._stream is None:
            return {PIXELS: self._decode_and_stack(images)}
        # nvJPEG writes on a stream of its own. Memory from the default stream's pool could still
        # be in use by the model's queued kernels.
        with torch.cuda.stream(self._stream):
            pixels = self._decode_and_stack(images)
        self._stream.synchronize()
        pixels.record_stream(torch.cuda.default_stream())
        return {PIXELS: pixels}

    def _decode_and_stack(self, images: Sequence[Tensor]) -> Tensor:
        files = [image for image in images if image.ndim == 1]
        decoded_images = iter(decode_jpeg(files, ImageReadMode.RGB, self._device) if files else [])
        crops = []
        for image in images:
            if image.ndim == 1:
                crops.append(self._network.crop_image(next(decoded_images)))
            else:
                crops.append(image.to(self._device))
        return torch.stack(crops)
