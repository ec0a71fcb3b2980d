"""Computing and storing a study's headline finding."""

from ml_core.analysis.headline import describe_headline
from webapp.dashboard.models import StudySummary
from webapp.notifications.publishing import truncate_detail
from webapp.studies.models import Study
from webapp.studies.results import StudyResults


def compute_headline(study_id: int) -> str:
    """Build the report of a study, and return its headline.

    Raises:
        UserError: If an output that the report reads is damaged.
    """
    results = StudyResults(Study.objects.get(pk=study_id))
    headline = describe_headline(results.report)
    results.outputs.raise_for_damage()
    if headline:
        return headline
    titles = "; ".join(table.title for table in results.report.tables)
    return truncate_detail(f"No primary comparison has a result. Tables: {titles or 'none'}.")


def get_or_compute_headline(summary: StudySummary) -> str:
    """Return the stored headline if it is current, or else compute and store it."""
    if summary.has_current_headline:
        return summary.headline
    headline = compute_headline(summary.study_id)
    # If the report has changed meanwhile, this key is already stale.
    StudySummary.objects.filter(pk=summary.pk, revision=summary.revision).update(
        headline=headline, headline_key=summary.current_key
    )
    return headline
