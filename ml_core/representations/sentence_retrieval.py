"""Sentence retrieval: rank the source language's sentences to find each query's translation.

A sentence's vector is the mean of the encoder's last layer over its tokens, minus the mean vector
of its language. Candidates are ranked by cosine similarity. A causal model's mean excludes BOS,
whose state is the same in every sentence.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ml_core.analysis.predictions import save_predictions
from ml_core.analysis.retrieval import RECALL_SCORE, compute_chance_recall, compute_recall_hits
from ml_core.corpora.store import Corpus
from ml_core.encoders.coverage import Coverage, measure_coverage
from ml_core.encoders.encoder import Encoder
from ml_core.encoders.sources import get_encoder_directory
from ml_core.encoders.tokenizer import load_tokenizer
from ml_core.errors import UserError
from ml_core.pipeline.context import Context
from ml_core.pipeline.scores import CHANCE, Scores, format_score_name
from ml_core.representations.outputs import (
    POOLED_SPACE,
    POOLED_TOKEN_FILE,
    RETRIEVAL_SPACE,
    SENTENCE_COUNT_SCORE,
    SENTENCES_FILE,
)
from ml_core.representations.stages import RetrievalInputSettings, SentenceRetrievalSettings


class SentenceVectors(NamedTuple):
    """[sentences, hidden size] by language, from the encoder's last layer.

    Attributes:
        pooled: The state of the first token or, if `is_causal`, of the last token.
    """

    retrieval: dict[str, np.ndarray]
    pooled: dict[str, np.ndarray]
    is_causal: bool


def run_sentence_retrieval(settings: SentenceRetrievalSettings, context: Context) -> Scores:
    """Return recall@10 in percent for each query language."""
    source_language = settings.source_language
    row_indices, sentences = _select_sentences(context.corpus("text"), settings)
    for coverage in _measure_languages(sentences, settings, context):
        coverage.require_known_text("retrieval_languages (in a vokenization study, languages)")
    vectors = _encode_sentences(sentences, settings, context).retrieval

    sentence_count = len(row_indices)
    gold_indices = np.arange(sentence_count)
    scores: Scores = {
        CHANCE: compute_chance_recall(sentence_count),
        SENTENCE_COUNT_SCORE: sentence_count,
    }
    for language in sorted(set(sentences) - {source_language}):
        hits = compute_recall_hits(vectors[language], vectors[source_language], gold_indices)
        scores[format_score_name(language, RECALL_SCORE)] = 100 * hits.mean()
        _save_hits(
            context.output,
            language=language,
            queries=sentences[language],
            translations=sentences[source_language],
            row_indices=row_indices,
            hits=hits,
        )
    return scores


def save_sentence_vectors(settings: SentenceRetrievalSettings, context: Context) -> None:
    """Save the inputs of UMAP: the sentences and vectors of retrieval under the same `settings`."""
    _, sentences = _select_sentences(context.corpus("text"), settings)
    vectors = _encode_sentences(sentences, settings, context)
    for space, arrays in ((RETRIEVAL_SPACE, vectors.retrieval), (POOLED_SPACE, vectors.pooled)):
        np.savez(context.output / space.vectors_file, allow_pickle=False, **arrays)
    (context.output / POOLED_TOKEN_FILE).write_text("last" if vectors.is_causal else "first")
    (context.output / SENTENCES_FILE).write_text(json.dumps(sentences))


def measure_retrieval_coverage(settings: RetrievalInputSettings, context: Context) -> Scores:
    """Return the unknown-token and truncation rates of each language's sentences."""
    _, sentences = _select_sentences(context.corpus("text"), settings)
    scores: Scores = {}
    for coverage in _measure_languages(sentences, settings, context):
        scores |= coverage.to_scores()
    return scores


def _measure_languages(
    sentences: dict[str, list[str]], settings: RetrievalInputSettings, context: Context
) -> list[Coverage]:
    tokenizer = load_tokenizer(get_encoder_directory(settings.model, context))
    return [
        measure_coverage(
            tokenizer=tokenizer,
            language=language,
            examples=[(text,) for text in texts],
            max_length=settings.max_length,
        )
        for language, texts in sentences.items()
    ]


def _select_sentences(
    corpus: Corpus, settings: RetrievalInputSettings
) -> tuple[list[int], dict[str, list[str]]]:
    """Return the first row of each distinct source sentence, and those rows' texts by language.

    A classification corpus such as XNLI repeats each premise in several rows.
    """
    source_language = settings.source_language
    tables = {part.language: corpus.table(part) for part in corpus.parts}
    source_table = tables[source_language]
    if corpus.kind == "classification":
        for language, table in tables.items():
            if table["label"] != source_table["label"]:
                raise UserError(
                    f"The {language} and {source_language} rows are not in the same order."
                )

    first_row_indices: dict[str, int] = {}
    for row_index, text in enumerate(source_table["text"].to_pylist()):
        first_row_indices.setdefault(text, row_index)
    row_indices = list(first_row_indices.values())[: settings.max_sentences]
    sentences = {
        language: table["text"].take(row_indices).to_pylist() for language, table in tables.items()
    }
    return row_indices, sentences


def _encode_sentences(
    sentences: dict[str, list[str]], settings: SentenceRetrievalSettings, context: Context
) -> SentenceVectors:
    encoder_directory = get_encoder_directory(settings.model, context)
    tokenizer = load_tokenizer(encoder_directory)
    encoder = Encoder.load(encoder_directory).freeze(settings.precision).to(context.device)
    max_text_tokens = tokenizer.get_max_text_tokens(min(settings.max_length, encoder.max_length))

    mean_states = {}
    pooled_states = {}
    for language_index, (language, texts) in enumerate(sentences.items()):
        sequences = []
        for encoding in tokenizer.encode(texts):
            token_ids, _ = tokenizer.add_special_tokens(encoding.ids[:max_text_tokens])
            sequences.append(token_ids)

        mean_states[language] = np.empty((len(texts), encoder.hidden_size), np.float32)
        pooled_states[language] = np.empty_like(mean_states[language])
        for indices, batch_states in encoder.encode_in_batches(sequences, settings.precision):
            context.report_progress(language_index, len(sentences))
            states = batch_states.float().cpu().numpy()  # the sequences' tokens, concatenated
            lengths = np.array([len(sequences[index]) for index in indices])
            means, pooled = _pool_sequences(states, lengths, encoder.is_causal)
            mean_states[language][indices] = means
            pooled_states[language][indices] = pooled
    centered = {language: states - states.mean(axis=0) for language, states in mean_states.items()}
    return SentenceVectors(retrieval=centered, pooled=pooled_states, is_causal=encoder.is_causal)


def _pool_sequences(
    states: np.ndarray, lengths: np.ndarray, is_causal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the pooled state of each sequence in `states`, [tokens, hidden size]."""
    starts = lengths.cumsum() - lengths
    sums = np.add.reduceat(states, starts)
    if not is_causal:
        return sums / lengths[:, None], states[starts]
    text_lengths = np.maximum(1, lengths - 1)  # the tokenizer may delete all of a sentence
    return (sums - states[starts]) / text_lengths[:, None], states[starts + lengths - 1]


def _save_hits(
    directory: Path,
    *,
    language: str,
    queries: list[str],
    translations: list[str],
    row_indices: list[int],
    hits: np.ndarray,
) -> None:
    """Save `hits` as predictions under the accuracy metric, whose value is then recall@10."""
    columns = {
        "text": queries,
        "gold": translations,
        "prediction": ["found" if hit == 1 else "missed" for hit in hits],
    }
    save_predictions(
        directory,
        name=language,
        metric="accuracy",
        columns=columns,
        groups=np.array(row_indices),
        statistics=np.stack([hits, np.ones(len(hits))], axis=1),
    )
