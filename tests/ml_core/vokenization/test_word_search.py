"""Searching a vokenized corpus for words that are not one token."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from ml_core.pipeline.context import Context
from ml_core.vokenization import lookups, lookups_reader
from ml_core.vokenization.lookups_reader import LookupsReader

MARKER_VOKEN = 9
# Each sentence's tokens as (start, stop, voken). A bare marker has the next character's span.
TOKENS_BY_SENTENCE = {
    "热狗好": [(0, 1, MARKER_VOKEN), (0, 1, 1), (1, 2, 2), (2, 3, 3)],
    "小狗": [(0, 2, 4)],
    "A T-shirt": [(0, 1, 5), (2, 3, 6), (3, 4, 7), (4, 9, 8)],
    "wet-shirts": [(0, 3, 5), (3, 4, 7), (4, 10, 8)],
    "Ёж-ёж*": [(0, 1, MARKER_VOKEN), (0, 2, 1), (2, 3, 7), (3, 5, 1), (5, 6, 2)],
}


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """The output of the real stage for TOKENS_BY_SENTENCE."""

    class Tokens(list):
        sentences = pa.array(TOKENS_BY_SENTENCE)
        spans = np.int32([span for tokens in TOKENS_BY_SENTENCE.values() for *span, _ in tokens])

        def get_token_slice(self, index):
            start = sum(map(len, self[:index]))
            return slice(start, start + len(self[index]))

    tokens = Tokens(TOKENS_BY_SENTENCE.values())
    labels = SimpleNamespace(vokens=np.int32([token[2] for row in tokens for token in row]))
    shard = lookups.LabeledShard("und", tokens, labels, first_sentence_id=0)
    monkeypatch.setattr(lookups, "_open_labeled_shards", lambda *_: [shard])
    monkeypatch.setattr(lookups, "_iterate_voken_captions", lambda _: [])
    context = Context(inputs={}, directory=tmp_path)
    lookups.build_lookups(lookups.LookupSettings(languages=["und"], whole=True), context)
    return LookupsReader(context.output)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("热狗", [("热", 1, 1), ("狗", 2, 1)]),
        ("热", [("热", 1, 1)]),
        ("狗", [("狗", 2, 1), ("小狗", 4, 1)]),
        ("t-shirt", [("t", 6, 1), ("-", 7, 1), ("shirt", 8, 1)]),
        ("a t", [("a", 5, 1), ("t", 6, 1)]),
        ("ёж", [("ёж", 1, 2)]),
        ("ёж-ЁЖ", [("ёж", 1, 2), ("-", 7, 1)]),
        ("*", [("*", 2, 1)]),
        ("t-shir", []),
    ],
)
def test_search_word_counts_every_token_but_bare_markers(reader, word, expected):
    result = reader.search_word(word, limit=10)

    assert [(usage.subword, usage.voken, usage.token_count) for usage in result.usages] == expected
    assert result.token_count == sum(count for _, _, count in expected)
    assert not result.is_truncated


@pytest.mark.parametrize("limit_name", ["MAX_SCANNED_SENTENCES", "MAX_MATCHING_SENTENCES"])
def test_search_word_reports_a_reached_limit(reader, monkeypatch, limit_name):
    monkeypatch.setattr(lookups_reader, limit_name, 1)

    result = reader.search_word("狗", limit=10)

    assert (result.token_count, result.is_truncated) == (1, True)


def test_voken_usages_tell_a_marker_from_the_character_after_it(reader):
    def list_marker_flags(voken):
        return [usage.is_marker for usage in reader.get_voken_usages(voken, "und", limit=10)]

    assert list_marker_flags(MARKER_VOKEN) == [True, True]
    assert list_marker_flags(1) == [False, False]
