"""The sizes of the GPU benchmarks, and their generated corpora and models."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.fixtures import CAPTIONS_FILE, CorpusSource, Fixtures, create_fixtures


@dataclass(frozen=True)
class BenchmarkSize:
    """The amount of work in each row.

    Attributes:
        architecture: Of the teacher, the fine-tuned model and the pretrained arms.
        line_count: The lines of text in each of TEXT_LANGUAGES.
        study_grid: The study's learning rates for fine-tuning.
        grid_steps: The steps of each run in the grid rows.
        k_means_shape: The numbers of vectors, features and centroids.
    """

    architecture: dict[str, int]
    vocabulary_size: int
    image_model: str
    image_count: int
    line_count: int
    voken_count: int
    vokenizer: dict[str, int]
    pretraining: dict[str, int]
    study_grid: list[float]
    study_training_rows: int
    grid_steps: int
    k_means_shape: tuple[int, int, int]


SIZES = {
    "full": BenchmarkSize(
        architecture={"layers": 12, "hidden_size": 768, "heads": 12, "intermediate_size": 3072},
        vocabulary_size=250_002,
        image_model="resnext101_32x8d.tv_in1k",
        image_count=20_000,
        line_count=40_000,
        voken_count=5000,
        vokenizer={"held_out_images": 1000},
        pretraining={"steps": 150, "warmup_steps": 15},
        study_grid=[1e-5, 2e-5, 3e-5],
        study_training_rows=1600,
        grid_steps=1500,
        k_means_shape=(1_000_000, 2048, 50_000),
    ),
    "tiny": BenchmarkSize(
        architecture={"layers": 4, "hidden_size": 16, "heads": 2, "intermediate_size": 32},
        vocabulary_size=4000,
        image_model="test_resnet.r160_in1k",
        image_count=100,
        line_count=200,
        voken_count=10,
        vokenizer={"held_out_images": 20, "epochs": 2, "batch_size": 64},
        pretraining={"steps": 4, "warmup_steps": 1, "batch_size": 4},
        study_grid=[1e-5, 2e-5],
        study_training_rows=16,
        grid_steps=12,
        k_means_shape=(2000, 32, 50),
    ),
}
FINE_TUNING_BATCH_SIZE = 4
TEXT_LANGUAGES = ["en", "sw", "ur"]
TEXT_FILES = [f"text/{language}/sample.txt" for language in TEXT_LANGUAGES]
NLI_FILES = ["nli/train-en.tsv", "nli/dev-en.tsv", "nli/test-en.tsv"]
CORPUS_SOURCES = {
    "captions": CorpusSource("captions", [CAPTIONS_FILE]),
    "text": CorpusSource("text", TEXT_FILES[:1]),
    "multilingual-text": CorpusSource("text", TEXT_FILES),
    "nli": CorpusSource("classification", NLI_FILES),
}
CAPTIONS_PER_IMAGE = 3
IMAGE_SHORT_SIDE = 256
IMAGE_LONG_SIDES = (256, 456)  # the range, in pixels
NOISE_SHAPE = (48, 64, 3)  # of an image before it is upscaled


def prepare_inputs(directory: Path, size: BenchmarkSize) -> Fixtures:
    """Generate the models "xlmr" and "resnet" and the CORPUS_SOURCES in `directory`."""
    data_directory = directory / "data"
    _write_texts(data_directory, size)
    with ThreadPoolExecutor() as executor:
        image_directory = (data_directory / CAPTIONS_FILE).parent
        image_indices = range(size.image_count)
        list(executor.map(lambda index: _write_image(image_directory, index), image_indices))
    return create_fixtures(
        directory,
        data_directory=data_directory,
        corpus_sources=CORPUS_SOURCES,
        models=_write_models(directory / "models", size),
    )


def _write_texts(data_directory: Path, size: BenchmarkSize) -> None:
    from benchmarks import synthetic

    generator = np.random.default_rng(0)
    for file_name in TEXT_FILES:
        lines = [
            synthetic.sample_sentence(synthetic.TEXT_SENTENCES, generator)
            for _ in range(size.line_count)
        ]
        synthetic.write_lines(data_directory / file_name, lines)

    training_rows = size.grid_steps * FINE_TUNING_BATCH_SIZE
    row_counts = [training_rows, training_rows // 4, training_rows // 4]
    for file_name, row_count in zip(NLI_FILES, row_counts, strict=True):
        rows = synthetic.sample_nli_rows(row_count, synthetic.ENGLISH_NLI, generator)
        synthetic.write_lines(data_directory / file_name, rows)

    captions = [
        f"{image_index}.jpg,en,{synthetic.sample_sentence(synthetic.CAPTIONS, generator)}"
        for image_index in range(size.image_count)
        for _ in range(CAPTIONS_PER_IMAGE)
    ]
    synthetic.write_lines(data_directory / CAPTIONS_FILE, ["image,language,caption", *captions])


def _write_image(directory: Path, image_index: int) -> None:
    """Write a JPEG of upscaled noise. Widths vary, as those of photographs do."""
    generator = np.random.default_rng(image_index)
    noise = generator.integers(256, size=NOISE_SHAPE, dtype=np.uint8)
    width = int(generator.integers(*IMAGE_LONG_SIDES))
    Image.fromarray(noise).resize((width, IMAGE_SHORT_SIDE)).save(directory / f"{image_index}.jpg")


def _write_models(directory: Path, size: BenchmarkSize) -> dict[str, str]:
    import timm
    import transformers
    from timm.models._hub import save_for_hf

    from benchmarks import synthetic

    config = transformers.XLMRobertaConfig(
        vocab_size=size.vocabulary_size,
        num_hidden_layers=size.architecture["layers"],
        hidden_size=size.architecture["hidden_size"],
        num_attention_heads=size.architecture["heads"],
        intermediate_size=size.architecture["intermediate_size"],
        max_position_embeddings=514,
        type_vocab_size=1,
    )
    transformers.XLMRobertaForMaskedLM(config).save_pretrained(directory / "xlmr")
    synthetic.write_tokenizer(directory / "xlmr", size.vocabulary_size, is_causal=False)
    save_for_hf(timm.create_model(size.image_model), directory / "resnet", safe_serialization=True)
    return {name: str(directory / name) for name in ("xlmr", "resnet")}
