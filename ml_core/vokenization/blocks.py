"""Pretraining batches: shuffled monolingual blocks of tokens, with new masks at each step.

A batch depends only on the seed and the step, so all arms see the same blocks and masks.
A causal model's blocks are not masked: each position predicts the next token and its voken.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml_core.encoders.tokenizer import Tokenizer
from ml_core.errors import UserError
from ml_core.training.sampling import create_generator, permute_indices
from ml_core.vokenization.settings import PretrainingSettings
from ml_core.vokenization.shards import NO_VOKEN

# Of the tokens to predict, 80% become the mask token, 10% are unchanged and 10% become a random
# token. A uniform draw selects the case.
MASK_TOKEN_THRESHOLD = 0.8
RANDOM_TOKEN_THRESHOLD = 0.9


@dataclass
class LanguageText:
    """One language's pretraining text.

    Attributes:
        token_shards: Each shard's [tokens] token ids.
        voken_shards: Each shard's [tokens] vokens. It is empty if the arm predicts none.
    """

    language: str
    token_shards: Sequence[np.ndarray]
    voken_shards: Sequence[np.ndarray]


@dataclass
class BlockBatch:
    """One step's batch. Every array is [blocks, block size].

    Attributes:
        inputs: Token ids after any masking. They never depend on the vokens.
        labels: The token that each position is scored on, if `is_target`. It is the position's own
            token before masking or, for a causal model, the next token.
        is_target: True where a token is to be predicted.
        vokens: The voken of the token in `labels`, or NO_VOKEN.
    """

    inputs: np.ndarray
    labels: np.ndarray
    is_target: np.ndarray
    vokens: np.ndarray


def _shift_targets(token_ids: np.ndarray, vokens: np.ndarray) -> BlockBatch:
    """Return the batch in which position t predicts the token at t + 1, and that token's voken.

    A block's last position has no target. Unknown tokens are targets, as in transformers.
    """
    is_target = np.ones(token_ids.shape, bool)
    is_target[:, -1] = False
    next_token_ids = np.roll(token_ids, -1, axis=1)
    next_vokens = np.where(is_target, np.roll(vokens, -1, axis=1), NO_VOKEN)
    return BlockBatch(
        inputs=token_ids, labels=next_token_ids, is_target=is_target, vokens=next_vokens
    )


class BlockSampler:
    """Selects the blocks of each step.

    An epoch has a fixed number of slots for each language, in proportion to its block count raised
    to `settings.language_exponent`. With the exponent 1, there is one slot per block.

    Attributes:
        block_counts: [languages]: the number of blocks in each language's text.
        slot_counts: [languages]: the number of blocks that an epoch draws from each language.
    """

    def __init__(self, block_counts: np.ndarray, settings: PretrainingSettings, seed: int) -> None:
        self.block_counts = block_counts
        self.batch_size = settings.batch_size
        self.seed = seed
        weights = block_counts**settings.language_exponent
        slot_counts = np.round(weights / weights.sum() * block_counts.sum())
        self.slot_counts = np.maximum(1, slot_counts).astype(int)

    def sample_blocks(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the language index, and the block index in that language, of each batch row."""
        epochs, slots = self._sample_slots(step)
        slot_ends = self.slot_counts.cumsum()
        slot_starts = slot_ends - self.slot_counts
        language_indices = np.searchsorted(slot_ends, slots, side="right")

        # Each epoch continues through a language's blocks from where the previous one ended.
        slots_in_language = slots - slot_starts[language_indices]
        draw_indices = epochs * self.slot_counts[language_indices] + slots_in_language
        block_indices = draw_indices % self.block_counts[language_indices]

        # An epoch covers a resampled language unevenly, so its blocks are shuffled as well.
        for language_index in np.flatnonzero(self.slot_counts != self.block_counts).tolist():
            language_mask = language_indices == language_index
            block_count = int(self.block_counts[language_index])
            block_indices[language_mask] = permute_indices(
                block_indices[language_mask], block_count, self.seed, "blocks", language_index
            )
        return language_indices, block_indices

    def _sample_slots(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the epoch, and the shuffled slot in that epoch, of each batch row."""
        epoch_size = int(self.slot_counts.sum())
        sample_indices = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        epochs, slots = np.divmod(sample_indices, epoch_size)
        for epoch in np.unique(epochs).tolist():
            epoch_mask = epochs == epoch
            slots[epoch_mask] = permute_indices(
                slots[epoch_mask], epoch_size, self.seed, "order", epoch
            )
        return epochs, slots


class BlockDataset:
    """Maps a step to its batch. A block never spans two shards: a shard's remainder is dropped.

    The objective is next-token prediction if `tokenizer.is_causal`, and otherwise masked.

    Attributes:
        text_length: The number of text tokens in a block, which excludes special tokens.
        shard_starts: For each language, [shards + 1]: the index of each shard's first block.
        block_template: [block size]: the special tokens, around zeros in `text_columns`.
    """

    def __init__(
        self,
        texts: Sequence[LanguageText],
        *,
        tokenizer: Tokenizer,
        settings: PretrainingSettings,
        seed: int,
        shuffle_vokens: bool = False,
    ) -> None:
        self.texts = texts
        self.settings = settings
        self.seed = seed
        self.shuffle_vokens = shuffle_vokens

        self.text_length = tokenizer.get_max_text_tokens(settings.block_size)
        self.shard_starts = [self._compute_shard_starts(text) for text in texts]
        block_counts = np.array([starts[-1] for starts in self.shard_starts])
        self.total_block_count = int(block_counts.sum())
        self.sampler = BlockSampler(block_counts, settings, seed)

        template_ids, _ = tokenizer.add_special_tokens(np.zeros(self.text_length))
        self.block_template = template_ids.astype(np.int64)
        text_offset = tokenizer.get_text_offset()
        self.text_columns = slice(text_offset, text_offset + self.text_length)

        self.special_ids = tokenizer.special_ids
        self.is_causal = tokenizer.is_causal
        self.mask_id = None if self.is_causal else tokenizer.get_special_token_id("mask_token")
        self.regular_ids = np.setdiff1d(np.arange(len(tokenizer)), self.special_ids)

    def _compute_shard_starts(self, text: LanguageText) -> np.ndarray:
        block_counts = [len(token_ids) // self.text_length for token_ids in text.token_shards]
        if sum(block_counts) == 0:
            raise UserError(
                f"The {text.language} text is shorter than one block "
                f"(block_size is {self.settings.block_size})."
            )
        return np.cumsum([0, *block_counts])

    def __getitem__(self, step: int) -> BlockBatch:
        language_indices, block_indices = self.sampler.sample_blocks(step)
        token_ids, vokens = self._read_blocks(language_indices, block_indices)
        is_regular = ~np.isin(token_ids, self.special_ids)
        vokens[~is_regular] = NO_VOKEN
        if self.shuffle_vokens:
            shuffled_vokens = self._read_shuffled_vokens(language_indices, block_indices)
            vokens = np.where(vokens == NO_VOKEN, NO_VOKEN, shuffled_vokens)
        if self.is_causal:
            return _shift_targets(token_ids, vokens)
        generator = create_generator(self.seed, "masks", step)
        input_ids, is_masked = self.mask_tokens(token_ids, is_regular, generator)
        return BlockBatch(inputs=input_ids, labels=token_ids, is_target=is_masked, vokens=vokens)

    def _read_blocks(
        self, language_indices: np.ndarray, block_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the [blocks, block size] token ids and vokens of the sampled blocks."""
        token_ids = np.tile(self.block_template, (len(block_indices), 1))
        vokens = np.full_like(token_ids, NO_VOKEN)
        sampled_blocks = zip(language_indices, block_indices, strict=True)
        for row, (language_index, block_index) in enumerate(sampled_blocks):
            text = self.texts[language_index]
            shard_starts = self.shard_starts[language_index]
            shard_index = int(np.searchsorted(shard_starts, block_index, side="right")) - 1
            start = (block_index - shard_starts[shard_index]) * self.text_length
            # Unlike the copy of a slice, `take` releases the GIL while it waits for the disk.
            positions = np.arange(start, start + self.text_length)
            token_ids[row, self.text_columns] = text.token_shards[shard_index].take(positions)
            if text.voken_shards:
                vokens[row, self.text_columns] = text.voken_shards[shard_index].take(positions)
        return token_ids, vokens

    def mask_tokens(
        self, token_ids: np.ndarray, is_regular: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the masked copy of `token_ids`, and where the original is to be predicted."""
        is_masked = is_regular & (generator.random(token_ids.shape) < self.settings.mask_rate)
        replacement_draws = generator.random(token_ids.shape)
        input_ids = token_ids.copy()
        input_ids[is_masked & (replacement_draws < MASK_TOKEN_THRESHOLD)] = self.mask_id
        is_randomized = is_masked & (replacement_draws >= RANDOM_TOKEN_THRESHOLD)
        input_ids[is_randomized] = generator.choice(self.regular_ids, is_randomized.sum())
        return input_ids, is_masked

    def _read_shuffled_vokens(
        self, language_indices: np.ndarray, block_indices: np.ndarray
    ) -> np.ndarray:
        """Return [blocks, block size] vokens, under a fixed permutation of each language's text."""
        vokens = np.full((len(block_indices), len(self.block_template)), NO_VOKEN)
        for language_index in np.unique(language_indices).tolist():
            language_mask = language_indices == language_index
            block_starts = block_indices[language_mask, None] * self.text_length
            positions = (block_starts + np.arange(self.text_length)).ravel()
            token_count = int(self.shard_starts[language_index][-1]) * self.text_length
            shuffled_positions = permute_indices(
                positions, token_count, self.seed, "vokens", language_index
            )
            language_vokens = self._gather_vokens(language_index, shuffled_positions)
            vokens[language_mask, self.text_columns] = language_vokens.reshape(-1, self.text_length)
        return vokens

    def _gather_vokens(self, language_index: int, positions: np.ndarray) -> np.ndarray:
        """Return the vokens at `positions`, which count the tokens of a language's blocks."""
        token_starts = self.shard_starts[language_index] * self.text_length
        shard_indices = np.searchsorted(token_starts, positions, side="right") - 1
        vokens = np.empty_like(positions)
        for shard_index in np.unique(shard_indices):
            shard_mask = shard_indices == shard_index
            shard_vokens = self.texts[language_index].voken_shards[shard_index]
            vokens[shard_mask] = shard_vokens[positions[shard_mask] - token_starts[shard_index]]
        return vokens
