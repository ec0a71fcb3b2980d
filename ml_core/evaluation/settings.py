"""The settings of an evaluation study."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ml_core.core.fields import (
    Basic,
    CommaSeparated,
    Language,
    Languages,
    PrecisionChoice,
    SelectsData,
    require_unique,
)
from ml_core.finetuning.settings import Tasks
from ml_core.outside.settings import ExtraRows, ImportedRows
from ml_core.pipeline.primary_comparisons import StudySettings


class EvaluationSettings(StudySettings):
    encoders: Annotated[list[str], Basic, CommaSeparated, AfterValidator(require_unique)] = Field(
        ["FacebookAI/xlm-roberta-base"],
        min_length=1,
        title="Encoders",
        description="List Hub names, local directories, model:NAME or study:NAME/ARM, one a line. "
        "The first is the baseline.",
    )
    source_language: Annotated[Language, SelectsData] = Field(
        "en",
        title="Source language",
        description="Sentence retrieval finds each sentence's translation in this language.",
    )
    retrieval_languages: Annotated[Languages, SelectsData] = Field(
        [],
        title="Retrieval languages",
        description="Sentence retrieval is scored on these. Leave empty for all in the parallel "
        "corpus.",
    )
    umap: bool = Field(
        True, title="UMAP plot", description="Plot the sentence representations with UMAP."
    )
    precision: PrecisionChoice = "auto"
    extra_rows: ExtraRows = []
    imported_rows: ImportedRows = []
    tasks: Tasks = {}
