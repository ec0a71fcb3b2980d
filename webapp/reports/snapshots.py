"""Freezing a study's report as a snapshot."""

from typing import Any

from ml_core.errors import UserError
from webapp.accounts.models import User
from webapp.identity.verification import verify_home_id
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Attempt
from webapp.jobs.provenance import filter_producing_attempts
from webapp.jobs.queue import split_into_batches
from webapp.reports.models import Snapshot
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.study_files import describe_study


def _require_attempts_exist(attempt_ids: list[int]) -> None:
    """The report is built before the lock is taken, so an edit and a clean-up can intervene."""
    for batch in split_into_batches(attempt_ids):
        if Attempt.objects.filter(pk__in=batch).count() != len(batch):
            raise UserError("A clean-up removed jobs of this report. Reload it and freeze again.")


def describe_provenance(study: Study) -> dict[str, Any]:
    """Return the study's file and notes, with the code and the hardware that ran its jobs."""
    attempts = filter_producing_attempts(study.jobs.all())
    provenance = describe_study(study)
    for field in ("code", "hardware"):
        provenance[field] = sorted(attempts.values_list(field, flat=True).distinct())
    return provenance


def freeze_report(study: Study, user: User) -> Snapshot:
    """Create a snapshot of the live report, or return the latest if nothing has changed since."""
    verify_home_id()
    results = StudyResults(study)
    report = results.build_detailed_report()
    figures = results.build_figures()
    with lock_job_graph():
        if not Study.objects.select_for_update().filter(pk=study.pk).exists():
            raise UserError(f"Study {study.name} was deleted before its report was frozen.")
        _require_attempts_exist(results.attempt_ids)
        latest = study.snapshots.order_by("number").last()
        if latest and latest.digest == results.digest:
            return latest
        snapshot = Snapshot.objects.create(
            study=study,
            name=study.name,
            number=latest.number + 1 if latest else 1,
            stored_report=report.model_dump_json(),
            figures=figures,
            provenance=describe_provenance(study),
            digest=results.digest,
            owner=user,
        )
        snapshot.attempts.set(results.attempt_ids)
    return snapshot
