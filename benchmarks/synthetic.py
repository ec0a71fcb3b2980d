"""Inputs that need no network: models with random weights at the papers' sizes, and random text.

Sentence lengths in tokens are log-normal, with the median and spread of the real files.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import tokenizers
import transformers
from PIL import Image
from timm.models._hub import save_for_hf

from benchmarks.fixtures import (
    CAPTIONS_FILE,
    CHINESE_DEV_FILE,
    CHINESE_TEST_FILE,
    NLI_DEV_FILE,
    NLI_TRAIN_FILE,
    PAIRS_DIRECTORY,
    TEXT_FILE,
)

WORD_COUNT = 119_000
CHINESE_CHARACTER_COUNT = 3000
FIRST_CHINESE_CODE_POINT = 0x4E00
TEXT_LINE_COUNT = 10_000
IMAGE_COUNT = 2100
IMAGE_SIZE = (320, 240)
CAPTIONS_PER_LANGUAGE = 5
PARADIGM_COUNT = 67
PAIRS_PER_PARADIGM = 100
MINIMAL_PAIR_VOCABULARY_SIZE = 20_000  # words that every model has
NLI_LABELS = ["entailment", "neutral", "contradiction"]
SPECIAL_TOKENS = {  # in the order of their ids
    "bos_token": "<s>",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "mask_token": "<mask>",
}


class SentenceDistribution(NamedTuple):
    median_length: float
    log_length_std: float
    is_chinese: bool = False


TEXT_SENTENCES = SentenceDistribution(20, 0.75)
CAPTIONS = SentenceDistribution(14, 0.22)
MINIMAL_PAIRS = SentenceDistribution(10, 0.3)
# Premises and hypotheses.
ENGLISH_NLI = (SentenceDistribution(24, 0.65), SentenceDistribution(13, 0.4))
CHINESE_NLI = (
    SentenceDistribution(32, 0.5, is_chinese=True),
    SentenceDistribution(15, 0.35, is_chinese=True),
)
NLI_FILES = [  # with their row counts and distributions
    (NLI_TRAIN_FILE, 10_000, ENGLISH_NLI),
    (NLI_DEV_FILE, 300, ENGLISH_NLI),
    (CHINESE_DEV_FILE, 300, CHINESE_NLI),
    (CHINESE_TEST_FILE, 5000, CHINESE_NLI),
]


def write_corpora(data_directory: Path) -> None:
    """Write a synthetic version of each file in `fixtures.CORPUS_SOURCES`."""
    generator = np.random.default_rng(0)
    text_lines = [sample_sentence(TEXT_SENTENCES, generator) for _ in range(TEXT_LINE_COUNT)]
    write_lines(data_directory / TEXT_FILE, text_lines)

    for file_name, row_count, distributions in NLI_FILES:
        rows = sample_nli_rows(row_count, distributions, generator)
        write_lines(data_directory / file_name, rows)

    _write_captions(data_directory / CAPTIONS_FILE, generator)
    _write_minimal_pairs(data_directory / PAIRS_DIRECTORY / "en.csv", generator)


def write_models(directory: Path) -> dict[str, str]:
    """Write a random model for each key of `fixtures.HUB_MODELS`, and return their directories."""
    text_configs = {
        "xlmr": transformers.XLMRobertaConfig(
            vocab_size=250_002, max_position_embeddings=514, type_vocab_size=1
        ),
        "mbert": transformers.BertConfig(vocab_size=119_547, pad_token_id=1),
        "bert": transformers.BertConfig(pad_token_id=1),
        "gpt2": transformers.GPT2Config(),
    }
    for name, config in text_configs.items():
        transformers.AutoModelForPreTraining.from_config(config).save_pretrained(directory / name)
        write_tokenizer(directory / name, config.vocab_size, is_causal=name == "gpt2")
    language_models = _create_language_models()
    for name, language_model in language_models.items():
        language_model.save_pretrained(directory / name)
        vocabulary_size = language_model.config.vocab_size
        write_tokenizer(directory / name, vocabulary_size, is_causal=name == "llama")
    resnet = timm.create_model("resnet50.tv_in1k")
    save_for_hf(resnet, directory / "resnet", safe_serialization=True)
    return {name: str(directory / name) for name in (*text_configs, *language_models, "resnet")}


def _create_language_models() -> dict[str, Any]:
    """Return models of the shapes of ModernBERT-base and SmolLM2-135M, with their heads."""
    llama_config = transformers.LlamaConfig(
        vocab_size=49_152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    modernbert_config = transformers.ModernBertConfig(pad_token_id=1)
    return {
        "modernbert": transformers.ModernBertForMaskedLM(modernbert_config),
        "llama": transformers.LlamaForCausalLM(llama_config),
    }


@cache
def _format_word(rank: int, is_chinese: bool) -> str:
    """Return a word that is a single token: a few letters, or one Chinese character."""
    if is_chinese:
        return chr(FIRST_CHINESE_CODE_POINT + rank % CHINESE_CHARACTER_COUNT)
    return "".join(chr(ord("a") + int(digit)) for digit in str(rank))


def _sample_word_count(distribution: SentenceDistribution, generator: np.random.Generator) -> int:
    length = generator.lognormal(np.log(distribution.median_length), distribution.log_length_std)
    return max(1, round(length))


def sample_sentence(distribution: SentenceDistribution, generator: np.random.Generator) -> str:
    word_count = _sample_word_count(distribution, generator)
    ranks = WORD_COUNT ** (generator.random(word_count) ** 2)  # a few frequent words, many rare
    return " ".join(_format_word(int(rank), distribution.is_chinese) for rank in ranks)


def sample_nli_rows(
    row_count: int,
    distributions: tuple[SentenceDistribution, SentenceDistribution],
    generator: np.random.Generator,
) -> list[str]:
    """Return tab-separated rows of a premise, a hypothesis and a label."""
    premises, hypotheses = distributions
    rows = []
    for row_index in range(row_count):
        premise = sample_sentence(premises, generator)
        hypothesis = sample_sentence(hypotheses, generator)
        label = NLI_LABELS[row_index % len(NLI_LABELS)]
        rows.append(f"{premise}\t{hypothesis}\t{label}")
    return rows


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")


def _write_captions(manifest_path: Path, generator: np.random.Generator) -> None:
    """Write the manifest and, beside it, JPEG images of upscaled noise."""
    rows = [
        f"{image_index}.jpg,{language},{sample_sentence(CAPTIONS, generator)}"
        for image_index in range(IMAGE_COUNT)
        for language in ["en", "es"] * CAPTIONS_PER_LANGUAGE
    ]
    write_lines(manifest_path, ["image,language,caption", *rows])
    for image_index in range(IMAGE_COUNT):
        noise = generator.integers(256, size=(12, 16, 3), dtype=np.uint8)
        image = Image.fromarray(noise).resize(IMAGE_SIZE)
        image.save(manifest_path.with_name(f"{image_index}.jpg"))


def _write_minimal_pairs(path: Path, generator: np.random.Generator) -> None:
    """Write pairs of sentences that differ in one word."""
    rows = []
    for paradigm_index in range(PARADIGM_COUNT):
        for _ in range(PAIRS_PER_PARADIGM):
            word_count = _sample_word_count(MINIMAL_PAIRS, generator)
            ranks = generator.integers(MINIMAL_PAIR_VOCABULARY_SIZE, size=word_count)
            words = [_format_word(rank, is_chinese=False) for rank in ranks]
            acceptable = " ".join(words)
            changed_index = generator.integers(word_count)
            words[changed_index] = _format_word(ranks[changed_index] + 1, is_chinese=False)
            rows.append(f"{acceptable},{' '.join(words)},{paradigm_index}")
    write_lines(path, ["acceptable,unacceptable,paradigm", *rows])


def write_tokenizer(directory: Path, vocabulary_size: int, is_causal: bool) -> None:
    characters = [_format_word(rank, is_chinese=True) for rank in range(CHINESE_CHARACTER_COUNT)]
    words = [_format_word(rank, is_chinese=False) for rank in range(vocabulary_size)]
    tokens = [*SPECIAL_TOKENS.values(), *characters, *words][:vocabulary_size]
    token_ids = {token: token_id for token_id, token in enumerate(tokens)}

    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(token_ids, unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if not is_causal:
        backend.post_processor = tokenizers.processors.RobertaProcessing(
            ("</s>", token_ids["</s>"]), ("<s>", token_ids["<s>"])
        )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        cls_token="<s>",
        sep_token="</s>",
        **SPECIAL_TOKENS,
    )
    tokenizer.save_pretrained(directory)
