"""Queries on the SQLite file that `lookups.py` writes, whose docstring describes the tables.

This module imports no torch, so the web process can use it.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ml_core.vokenization.shards import NO_VOKEN
from ml_core.vokenization.tokens import Token
from ml_core.vokenization.words import compile_phrase_pattern, is_spaced_word, is_word_marker

LOOKUPS_FILE = "lookups.sqlite"
NO_LIMIT = -1  # in SQLite
# The limits, for each language, of a search that the index of words cannot answer.
MAX_SCANNED_SENTENCES = 100_000
MAX_MATCHING_SENTENCES = 1000


@dataclass(frozen=True)
class IndexedLanguage:
    """The sentences of one language. `is_complete` is false if they are a sample of the text."""

    code: str
    sentence_ids: range
    is_complete: bool


@dataclass(frozen=True)
class VokenizedSentence:
    """A sentence whose tokens have the vokens that pretraining used, without scores."""

    language: str
    text: str
    tokens: list[Token]


@dataclass(frozen=True)
class VokenUsage:
    """The tokens of one subword of one word that have one voken.

    Attributes:
        word, subword: Case-folded.
        sentence: The text of the first sentence that has such a token.
        start, stop: That token's character offsets in `sentence`.
        is_marker: Whether that token is a bare word-boundary marker, and so not `subword`.
    """

    word: str
    subword: str
    language: str
    voken: int
    token_count: int
    sentence: str
    start: int
    stop: int
    is_marker: bool = False


@dataclass(frozen=True)
class WordSearchResult:
    """The tokens of all occurrences of a word, without bare word-boundary markers.

    Attributes:
        usages: The most frequent first.
        voken_count: The number of distinct vokens of all `token_count` tokens.
        is_truncated: Whether a limit ended the search before the last indexed sentence.
    """

    usages: list[VokenUsage]
    token_count: int
    voken_count: int
    is_truncated: bool


class LookupsReader:
    """The output of a `lookups` job.

    Each query reads a bounded number of rows, whatever the size of the corpus.
    """

    def __init__(self, directory: Path) -> None:
        self._database_uri = f"{(directory / LOOKUPS_FILE).absolute().as_uri()}?immutable=1"

    def _iterate_rows(self, sql: str, parameters: Sequence[Any]) -> Iterator[sqlite3.Row]:
        with closing(sqlite3.connect(self._database_uri, uri=True)) as database:
            database.row_factory = sqlite3.Row
            yield from database.execute(sql, parameters)

    def _fetch_rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        return list(self._iterate_rows(sql, parameters))

    def _fetch_usages(
        self, *, index_name: str, condition: str, parameters: Sequence[Any], limit: int = NO_LIMIT
    ) -> list[VokenUsage]:
        sql = f"""
            SELECT word, piece AS subword, uses.language, voken, count AS token_count,
                text AS sentence, start, stop, vokens, spans
            FROM uses INDEXED BY {index_name} JOIN sentences ON sentences.id = uses.sentence
            WHERE {condition} ORDER BY count DESC LIMIT ?
        """
        return [_decode_usage(row) for row in self._fetch_rows(sql, [*parameters, limit])]

    def get_languages(self) -> list[IndexedLanguage]:
        sql = "SELECT language, first, sentences, whole FROM languages ORDER BY first"
        return [
            IndexedLanguage(code, range(first_id, first_id + sentence_count), bool(is_complete))
            for code, first_id, sentence_count, is_complete in self._fetch_rows(sql)
        ]

    def get_sentences(self, sentence_ids: range) -> list[VokenizedSentence]:
        sql = "SELECT language, text, vokens, spans FROM sentences WHERE id >= ? AND id < ?"
        rows = self._fetch_rows(sql, [sentence_ids.start, sentence_ids.stop])
        return [
            VokenizedSentence(language, text, _decode_tokens(text, voken_bytes, span_bytes))
            for language, text, voken_bytes, span_bytes in rows
        ]

    def get_captions(self, vokens: Sequence[int]) -> dict[int, dict[str, str]]:
        """Return the captions by voken and then by language. A voken without any is omitted."""
        placeholders = ",".join("?" for _ in vokens)
        sql = f"SELECT voken, language, text FROM captions WHERE voken IN ({placeholders})"
        captions: dict[int, dict[str, str]] = {}
        for voken, language, text in self._fetch_rows(sql, vokens):
            captions.setdefault(voken, {})[language] = text
        return captions

    def get_voken_usages(self, voken: int, language: str, limit: int) -> list[VokenUsage]:
        """Return the `limit` most frequent usages of `voken` in `language`."""
        return self._fetch_usages(
            index_name="by_voken",
            condition="voken = ? AND uses.language = ?",
            parameters=[voken, language],
            limit=limit,
        )

    def search_word(self, word: str, limit: int) -> WordSearchResult:
        """Return the `limit` most frequent usages of `word`, in any language and letter case.

        The index has only the words of scripts with spaces. For any other `word`, such as 热狗,
        "t-shirt" or "hot dog", the sentences are scanned.
        """
        if is_spaced_word(word):
            return self._search_index(word.casefold(), limit)

        usages = []
        is_truncated = False
        for language in self.get_languages():
            sentences = self._find_sentences(word, language.sentence_ids[:MAX_SCANNED_SENTENCES])
            usages += _count_usages(word, sentences[:MAX_MATCHING_SENTENCES])
            is_truncated |= len(sentences) > MAX_MATCHING_SENTENCES
            is_truncated |= len(language.sentence_ids) > MAX_SCANNED_SENTENCES
        return _summarize_usages(usages, limit, is_truncated=is_truncated)

    def _search_index(self, word: str, limit: int) -> WordSearchResult:
        fetch_usages = partial(self._fetch_usages, index_name="by_word")
        # The index stores a marker as the character after it, or as no text.
        possible_markers = fetch_usages(
            condition="word = ? AND piece IN ('', ?)", parameters=[word, word[0]]
        )
        if any(usage.is_marker for usage in possible_markers):  # the stored totals count it
            all_usages = fetch_usages(condition="word = ?", parameters=[word])
            return _summarize_usages(all_usages, limit, is_truncated=False)

        totals = self._fetch_rows("SELECT count, vokens FROM words WHERE word = ?", [word])
        token_count, voken_count = totals[0] if totals else (0, 0)
        return WordSearchResult(
            usages=fetch_usages(condition="word = ?", parameters=[word], limit=limit),
            token_count=token_count,
            voken_count=voken_count,
            is_truncated=False,
        )

    def _find_sentences(self, phrase: str, sentence_ids: range) -> list[VokenizedSentence]:
        """Return the sentences that have `phrase`, up to one more than MAX_MATCHING_SENTENCES."""
        sql = """
            SELECT language, text, vokens, spans FROM sentences
            WHERE id >= ? AND id < ? AND text GLOB ?
        """
        parameters = [sentence_ids.start, sentence_ids.stop, _build_glob_pattern(phrase)]
        pattern = compile_phrase_pattern(phrase)
        sentences = []
        for language, text, voken_bytes, span_bytes in self._iterate_rows(sql, parameters):
            if pattern.search(text):
                tokens = _decode_tokens(text, voken_bytes, span_bytes)
                sentences.append(VokenizedSentence(language, text, tokens))
                if len(sentences) > MAX_MATCHING_SENTENCES:
                    break
        return sentences

    def get_voken_counts(self, voken: int) -> dict[str, int]:
        """Return the number of tokens that have `voken`, for each language that uses it."""
        rows = self._fetch_rows("SELECT language, count FROM counts WHERE voken = ?", [voken])
        return {row["language"]: row["count"] for row in rows}

    def get_all_voken_counts(self, voken_count: int) -> dict[str, np.ndarray]:
        """Return, for each language, [voken_count]: the number of tokens that have each voken."""
        counts = {
            language.code: np.zeros(voken_count, np.int64) for language in self.get_languages()
        }
        for language, voken, count in self._fetch_rows("SELECT language, voken, count FROM counts"):
            counts[language][voken] = count
        return counts


def _build_glob_pattern(phrase: str) -> str:
    """Return a pattern for the texts that contain `phrase`. LIKE ignores case only in ASCII."""
    pattern = ""
    for character in phrase:
        cases = {character, character.lower()[0], character.upper()[0]}
        needs_brackets = len(cases) > 1 or character in "*?["
        pattern += f"[{''.join(sorted(cases))}]" if needs_brackets else character
    return f"*{pattern}*"


def _count_usages(phrase: str, sentences: Sequence[VokenizedSentence]) -> list[VokenUsage]:
    """Return the usages of the tokens that overlap `phrase` in `sentences` of one language."""
    pattern = compile_phrase_pattern(phrase)
    usages: dict[tuple[str, int], VokenUsage] = {}
    for sentence in sentences:
        match_spans = [match.span() for match in pattern.finditer(sentence.text)]
        token_starts = [token.start for token in sentence.tokens]
        for index, token in enumerate(sentence.tokens):
            overlaps = any(token.start < stop and start < token.stop for start, stop in match_spans)
            if not overlaps or not token.vokens or is_word_marker(token_starts, index):
                continue
            subword = token.text.strip().casefold()
            key = (subword, token.vokens[0])
            usage = usages.get(key) or VokenUsage(
                word=phrase.casefold(),
                subword=subword,
                language=sentence.language,
                voken=token.vokens[0],
                token_count=0,
                sentence=sentence.text,
                start=token.start,
                stop=token.stop,
                is_marker=not subword,
            )
            usages[key] = replace(usage, token_count=usage.token_count + 1)
    return list(usages.values())


def _summarize_usages(
    usages: Sequence[VokenUsage], limit: int, *, is_truncated: bool
) -> WordSearchResult:
    word_usages = [usage for usage in usages if not usage.is_marker]
    word_usages.sort(key=lambda usage: usage.token_count, reverse=True)
    return WordSearchResult(
        usages=word_usages[:limit],
        token_count=sum(usage.token_count for usage in word_usages),
        voken_count=len({usage.voken for usage in word_usages}),
        is_truncated=is_truncated,
    )


def _decode_usage(row: sqlite3.Row) -> VokenUsage:
    """Return the usage of `row`. Its first occurrence decides whether it is a marker."""
    fields = dict(row)
    vokens = np.frombuffer(fields.pop("vokens"), np.int32)
    token_starts = np.frombuffer(fields.pop("spans"), np.int32)[::2]
    index = int(np.argmax((token_starts == row["start"]) & (vokens == row["voken"])))
    is_marker = not row["subword"] or is_word_marker(token_starts.tolist(), index)
    return VokenUsage(**fields, is_marker=is_marker)


def _decode_tokens(text: str, voken_bytes: bytes, span_bytes: bytes) -> list[Token]:
    vokens = np.frombuffer(voken_bytes, np.int32).tolist()
    spans = np.frombuffer(span_bytes, np.int32).reshape(-1, 2).tolist()
    return [
        Token(
            text=text[start:stop],
            start=start,
            stop=stop,
            vokens=[] if voken == NO_VOKEN else [voken],
            scores=[],
        )
        for voken, (start, stop) in zip(vokens, spans, strict=True)
    ]
