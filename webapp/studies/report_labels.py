"""Applying a study type's style, and the facts about a study's corpora, to a report."""

from django.db.models import QuerySet

from ml_core import registry
from ml_core.analysis.labels import apply_report_style
from ml_core.analysis.report import Report
from ml_core.pipeline.report_style import ReportStyle
from webapp.corpora.models import Corpus


def label_report(report: Report, type_name: str, corpora: QuerySet[Corpus]) -> Report:
    """Modify and return `report`. A type whose plug-in was removed has the default style."""
    study_type = registry.get_study_types().get(type_name)
    corpus_facts = list(corpora.values_list("languages", "generated"))
    apply_report_style(
        report,
        study_type.report_style if study_type else ReportStyle(),
        terms=study_type.terms if study_type else {},
        languages={code for codes, _ in corpus_facts for code in codes},
    )
    report.question = (study_type.question or study_type.title) if study_type else ""
    report.is_generated = any(is_generated for _, is_generated in corpus_facts)
    return report
