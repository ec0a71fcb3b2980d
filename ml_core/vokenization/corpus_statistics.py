"""Text and voken statistics of the pretraining text (section 5.2, Tables 7 to 9)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from pandas.util import hash_array

from ml_core.encoders.sources import get_encoder_directory
from ml_core.encoders.tokenizer import load_tokenizer
from ml_core.pipeline.context import Context
from ml_core.pipeline.saved_state import ResumableLoops
from ml_core.pipeline.scores import CAVEAT, Scores, format_score_name
from ml_core.training.sampling import create_generator
from ml_core.vokenization import score_names
from ml_core.vokenization.score_names import TEXT_UNITS, TextUnit
from ml_core.vokenization.shards import COUNTS_FILE, NO_VOKEN, TokenShard, VokenShard
from ml_core.vokenization.stages import CorpusStatisticsSettings, TokenizerStatisticsSettings
from ml_core.vokenization.words import UNSPACED_SCRIPTS

WORD_SEPARATOR_PATTERN = r"[^\p{L}\p{M}\p{N}]+"
WORD_PATTERN = r"[\p{L}\p{M}\p{N}]+"
NON_SPACE_PATTERN = r"[^\s\p{Z}]"
SAMPLE_SEED = 0
SCRIPT_SAMPLE_SENTENCES = 5000  # of each shard, evenly spaced
MAX_UNSPACED_FRACTION = 0.5  # of a text's letters, for it to have a word count


class TypeCounts(NamedTuple):
    """The words or subwords of a sample of a text."""

    type_ids: np.ndarray  # sorted and distinct
    token_count: int = 0  # in the sample
    read_count: int = 0  # in the text


class LetterCounts(NamedTuple):
    total: int = 0
    unspaced: int = 0  # in a script that is written without spaces


class TokenizerCounts(NamedTuple):
    tokens: int = 0
    words: int = 0
    characters: int = 0  # excluding whitespace
    unknown_tokens: int = 0
    unknown_characters: int = 0


def compute_text_statistics(settings: CorpusStatisticsSettings, context: Context) -> Scores:
    """Return each language's lexical diversity (Table 7) and subword overlap (Table 8).

    Diversity falls as a text grows, so it is also computed on random samples that have the size
    of the smallest language's text. A text that is mostly in an unspaced script has no word scores.
    """
    shards_by_language = {}
    for language in settings.languages:
        directories = context.get_shard_directories(f"tokens.{language}")
        shards_by_language[language] = [TokenShard(directory) for directory in directories]

    loops = ResumableLoops(context)
    unspaced_languages = [
        language
        for language, shards in shards_by_language.items()
        if _is_unspaced(loops, language, shards)
    ]
    scores: Scores = {}
    for unit in TEXT_UNITS:
        diversity_name = score_names.format_diversity_quantity(unit)
        equal_size_diversity_name = score_names.format_diversity_quantity(unit, equal_size=True)
        counts_by_language = {}
        for language, shards in shards_by_language.items():
            if unit == "words" and language in unspaced_languages:
                scores |= _explain_missing_words(
                    language, [diversity_name, equal_size_diversity_name]
                )
            else:
                counts_by_language[language] = _count_types(
                    loops, shards, unit=unit, phase=f"{language} {unit}"
                )
        sample_size = min((counts.token_count for counts in counts_by_language.values()), default=0)
        source_counts = counts_by_language.get(settings.source_language)
        for language, counts in counts_by_language.items():
            sample_counts = counts
            if sample_size < counts.token_count:
                sample_counts = _count_types(
                    loops,
                    shards_by_language[language],
                    unit=unit,
                    phase=f"a sample of {language} {unit}",
                    fraction=sample_size / counts.token_count,
                )
            values: dict[str, float] = {
                unit: counts.token_count,
                diversity_name: compute_lexical_diversity(counts),
                equal_size_diversity_name: compute_lexical_diversity(sample_counts),
            }
            if unit == "subwords" and source_counts is not None:
                values[score_names.SUBWORD_OVERLAP] = compute_subword_overlap(
                    counts.type_ids, source_counts.type_ids
                )
            scores.update(_name_scores(language, values))
    return scores


def _is_unspaced(loops: ResumableLoops, language: str, shards: Sequence[TokenShard]) -> bool:
    """Return whether most of the text's letters are in a script written without spaces."""
    counts = loops.accumulate(f"{language} letters", shards, LetterCounts(), _add_letter_estimate)
    return counts.unspaced / max(1, counts.total) > MAX_UNSPACED_FRACTION


def _add_letter_estimate(counts: LetterCounts, shard: TokenShard) -> LetterCounts:
    stride = max(1, len(shard) // SCRIPT_SAMPLE_SENTENCES)
    sentences = shard.sentences.take(np.arange(0, len(shard), stride))
    letters = pc.replace_substring_regex(sentences, r"[^\p{L}\p{M}]+", "")
    unspaced_letters = pc.replace_substring_regex(letters, f"[^{UNSPACED_SCRIPTS}]+", "")
    return LetterCounts(
        total=counts.total + stride * int(pc.utf8_length(letters).to_numpy().sum()),
        unspaced=counts.unspaced + stride * int(pc.utf8_length(unspaced_letters).to_numpy().sum()),
    )


def _explain_missing_words(language: str, quantities: Sequence[str]) -> Scores:
    """Return the caveats that replace the word-based `quantities` of an unspaced `language`."""
    reason = f"{language} has no figure, since its script puts no spaces between words"
    scores: Scores = {}
    for quantity in quantities:
        scores[format_score_name(format_score_name(language, quantity), CAVEAT)] = reason
    return scores


def compute_lexical_diversity(counts: TypeCounts) -> float:
    """Return the type-token ratio of Table 7, or 0 for an empty text."""
    return len(counts.type_ids) / max(1, counts.token_count)


def compute_subword_overlap(target_type_ids: np.ndarray, source_type_ids: np.ndarray) -> float:
    """Return |A ∩ B| / (|A| + |B|) of Table 8, which is at most 0.5."""
    shared_count = len(np.intersect1d(target_type_ids, source_type_ids))
    return shared_count / (len(target_type_ids) + len(source_type_ids))


def _count_types(
    loops: ResumableLoops,
    shards: Sequence[TokenShard],
    *,
    unit: TextUnit,
    phase: str,
    fraction: float = 1,
) -> TypeCounts:
    """Count the words or subwords in a random `fraction` of the text, one shard at a time."""

    def add_shard(counts: TypeCounts, shard_index: int) -> TypeCounts:
        shard = shards[shard_index]
        ids = _hash_words(shard) if unit == "words" else shard.ids
        read_count = counts.read_count + len(ids)
        if fraction < 1:
            # Rounding the running total keeps rounding errors from accumulating over shards.
            shard_sample_size = round(read_count * fraction) - counts.token_count
            generator = create_generator(SAMPLE_SEED, "sample", shard_index)
            ids = generator.choice(ids, shard_sample_size, replace=False)
        type_ids = _merge_sorted_sets(counts.type_ids, np.unique(ids).astype(np.uint64))
        return TypeCounts(type_ids, counts.token_count + len(ids), read_count)

    empty_counts = TypeCounts(np.zeros(0, np.uint64))
    return loops.accumulate(phase, range(len(shards)), empty_counts, add_shard)


def _merge_sorted_sets(values: np.ndarray, added_values: np.ndarray) -> np.ndarray:
    """Return `np.union1d` of two sorted arrays of distinct values, without sorting them again."""
    positions = np.searchsorted(values, added_values, side="left")
    is_new = positions == np.searchsorted(values, added_values, side="right")
    return np.insert(values, positions[is_new], added_values[is_new])


def _hash_words(shard: TokenShard) -> np.ndarray:
    """Return a 64-bit hash of each word: a lowercased run of letters, marks and digits."""
    chunk_hashes = []
    for chunk in shard.sentences.chunks:
        words = pc.split_pattern_regex(pc.utf8_lower(chunk), WORD_SEPARATOR_PATTERN).flatten()
        encoded_words = words.filter(pc.not_equal(words, "")).dictionary_encode()
        type_hashes = hash_array(encoded_words.dictionary.to_numpy(zero_copy_only=False))
        chunk_hashes.append(type_hashes[encoded_words.indices.to_numpy()])
    return np.concatenate(chunk_hashes)


def compute_tokenizer_statistics(settings: TokenizerStatisticsSettings, context: Context) -> Scores:
    """Return each language's fertility and unknown-token rates under the model's tokenizer."""
    tokenizer = load_tokenizer(get_encoder_directory(settings.tokenizer, context))
    unknown_id = tokenizer.backend.token_to_id(tokenizer.special_tokens.get("unk_token", ""))

    def add_shard(counts: TokenizerCounts, shard: TokenShard) -> TokenizerCounts:
        unknown_spans = shard.spans[shard.ids == unknown_id]
        return TokenizerCounts(
            tokens=counts.tokens + len(shard.ids),
            words=counts.words + _count_matches(shard, WORD_PATTERN),
            characters=counts.characters + _count_matches(shard, NON_SPACE_PATTERN),
            unknown_tokens=counts.unknown_tokens + len(unknown_spans),
            unknown_characters=counts.unknown_characters + int(np.diff(unknown_spans).sum()),
        )

    loops = ResumableLoops(context)
    scores: Scores = {}
    for language in settings.languages:
        directories = context.get_shard_directories(f"tokens.{language}")
        shards = [TokenShard(directory) for directory in directories]
        counts = loops.accumulate(f"{language} tokens", shards, TokenizerCounts(), add_shard)
        token_count = max(1, counts.tokens)
        character_count = max(1, counts.characters)
        unknown_character_percent = 100 * counts.unknown_characters / character_count
        values = {
            score_names.CHARACTERS_PER_SUBWORD: character_count / token_count,
            score_names.UNKNOWN_TOKEN_PERCENT: 100 * counts.unknown_tokens / token_count,
            score_names.UNKNOWN_CHARACTER_PERCENT: unknown_character_percent,
        }
        if _is_unspaced(loops, language, shards):
            scores |= _explain_missing_words(language, [score_names.FERTILITY])
        else:
            values[score_names.FERTILITY] = token_count / max(1, counts.words)
        scores |= _name_scores(language, values)
    return scores


def _count_matches(shard: TokenShard, pattern: str) -> int:
    return int(pc.count_substring_regex(shard.sentences, pattern).to_numpy().sum())


def compute_voken_statistics(settings: CorpusStatisticsSettings, context: Context) -> Scores:
    """Return each language's use of the datastore and its MRR (Table 9), and save its counts."""
    scores: Scores = {}
    counts_by_language = {}
    for language in settings.languages:
        counts = _count_vokens(context, language, settings.vokens)
        counts_by_language[language] = counts
        scores.update(_name_scores(language, _summarize_voken_usage(counts)))

    source_counts = counts_by_language.get(settings.source_language)
    if source_counts is not None:
        for depth in score_names.MRR_DEPTHS:
            quantity = score_names.format_mrr_quantity(depth)
            ceiling_name = format_score_name(score_names.MRR_CEILING_SCOPE, quantity)
            scores[ceiling_name] = compute_mrr_ceiling(settings.vokens, depth)
            for language, counts in counts_by_language.items():
                mrr = compute_mean_reciprocal_rank(counts, source_counts, depth)
                scores[format_score_name(language, quantity)] = mrr
    np.savez(context.output / COUNTS_FILE, allow_pickle=False, **counts_by_language)
    return scores


def compute_mean_reciprocal_rank(
    target_counts: np.ndarray, source_counts: np.ndarray, depth: int
) -> float:
    """Eq. 14: the mean of 1 / rank in the source language, over the target's top `depth` vokens.

    Both arrays hold each voken's number of occurrences. A voken that is absent from the source
    language contributes 0.
    """
    source_ranking = _rank_by_frequency(source_counts)
    reciprocal_ranks = np.zeros(len(source_counts))
    reciprocal_ranks[source_ranking] = 1 / np.arange(1, len(source_ranking) + 1)
    top_vokens = _rank_by_frequency(target_counts)[:depth]
    return float(reciprocal_ranks[top_vokens].sum() / depth)


def compute_mrr_ceiling(voken_count: int, depth: int) -> float:
    """Return Eq. 14 for two languages that rank all `voken_count` vokens identically."""
    ranks = np.arange(1, min(depth, voken_count) + 1)
    return float((1 / ranks).sum() / depth)


def _rank_by_frequency(counts: np.ndarray) -> np.ndarray:
    """Return the vokens that occur, most frequent first. Ties are broken by id."""
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def _count_vokens(context: Context, language: str, voken_count: int) -> np.ndarray:
    counts = np.zeros(voken_count, np.int64)
    for directory in context.get_shard_directories(f"vokens.{language}"):
        vokens = VokenShard(directory).vokens
        counts += np.bincount(vokens[vokens != NO_VOKEN], minlength=voken_count)
    return counts


def _summarize_voken_usage(counts: np.ndarray) -> dict[str, float]:
    probabilities = counts[counts > 0] / counts.sum()
    return {
        score_names.VOKEN_ENTROPY: float(-(probabilities * np.log2(probabilities)).sum()),
        score_names.USED_VOKEN_PERCENT: 100 * len(probabilities) / len(counts),
        score_names.TOP_VOKEN_PERCENT: 100 * float(probabilities.max(initial=0)),
    }


def _name_scores(language: str, values_by_quantity: dict[str, float]) -> Scores:
    return {
        format_score_name(language, quantity): value
        for quantity, value in values_by_quantity.items()
    }
