"""Several studies side by side, or with their replicates pooled."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from ml_core import registry
from ml_core.analysis.merging import merge_studies, pool_studies
from ml_core.analysis.report import Report
from ml_core.analysis.report_builder import build_report
from ml_core.errors import UserError
from webapp.accounts.access import VIEWER, Request, allow
from webapp.corpora.models import Corpus
from webapp.reports.exports import export_report
from webapp.reports.views.reports import get_baseline_labels, list_compared_arms
from webapp.studies.differences import find_differences
from webapp.studies.models import Study
from webapp.studies.output_reader import OutputReader
from webapp.studies.report_labels import label_report
from webapp.studies.results import StudyResults

# The settings that change no result of a study's own rows.
UNIVERSAL_EXEMPTIONS = ("primary_comparisons", "cited_rows", "extra_rows", "imported_rows")
MAX_COMPARED_STUDIES = 6


def _describe_conditions(study: Study) -> dict[str, Any]:
    """Return the settings, models and corpora of `study`."""
    corpora = {
        role: f"{corpus.name} ({corpus.fingerprint[:8]})"
        for role, corpus in study.get_corpora_by_role().items()
    }
    bound_fingerprints = set(study.corpora.values_list("fingerprint", flat=True))
    for fingerprints in study.imports.values_list("corpus_fingerprints", flat=True):
        absent_fingerprints = sorted(set(fingerprints) - bound_fingerprints)
        if absent_fingerprints:
            corpora["not imported"] = ", ".join(item[:8] for item in absent_fingerprints)
    return study.config.describe_contents() | {
        "type": study.type,
        "precision": study.precision,
        "revisions": study.revisions,
        "corpora": corpora,
    }


def _list_unmatched_settings(studies: list[Study], differences: dict[str, Any]) -> list[str]:
    study_type = registry.get_study_types().get(studies[0].type)
    exemptions = (*UNIVERSAL_EXEMPTIONS, *(study_type.matching_exemptions if study_type else ()))
    return [name for name in differences if name.rpartition(".")[2] not in exemptions]


def _build_joint_report(
    studies: list[Study], is_pooled: bool, baseline: str | None
) -> tuple[Report, list[str]]:
    """Return the report of `studies`, and the arms that can be its baseline."""
    all_results = [StudyResults(study) for study in studies]
    results_by_key = {key: results for results in all_results for key in results.scores}
    outputs = OutputReader(lambda key: results_by_key[key].get_attempt(key))
    resampler = outputs.resample_predictions
    data_by_name = {results.study.name: results.data for results in all_results}
    if is_pooled:
        data = pool_studies(list(data_by_name.values()), resampler)
    else:
        data = merge_studies(data_by_name, resampler)
    rows = {row for table in data.layout.tables for row in table.get_rows()}
    arms = {variant.arm for table in data.layout.tables for variant in table.variants.values()}
    report = build_report(data, baseline=baseline if baseline in rows | arms else None)
    outputs.raise_for_damage()
    label_report(report, studies[0].type, Corpus.objects.filter(studies__in=studies))
    report.question = ""  # the studies may ask different ones
    return report, list_compared_arms(report, data.layout)


@allow(get=VIEWER)
def compare_studies(request: Request) -> HttpResponse:
    ids = [text for text in request.GET.getlist("study") if text.isdecimal() and len(text) < 12]
    studies = list(Study.objects.filter(pk__in=ids).select_related("config").order_by("pk"))
    if not 2 <= len(studies) <= MAX_COMPARED_STUDIES:
        raise UserError(
            f"Select from 2 to {MAX_COMPARED_STUDIES} studies in the list, then press Compare."
        )
    differences = find_differences([_describe_conditions(study) for study in studies])
    unmatched_settings = _list_unmatched_settings(studies, differences)
    is_pooled = bool(request.GET.get("pool"))
    if is_pooled and unmatched_settings:
        raise UserError(
            f"Only matched studies can be pooled. These differ in {', '.join(unmatched_settings)}."
        )
    report, arms = _build_joint_report(studies, is_pooled, request.GET.get("baseline"))
    if request.GET.get("format"):
        return export_report(
            request,
            request.GET["format"],
            title="comparison",
            report=report,
            get_provenance=lambda: {"differences": differences},
        )
    context = {
        "studies": studies,
        "report": report,
        "baseline_labels": get_baseline_labels(report, arms),
        "changes": differences,
        "unmatched_settings": unmatched_settings,
        "is_pooled": is_pooled,
    }
    return render(request, "reports/compare.html", context)
