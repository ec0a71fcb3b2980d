"""Measuring how many held-out examples have a passage that is also in the pretraining text."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml_core.pipeline.context import Context
from ml_core.pipeline.saved_state import ResumableLoops
from ml_core.pipeline.scores import Scores, format_score_name
from ml_core.vokenization import score_names
from ml_core.vokenization.passages import SearchResult, extract_passages, normalize_texts
from ml_core.vokenization.shards import TokenShard
from ml_core.vokenization.stages import ContaminationSettings
from ml_core.vokenization.substring_search import SubstringSearch

TEXT_COLUMNS = ("text", "text_pair", "question", "context")


class Matches(NamedTuple):
    is_match: np.ndarray  # [strings]: whether each has occurred in the shards so far


def measure_contamination(settings: ContaminationSettings, context: Context) -> Scores:
    """Return the percentages of contaminated and of too short examples in each held-out part."""
    examples_by_part = {}
    for role in settings.roles:
        corpus = context.corpus(f"held-out.{role}")
        for part in corpus.parts:
            scope = score_names.format_contamination_scope(role, part.split)
            columns = _get_text_columns(corpus.table(part))
            examples_by_part[scope, part.language] = extract_passages(columns)

    passages = pa.concat_arrays([examples.passages for examples in examples_by_part.values()])
    result = search_pretraining_text(passages.unique(), ResumableLoops(context))
    result.save(context.output)

    scores: Scores = {}
    for (scope, language), examples in examples_by_part.items():
        is_contaminated = examples.find_examples(result.found)
        is_too_short = ~examples.find_examples(result.searched)
        too_short_quantity = score_names.format_too_short_quantity(language)
        scores[format_score_name(scope, language)] = 100 * float(is_contaminated.mean())
        scores[format_score_name(scope, too_short_quantity)] = 100 * float(is_too_short.mean())
    return scores


def search_pretraining_text(passages: pa.Array, loops: ResumableLoops) -> SearchResult:
    """Search each `tokens` shard as one string, so that a passage can span sentences and lines."""
    if len(passages) == 0:
        return SearchResult(searched=passages, found=passages)
    search = SubstringSearch(passages)

    def add_shard(matches: Matches, directory: Path) -> Matches:
        search.scan_text(normalize_texts(TokenShard(directory).sentences).combine_chunks())
        return Matches(matches.is_match | search.is_match)

    directories = loops.context.get_shard_directories("tokens")
    matches = loops.accumulate("passages", directories, Matches(search.is_match), add_shard)
    return SearchResult(searched=passages, found=passages.filter(matches.is_match))


def _get_text_columns(examples: pa.Table) -> list[pa.ChunkedArray]:
    columns = [examples[name] for name in TEXT_COLUMNS if name in examples.column_names]
    return columns or [pc.binary_join(examples["words"], " ")]  # a tagging corpus has only words
