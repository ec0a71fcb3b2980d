"""Decoding images of any common mode to RGB, and creating thumbnails."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from enum import StrEnum

from PIL import ExifTags, Image, ImageOps, JpegImagePlugin

from ml_core.errors import UserError

MAX_PIXELS = 80_000_000
SUPPORTED_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]
THUMBNAIL_QUALITY = 88
VALIDATION_SIZE = 32  # in pixels: a JPEG is validated faster at a reduced size
LARGE_IMAGE_PIXELS = 8_000_000
UPRIGHT_ORIENTATION = 1
ADOBE_YCBCR_TRANSFORM = 1
UNCOMMON_SUBSAMPLING = -1  # from Pillow, for all but 4:4:4, 4:2:2 and 4:2:0 in three channels

# One thread and not a lock, because malloc keeps the freed pixels of each thread that decodes.
_LARGE_IMAGE_EXECUTOR = ThreadPoolExecutor(1)


class ImageErrorReason(StrEnum):
    """Why an image cannot be used. The values appear in stored manifests."""

    MISSING = "missing"
    BROKEN = "broken"
    OVERSIZED = "oversized"


class InvalidImageError(UserError):
    """An image that cannot be decoded, with the `reason` for callers that count such images."""

    def __init__(self, message: str, reason: ImageErrorReason) -> None:
        super().__init__(message)
        self.reason = reason


def decode_image(data: bytes, at_least: int | None = None) -> Image.Image:
    """Decode `data` to RGB, with its EXIF orientation applied and transparency made white.

    Args:
        at_least: If set, a large JPEG is decoded at a reduced size, with sides of at least this
            many pixels.

    Raises:
        InvalidImageError: `data` is corrupt, is in an unsupported format, or has more than
            `MAX_PIXELS` pixels.
    """
    with _convert_decoding_errors():
        image = _open_image(data, at_least)
        ImageOps.exif_transpose(image, in_place=True)
        return _convert_to_rgb(image)


def is_plain_jpeg(data: bytes, at_least: int) -> bool:
    """Return whether `data` is a common YCbCr JPEG that `decode_image` would only decode.

    It would rotate an image with an EXIF orientation, and reduce one far larger than `at_least`.
    """
    with _convert_decoding_errors():
        image = _open_image(data, at_least=None)
        if image.format != "JPEG" or JpegImagePlugin.get_sampling(image) == UNCOMMON_SUBSAMPLING:
            return False
        orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT_ORIENTATION)
        transform = image.info.get("adobe_transform", ADOBE_YCBCR_TRANSFORM)
        full_size = image.size
        image.draft("RGB", (at_least, at_least))
        return (
            orientation == UPRIGHT_ORIENTATION
            and transform == ADOBE_YCBCR_TRANSFORM
            and image.size == full_size
            and image.width * image.height <= LARGE_IMAGE_PIXELS
        )


def validate_image(data: bytes) -> None:
    """Raise InvalidImageError if `decode_image` would. This needs less time and memory.

    Threads validate at most one large image at a time.
    """
    with _convert_decoding_errors():
        image = _open_image(data, at_least=VALIDATION_SIZE)
        if image.width * image.height > LARGE_IMAGE_PIXELS:
            _LARGE_IMAGE_EXECUTOR.submit(_decode_and_discard, image).result()
        else:
            _decode_and_discard(image)


def _decode_and_discard(image: Image.Image) -> None:
    with closing(image):
        first_pixel = image.crop((0, 0, 1, 1))  # decodes all pixels
    _convert_to_rgb(ImageOps.exif_transpose(first_pixel))


def _open_image(data: bytes, at_least: int | None) -> Image.Image:
    """Read the header of the image in `data`, and none of its pixels."""
    image = Image.open(io.BytesIO(data), formats=SUPPORTED_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise _create_oversized_error()
    if at_least:
        image.draft("RGB", (at_least, at_least))
    return image


@contextmanager
def _convert_decoding_errors() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise _create_oversized_error() from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InvalidImageError(
            "This is not a whole JPEG, PNG, WebP, GIF, BMP or TIFF image.", ImageErrorReason.BROKEN
        ) from error


def _create_oversized_error() -> InvalidImageError:
    message = f"The image has more than {MAX_PIXELS:,} pixels."
    return InvalidImageError(message, ImageErrorReason.OVERSIZED)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits per pixel, which `convert` would clip to white
        image = image.convert("I").point(lambda value: value / 256)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")


def create_thumbnail(data: bytes, size: int) -> bytes:
    """Re-encode `data` as a JPEG with sides of at most `size` pixels.

    Pages serve these thumbnails, and never the bytes that a user uploaded.
    """
    image = decode_image(data, at_least=size)
    if image.width > size * image.height:  # `thumbnail` would round the height down to 0
        image = image.resize((size, 1))
    image.thumbnail((size, size))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=THUMBNAIL_QUALITY)
    return buffer.getvalue()
