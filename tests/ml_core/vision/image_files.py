"""Image files of each kind that the JPEG decoder must tell apart, and a tiny timm backbone."""

import io

import numpy as np
import timm
import torch
from PIL import ExifTags, Image
from timm.models._hub import save_for_hf

from ml_core.importing.importer import import_corpus
from ml_core.pipeline.context import Context
from ml_core.pipeline.plan import PlanContext
from ml_core.vision.backbone import extract_image_features
from ml_core.vision.features import FEATURES_FILE
from ml_core.vision.stages import ImageFeatureSettings, resolve_backbone


def encode_image(size, mode="RGB", image_format="JPEG", **options):
    noise = np.random.default_rng(size).integers(256, size=(5, 7, 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(noise).resize(size).convert(mode).save(buffer, image_format, **options)
    return buffer.getvalue()


def create_rotation_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


PLAIN_FILES = [
    encode_image((240, 190)),
    encode_image((51, 90), subsampling="4:4:4"),
    encode_image((200, 300), progressive=True),
]
OTHER_FILES = [
    encode_image((100, 80), exif=create_rotation_exif()),
    encode_image((101, 80), mode="CMYK"),
    encode_image((102, 80), mode="L"),
    encode_image((103, 80), mode="RGBA", image_format="PNG"),
    encode_image((104, 80), keep_rgb=True),
    encode_image((700, 600)),  # is decoded at a reduced size
]


def import_image_corpus(directory):
    """Return a captions corpus of 40 images, of which every third is a PNG file."""
    source_directory = directory / "source"
    source_directory.mkdir()
    rows = ["image,language,caption"]
    for index in range(40):
        image_format = "JPEG" if index % 3 else "PNG"
        file_name = f"{index}.{image_format.lower()}"
        data = encode_image((60 + index, 70), image_format=image_format)
        (source_directory / file_name).write_bytes(data)
        rows.append(f"{file_name},en,noise number {index}")
    manifest_path = source_directory / "manifest.csv"
    manifest_path.write_text("\n".join(rows))
    return import_corpus("captions", [manifest_path], directory / "corpus")


def save_timm_backbone(directory):
    torch.manual_seed(0)
    save_for_hf(timm.create_model("test_resnet.r160_in1k"), directory, safe_serialization=True)
    return resolve_backbone(PlanContext({}), str(directory), "image")


def extract_features(backbone, corpus, directory, **context_options):
    """Run the stage on images 3 to 39 of `corpus`, and return their features in fp32."""
    settings = ImageFeatureSettings(backbone=backbone, precision="fp32", start=3, stop=40)
    context = Context({"images": corpus}, directory, **context_options)
    extract_image_features(settings, context)
    return np.load(context.output / FEATURES_FILE).astype(np.float32)


def assert_decoder_matches_pillow(backbone):
    """Decoders round and upsample colors differently, so plain files are only nearly equal."""
    decoder = backbone.create_jpeg_decoder()
    for files in (OTHER_FILES[:3] + PLAIN_FILES + OTHER_FILES[3:], OTHER_FILES):
        (batch,) = decoder.decode_batch([decoder.read_image(data) for data in files]).values()
        for data, actual in zip(files, batch.cpu(), strict=True):
            (expected,) = backbone.preprocess_image(data).values()
            mean_difference = (actual.float() - expected.float()).abs().mean()
            assert mean_difference <= (2 if data in PLAIN_FILES else 0)
