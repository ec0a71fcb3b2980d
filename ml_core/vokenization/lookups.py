"""The stage that indexes a vokenized corpus by word and by voken, in an SQLite file.

The tables, which `LookupsReader` queries:

- `sentences`: each sentence, with its tokens' vokens and character spans as int32 bytes.
- `captions`: the first caption of each voken's image in each language.
- `uses`: how often a subword (`piece`) of a word has a voken, and where it first occurs.
- `languages`: each language's range of sentence ids, and whether all of the text is indexed.
- `counts` and `words`: the totals of `uses` by language and voken, and by word.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ml_core.core.ranges import split_range
from ml_core.corpora.captions import Captions
from ml_core.pipeline.context import Context
from ml_core.pipeline.saved_state import StateCheckpoints
from ml_core.pipeline.scores import Scores
from ml_core.vokenization.lookups_reader import LOOKUPS_FILE
from ml_core.vokenization.readers import VokenIndexReader
from ml_core.vokenization.shards import NO_VOKEN, TokenShard, VokenShard
from ml_core.vokenization.stages import LookupSettings
from ml_core.vokenization.words import find_word_spans

SENTENCES_PER_CHUNK = 20_000
CREATE_TABLES = """
CREATE TABLE sentences (id INTEGER PRIMARY KEY, language, text, vokens, spans);
CREATE TABLE captions (voken, language, text, PRIMARY KEY (voken, language)) WITHOUT ROWID;
CREATE TABLE uses (
    word, language, piece, voken, count, sentence, start, stop,
    PRIMARY KEY (word, language, piece, voken)
) WITHOUT ROWID;
CREATE TABLE languages (language PRIMARY KEY, first, sentences, whole);
"""
CREATE_INDEXES_AND_TOTALS = (
    "CREATE INDEX by_voken ON uses (voken, language, count DESC)",
    "CREATE INDEX by_word ON uses (word, count DESC)",
    "CREATE TABLE counts AS SELECT language, voken, sum(count) AS count FROM uses GROUP BY 1, 2",
    "CREATE TABLE words AS SELECT word, sum(count) AS count, count(DISTINCT voken) AS vokens"
    " FROM uses GROUP BY 1",
    "CREATE INDEX of_word ON words (word)",
    "CREATE INDEX of_voken ON counts (voken)",
)
INSERT_CAPTION = "INSERT OR IGNORE INTO captions VALUES (?,?,?)"
INSERT_SENTENCE = "INSERT INTO sentences VALUES (?,?,?,?,?)"
# SQLite before 3.35 requires the conflict target.
UPSERT_USAGE = """
INSERT INTO uses VALUES (?,?,?,?,?,?,?,?)
    ON CONFLICT (word, language, piece, voken) DO UPDATE SET count = count + excluded.count
"""
UPSERT_LANGUAGE = """
INSERT INTO languages VALUES (?,?,?,?)
    ON CONFLICT (language) DO UPDATE SET sentences = sentences + excluded.sentences
"""


@dataclass(frozen=True)
class LabeledShard:
    """A shard's tokens and vokens. Its sentences have consecutive ids from `first_sentence_id`."""

    language: str
    tokens: TokenShard
    labels: VokenShard
    first_sentence_id: int


def build_lookups(settings: LookupSettings, context: Context) -> Scores:
    """Write the database. A checkpoint is a copy of it between two of its steps."""
    shards = _open_labeled_shards(settings.languages, context)
    path = context.output / LOOKUPS_FILE
    checkpoints = StateCheckpoints(context)
    first_index = 0
    if checkpoints.restored:
        first_index = checkpoints.restored.position
        shutil.copyfile(checkpoints.restored.path, path)
    with closing(sqlite3.connect(path)) as database:

        def copy_database(checkpoint_path: Path) -> None:
            database.commit()
            shutil.copyfile(path, checkpoint_path)

        # An interrupted attempt's own file is discarded, so it needs no journal.
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;")
        steps = _list_steps(database, context, shards=shards, is_complete=settings.whole)
        for index in range(first_index, len(steps)):
            checkpoints.save_if_due(index, copy_database)
            context.on_progress(index, len(steps), "")
            steps[index]()
        database.commit()
    return {"sentences": sum(len(shard.tokens) for shard in shards)}


def _list_steps(
    database: sqlite3.Connection,
    context: Context,
    *,
    shards: list[LabeledShard],
    is_complete: bool,
) -> list[Callable[[], object]]:
    """Return the calls that fill an empty `database`, in order."""
    steps: list[Callable[[], object]] = [
        partial(database.executescript, CREATE_TABLES),
        partial(database.executemany, INSERT_CAPTION, _iterate_voken_captions(context)),
    ]
    for shard in shards:
        for sentence_indices in split_range(len(shard.tokens), SENTENCES_PER_CHUNK):
            steps.append(partial(_insert_sentences, database, shard, sentence_indices))
        language_row = (shard.language, shard.first_sentence_id, len(shard.tokens), is_complete)
        steps.append(partial(database.execute, UPSERT_LANGUAGE, language_row))
    return steps + [partial(database.execute, query) for query in CREATE_INDEXES_AND_TOTALS]


def _open_labeled_shards(languages: list[str], context: Context) -> list[LabeledShard]:
    shards = []
    next_sentence_id = 0
    for language in languages:
        directory_pairs = zip(
            context.get_shard_directories(f"tokens.{language}"),
            context.get_shard_directories(f"vokens.{language}"),
            strict=True,
        )
        for tokens_directory, vokens_directory in directory_pairs:
            shard = LabeledShard(
                language=language,
                tokens=TokenShard(tokens_directory),
                labels=VokenShard(vokens_directory),
                first_sentence_id=next_sentence_id,
            )
            shards.append(shard)
            next_sentence_id += len(shard.tokens)
    return shards


def _iterate_voken_captions(context: Context) -> Iterator[tuple[int, str, str]]:
    """Yield (voken, language, text) for every caption of an image in the datastore."""
    image_indices = VokenIndexReader(context.get_input_directory("vokenizer")).image_indices
    captions = Captions(context.corpus("captions"))
    is_in_datastore = np.isin(captions.image, image_indices)
    for language in captions.corpus.get_languages():
        row_mask = is_in_datastore & captions.get_row_mask(language)
        vokens = np.searchsorted(image_indices, captions.image[row_mask]).tolist()
        texts = captions.table["text"].filter(row_mask).to_pylist()
        for voken, text in zip(vokens, texts, strict=True):
            yield voken, language, text


def _insert_sentences(
    database: sqlite3.Connection, shard: LabeledShard, sentence_indices: range
) -> None:
    """Insert the sentences of `shard` at `sentence_indices`, and add their tokens to `uses`."""
    sentence_rows = []
    # (word, subword, voken) -> [count, and the first occurrence's sentence id, start and stop]
    usages: dict[tuple[str, str, int], list[int]] = {}
    texts = shard.tokens.sentences[sentence_indices.start : sentence_indices.stop].to_pylist()
    for sentence_index, text in zip(sentence_indices, texts, strict=True):
        sentence_id = shard.first_sentence_id + sentence_index
        token_slice = shard.tokens.get_token_slice(sentence_index)
        vokens = shard.labels.vokens[token_slice]
        spans = shard.tokens.spans[token_slice]
        sentence_rows.append((sentence_id, shard.language, text, vokens.tobytes(), spans.tobytes()))

        token_spans = spans.tolist()
        tokens = zip(vokens.tolist(), token_spans, find_word_spans(text, token_spans), strict=True)
        for voken, (start, stop), (word_start, word_stop) in tokens:
            if voken == NO_VOKEN:
                continue
            word = text[word_start:word_stop].casefold()
            subword = text[start:stop].strip().casefold()
            usage = usages.setdefault((word, subword, voken), [0, sentence_id, start, stop])
            usage[0] += 1

    usage_rows = (
        (word, shard.language, subword, voken, *usage)
        for (word, subword, voken), usage in sorted(usages.items())  # in primary key order
    )
    database.executemany(INSERT_SENTENCE, sentence_rows)
    database.executemany(UPSERT_USAGE, usage_rows)
