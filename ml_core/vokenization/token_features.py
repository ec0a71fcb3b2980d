"""The frozen text encoder's features for each token (Eq. 6), computed once and cached on disk.

A shard caches the features of its first sentences, up to a disk budget. Those of the remaining
sentences are recomputed on demand. On a GPU, features with only a few reads are not cached.
"""

import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig

from ml_core.core.ranges import divide_rounding_up, split_range
from ml_core.encoders.encoder import Encoder
from ml_core.encoders.tokenizer import load_tokenizer
from ml_core.pipeline.context import Context
from ml_core.pipeline.resumable import write_array_resumably
from ml_core.pipeline.scores import Scores
from ml_core.training.precision import DTYPES
from ml_core.training.prefetch import prefetch_items
from ml_core.training.transfer import copy_to_device
from ml_core.vokenization.shards import TokenShard, load_memory_mapped
from ml_core.vokenization.stages import MIN_GPU_READ_COUNT, FeatureCacheSettings, TeacherSettings

TOKEN_FEATURES_FILE = "features.npy"
TEACHER_FILE = "teacher.json"
SENTENCES_PER_CHUNK = 1024
# The numpy and torch dtypes of the cache, by precision. numpy has no bf16, so its bits are stored.
STORAGE_DTYPES = {"fp32": (np.float32, torch.float32), "bf16": (np.int16, torch.int16)}


def split_into_windows(token_ids: np.ndarray, max_length: int) -> list[np.ndarray]:
    """Split `token_ids` into the fewest windows of near-equal length, at most `max_length`."""
    if len(token_ids) == 0:
        return []
    if len(token_ids) <= max_length:  # the usual case, for which array_split is slow
        return [token_ids]
    return np.array_split(token_ids, divide_rounding_up(len(token_ids), max_length))


def _concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `arange(start, start + length)` for each start and length."""
    output_starts = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (starts - output_starts).repeat(lengths)


class FrozenEncoder:
    """The teacher: a token's features are its last `teacher.layers` hidden states, concatenated."""

    def __init__(self, teacher: TeacherSettings, device: str) -> None:
        directory = teacher.encoder.fetch_directory()
        self.teacher = teacher
        self.tokenizer = load_tokenizer(directory)
        self.encoder = Encoder.load(directory).freeze(teacher.precision).to(device)
        self.feature_size = self.encoder.hidden_size * teacher.layers

    def features(self, sentences: Sequence[np.ndarray]) -> Tensor:
        """Return [tokens, feature_size] for the concatenated token ids of `sentences`.

        A sentence that exceeds the encoder's maximum length is encoded in windows.
        """
        max_text_tokens = self.tokenizer.get_max_text_tokens(self.encoder.max_length)
        windows = [
            window
            for token_ids in sentences
            for window in split_into_windows(token_ids, max_text_tokens)
        ]
        sequences = [self.tokenizer.add_special_tokens(window)[0] for window in windows]
        window_lengths = np.array([len(window) for window in windows], np.int64)
        sequence_lengths = np.array([len(sequence) for sequence in sequences], np.int64)
        window_starts = window_lengths.cumsum() - window_lengths
        text_offset = self.tokenizer.get_text_offset()

        dtype = DTYPES[self.teacher.precision]
        device = self.encoder.device
        features = torch.empty(window_lengths.sum(), self.feature_size, dtype=dtype, device=device)
        batches = self.encoder.encode_in_batches(
            sequences, self.teacher.precision, layers=self.teacher.layers
        )
        for window_indices, states in batches:
            # `states` has the batch's sequences in its own order, with their special tokens.
            batch_lengths = sequence_lengths[window_indices]
            text_starts = batch_lengths.cumsum() - batch_lengths + text_offset
            text_lengths = window_lengths[window_indices]
            source_rows = _concatenate_ranges(text_starts, text_lengths)
            target_rows = _concatenate_ranges(window_starts[window_indices], text_lengths)
            text_states = states.to(dtype)[copy_to_device(source_rows, device)]
            features[copy_to_device(target_rows, device)] = text_states
        return features


@lru_cache(maxsize=1)
def load_frozen_encoder(teacher: TeacherSettings, device: str) -> FrozenEncoder:
    return FrozenEncoder(teacher, device)


def _get_sentences(shard: TokenShard, sentence_indices: range | np.ndarray) -> list[np.ndarray]:
    return [shard.ids[shard.get_token_slice(index)] for index in sentence_indices]


def get_cache_budget(settings: FeatureCacheSettings, device: str) -> int:
    """Return the bytes to cache: none if recomputing the features on `device` is cheaper."""
    if device != "cpu" and settings.read_count < MIN_GPU_READ_COUNT:
        return 0
    return settings.cache_bytes


def cache_token_features(settings: FeatureCacheSettings, context: Context) -> Scores:
    """Write the features of as many of the shard's sentences as fit in `get_cache_budget`."""
    teacher = settings.teacher
    shard = TokenShard(context.get_input_directory("tokens"))
    config = AutoConfig.from_pretrained(teacher.encoder.fetch_directory(), trust_remote_code=False)
    feature_size = config.hidden_size * teacher.layers
    numpy_dtype, torch_dtype = STORAGE_DTYPES[teacher.precision]
    bytes_per_token = feature_size * np.dtype(numpy_dtype).itemsize
    max_token_count = get_cache_budget(settings, context.device) // bytes_per_token
    # Only complete chunks are cached, so a chunk is batched the same way now and on demand.
    chunks = [
        chunk
        for chunk in split_range(len(shard), SENTENCES_PER_CHUNK)
        if shard.bounds[chunk.stop] <= max_token_count
    ]
    cached_sentence_count = chunks[-1].stop if chunks else 0

    def compute_chunk(chunk_index: int) -> np.ndarray:
        encoder = load_frozen_encoder(teacher, context.device)
        features = encoder.features(_get_sentences(shard, chunks[chunk_index]))
        return features.view(torch_dtype).cpu().numpy()

    # A GPU computes the next chunk while this one is written. A CPU has no idle core for that.
    prefetch_depth = 0 if context.device == "cpu" else 1
    with prefetch_items(compute_chunk, len(chunks), prefetch_depth) as get_chunk:

        def write_chunk(array: np.ndarray, sentences: range) -> None:
            tokens = slice(shard.bounds[sentences.start], shard.bounds[sentences.stop])
            array[tokens] = get_chunk(chunks.index(sentences))

        write_array_resumably(
            context,
            TOKEN_FEATURES_FILE,
            shape=(int(shard.bounds[cached_sentence_count]), feature_size),
            dtype=numpy_dtype,
            chunks=chunks,
            write_chunk=write_chunk,
        )
    (context.output / TEACHER_FILE).write_text(teacher.model_dump_json())
    return {"sentences kept": cached_sentence_count, "sentences": len(shard)}


class TokenFeaturesReader:
    """The output of a `token-features` job, with the TokenShard that it was computed from."""

    def __init__(self, directory: Path, shard: TokenShard, device: str) -> None:
        self.shard = shard
        self.device = device
        self.teacher = TeacherSettings(**json.loads((directory / TEACHER_FILE).read_bytes()))
        self._disk_cache = load_memory_mapped(directory / TOKEN_FEATURES_FILE)
        self._device_cache: Tensor | None = None

    @property
    def feature_size(self) -> int:
        return self._disk_cache.shape[1]

    @property
    def cache_bytes(self) -> int:
        return self._disk_cache.nbytes

    @cached_property
    def special_ids(self) -> np.ndarray:
        """The ids of the special tokens of the teacher's tokenizer."""
        return load_tokenizer(self.teacher.encoder.fetch_directory()).special_ids

    def copy_cache_to_device(self) -> None:
        """Keep the cached features in the device's memory, which speeds up repeated reads."""
        self._device_cache = torch.tensor(self._disk_cache, device=self.device)

    def get_features(self, sentence_indices: Sequence[int] | np.ndarray) -> Tensor:
        """Return [tokens, feature_size] for `sentence_indices`, which must be ascending."""
        return read_features([(self, np.asarray(sentence_indices, np.int64))])

    def mark_cached(self, sentence_indices: np.ndarray) -> np.ndarray:
        """Return a mask of the `sentence_indices` whose features are cached."""
        return self.shard.bounds[sentence_indices + 1] <= len(self._disk_cache)

    def read_cache(self, sentence_indices: np.ndarray) -> Tensor:
        """Return [tokens, feature_size] for `sentence_indices`, all of which must be cached."""
        starts = self.shard.bounds[sentence_indices]
        stops = self.shard.bounds[sentence_indices + 1]
        rows = _concatenate_ranges(starts, stops - starts)
        if self._device_cache is None:
            stored = copy_to_device(self._disk_cache.take(rows, axis=0), self.device)
        else:
            stored = self._device_cache.index_select(0, copy_to_device(rows, self.device))
        return stored.view(DTYPES[self.teacher.precision])


def read_features(selections: Sequence[tuple[TokenFeaturesReader, np.ndarray]]) -> Tensor:
    """Return [tokens, feature_size] for the sentences of several shards of one teacher, in order.

    Each selection is a reader with ascending sentence indices. The uncached sentences of all of
    them are encoded in one call, so that they fill the encoder's batches.
    """
    cached_parts = []
    uncached_sentences: list[np.ndarray] = []
    uncached_token_counts = []
    for reader, sentence_indices in selections:
        is_cached = reader.mark_cached(sentence_indices)  # true for a prefix
        cached_parts.append(reader.read_cache(sentence_indices[is_cached]))
        sentences = _get_sentences(reader.shard, sentence_indices[~is_cached])
        uncached_sentences += sentences
        uncached_token_counts.append(sum(map(len, sentences)))
    if not uncached_sentences:
        return cached_parts[0] if len(cached_parts) == 1 else torch.cat(cached_parts)

    first_reader, _ = selections[0]
    encoder = load_frozen_encoder(first_reader.teacher, first_reader.device)
    computed_features = encoder.features(uncached_sentences)
    if not any(map(len, cached_parts)):
        return computed_features
    computed_parts = computed_features.split(uncached_token_counts)
    return torch.cat(list(chain.from_iterable(zip(cached_parts, computed_parts, strict=True))))


def open_feature_shards(context: Context) -> list[TokenFeaturesReader]:
    """Return a reader for each pair of a `features` shard and a `tokens` shard of `context`."""
    directory_pairs = zip(
        context.get_shard_directories("features"),
        context.get_shard_directories("tokens"),
        strict=True,
    )
    return [
        TokenFeaturesReader(features_directory, TokenShard(tokens_directory), context.device)
        for features_directory, tokens_directory in directory_pairs
    ]
