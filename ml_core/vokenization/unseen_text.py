"""Selecting the held-out sentences that are not in the pretraining text."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml_core.errors import UserError
from ml_core.pipeline.context import Context
from ml_core.pipeline.saved_state import ResumableLoops
from ml_core.pipeline.scores import Scores, format_score_name
from ml_core.vokenization import evaluation_stages
from ml_core.vokenization.contamination import Matches, search_pretraining_text
from ml_core.vokenization.evaluation_stages import UnseenTextSettings
from ml_core.vokenization.passages import extract_passages
from ml_core.vokenization.shards import TokenShard


def get_sentence_mask_path(directory: Path, language: str) -> Path:
    """Return the file of an `unseen-text` job that has [sentences]: whether each is scored."""
    return directory / f"{language}.npy"


def select_unseen_sentences(settings: UnseenTextSettings, context: Context) -> Scores:
    """Select each distinct sentence that is not in the pretraining text, whole or by a passage."""
    sentences = {
        language: TokenShard(context.get_input_directory(f"held-out.{language}")).sentences
        for language in settings.languages
    }
    passages = {language: extract_passages([column]) for language, column in sentences.items()}
    all_passages = pa.concat_arrays([examples.passages for examples in passages.values()])
    loops = ResumableLoops(context)
    result = search_pretraining_text(all_passages.unique(), loops)

    scores: Scores = {}
    for language in settings.languages:
        is_seen = passages[language].find_examples(result.found)
        is_seen |= _find_exact_copies(sentences[language], loops)  # too short to have a passage
        is_unseen = _mark_first_occurrences(sentences[language]) & ~is_seen
        if not is_unseen.any():
            raise UserError(
                f"All {len(is_seen):,} held-out {language} sentences are in the pretraining text. "
                "Choose another corpus as held-out-text."
            )
        np.save(get_sentence_mask_path(context.output, language), is_unseen)
        masks = {
            evaluation_stages.UNSEEN_SENTENCE_COUNT: is_unseen,
            evaluation_stages.SEEN_SENTENCE_COUNT: is_seen,
            evaluation_stages.REPEATED_SENTENCE_COUNT: ~is_unseen & ~is_seen,
        }
        for quantity, mask in masks.items():
            scores[format_score_name(language, quantity)] = int(mask.sum())
    return scores


def _find_exact_copies(sentences: pa.ChunkedArray, loops: ResumableLoops) -> np.ndarray:
    """Return, for each of `sentences`, whether it is a sentence of the pretraining text."""

    def add_shard(matches: Matches, directory: Path) -> Matches:
        shard_sentences = TokenShard(directory).sentences
        copies = shard_sentences.filter(pc.is_in(shard_sentences, sentences))
        return Matches(matches.is_match | pc.is_in(sentences, copies).to_numpy())

    directories = loops.context.get_shard_directories("tokens")
    no_matches = Matches(np.zeros(len(sentences), bool))
    return loops.accumulate("sentences", directories, no_matches, add_shard).is_match


def _mark_first_occurrences(sentences: pa.ChunkedArray) -> np.ndarray:
    _, first_indices = np.unique(sentences.to_numpy(), return_index=True)
    return np.isin(np.arange(len(sentences)), first_indices)
