"""Plans sentence retrieval and UMAP, for any study type that has encoders."""

from collections.abc import Sequence
from functools import partial

from ml_core.analysis.retrieval import RECALL_SCORE
from ml_core.core.fields import Precision
from ml_core.corpora.store import Corpus, Part
from ml_core.encoders.coverage_report import add_coverage_rows
from ml_core.encoders.sources import EncoderSource
from ml_core.errors import UserError
from ml_core.pipeline.layout import CellLayout, FigureLayout, Run, TableLayout
from ml_core.pipeline.plan import Plan, PlanContext, Role
from ml_core.pipeline.scores import CHANCE, format_score_name
from ml_core.pipeline.stage import JobSpec
from ml_core.representations.figures import UMAP_FIGURE
from ml_core.representations.stages import (
    MAX_INPUT_LENGTH,
    RETRIEVAL_COVERAGE,
    SENTENCE_RETRIEVAL,
    SENTENCE_VECTORS,
    UMAP,
    RetrievalInputSettings,
    SentenceRetrievalSettings,
    UmapSettings,
)

PARALLEL_ROLE = Role(
    name="parallel",
    kinds=("parallel", "classification"),
    description="Sentence retrieval and UMAP read these translations. XNLI's premises can serve.",
    required=False,
    title="Translated sentences",
    recommended=True,
    min_language_count=2,
)


def add_representation_jobs(
    plan: Plan,
    context: PlanContext,
    encoders: Sequence[EncoderSource],
    languages: Sequence[str],
    source: str,
    precision: Precision,
    umap: bool,
) -> None:
    """Add a retrieval job for each encoder, if the study has a parallel corpus.

    Args:
        languages: The query languages. Those that the corpus lacks are skipped. If empty, all of
            the corpus's languages are used.
        source: The language of the candidates.
        umap: Whether to add a UMAP panel for the first replicate of each row.
    """
    corpus = context.corpora.get(PARALLEL_ROLE.name)
    if corpus is None:
        return
    source_part, query_parts = _select_parallel_parts(corpus, source, languages)
    selected_corpus = corpus.select([source_part, *query_parts])

    table = TableLayout(
        id="sentence-retrieval",
        title=f"Sentence retrieval: finding the {source} translation",
        metric=f"{RECALL_SCORE}, %",
        split=source_part.split,
        primary_columns=[part.language for part in query_parts],
    )
    umap_panels: dict[str, str] = {}
    for encoder in encoders:
        # A job's encoder can have positions that were never pretrained. A published one has none.
        max_length = _get_max_length(encoder) if encoder.job else MAX_INPUT_LENGTH
        settings = SentenceRetrievalSettings(
            model=encoder.model, source_language=source, precision=precision, max_length=max_length
        )
        retrieval_job = SENTENCE_RETRIEVAL(
            f"Sentence retrieval, {encoder.label}",
            settings,
            encoder=encoder.job,
            text=selected_corpus,
        )
        run = Run(key=plan.add(retrieval_job), replicate=encoder.replicate)
        for part in query_parts:
            cell = CellLayout(
                row=encoder.row,
                column=part.language,
                score=format_score_name(part.language, RECALL_SCORE),
                chance=CHANCE,
                predictions=part.language,
                runs=[run],
            )
            plan.layout.table(table).add(cell)
        if umap and encoder.row not in umap_panels:
            vectors_job = SENTENCE_VECTORS(
                f"Sentence vectors, {encoder.label}", settings, **retrieval_job.inputs
            )
            umap_job = UMAP(f"UMAP, {encoder.label}", UmapSettings(), vectors=vectors_job)
            umap_panels[encoder.row] = plan.add(umap_job)

    if umap_panels:
        figure = FigureLayout(id=UMAP_FIGURE.name, title=UMAP_FIGURE.title, panels=umap_panels)
        plan.layout.figures.append(figure)
    add_coverage_rows(
        plan,
        title=table.id,
        languages=[part.language for part in [source_part, *query_parts]],
        encoders=encoders,
        create_job=partial(_create_coverage_job, corpus=selected_corpus, source_language=source),
    )


def _get_max_length(encoder: EncoderSource) -> int:
    return min(MAX_INPUT_LENGTH, encoder.max_length)


def _create_coverage_job(encoder: EncoderSource, corpus: Corpus, source_language: str) -> JobSpec:
    model, tokenizer_job = encoder.get_tokenizer_source()
    settings = RetrievalInputSettings(
        model=model, source_language=source_language, max_length=_get_max_length(encoder)
    )
    return RETRIEVAL_COVERAGE(
        "Token coverage, sentence retrieval", settings, encoder=tokenizer_job, text=corpus
    )


def _select_parallel_parts(
    corpus: Corpus, source_language: str, languages: Sequence[str]
) -> tuple[Part, list[Part]]:
    """Return the source language's part and the query languages' parts, all from one split.

    The split is dev if it has the source language and a query language, or else the first that has.
    """
    field = f"corpora.{PARALLEL_ROLE.name}"
    query_languages = [
        language for language in languages or corpus.get_languages() if language != source_language
    ]
    usable_splits = [
        split
        for split in corpus.get_splits(source_language)
        if set(query_languages) & set(corpus.get_languages(split))
    ]
    if not usable_splits:
        alternatives = " or ".join(query_languages) or "another language"
        raise UserError(
            f"No split of this corpus has both {source_language} and {alternatives}.", field
        )
    split = "dev" if "dev" in usable_splits else usable_splits[0]

    source_part = corpus.get_part(source_language, split)
    query_parts = [
        corpus.get_part(language, split)
        for language in query_languages
        if language in corpus.get_languages(split)
    ]
    if any(
        part.rows != source_part.rows or part.labels != source_part.labels for part in query_parts
    ):
        row_counts = ", ".join(
            f"{part.language} {part.rows:,}" for part in [source_part, *query_parts]
        )
        raise UserError(
            f"The corpus's {split} rows are not translations of each other ({row_counts}).", field
        )
    return source_part, query_parts
