"""What earlier launches mean for a new one: looks, changed declarations and known variances."""

from collections.abc import Iterator

from django.utils import timezone

from ml_core.analysis.looks import Look, compute_look_number, list_looks
from ml_core.analysis.power import DetectableEffect, estimate_detectable_effects
from ml_core.analysis.study_data import StudyData
from ml_core.pipeline.layout import DeclarationChange, Layout
from ml_core.pipeline.primary_comparisons import get_primary_comparisons
from webapp.accounts.models import User
from webapp.jobs.queue import find_done_keys
from webapp.studies.models import RecordedLook, Study
from webapp.studies.results import StudyResults

MAX_REFERENCE_STUDIES = 10  # whose variances the launch form reads


def _list_study_looks(layout: Layout, study: Study | None) -> list[Look]:
    return list_looks(layout, str(study.pk) if study and study.pk else "")


def _find_finished_keys(looks: list[Look]) -> set[str]:
    """Return the keys that no verdict waits for: those of finished jobs and of excluded runs."""
    done_keys = find_done_keys({key for look in looks for key in look.keys})
    excluded_keys = Study.objects.filter(exclusions__isnull=False).values_list(
        "exclusions__key", flat=True
    )
    return done_keys.union(excluded_keys)


def count_looks(layout: Layout, study: Study | None) -> int:
    """Return the look number that `layout` gets if it replaces `study`, or is a new study."""
    looks = _list_study_looks(layout, study)
    records = RecordedLook.objects.filter(table__in={look.table for look in looks}).order_by("pk")
    history = [Look.model_validate_json(record.stored_look) for record in records]
    if study and study.pk:
        history += _list_study_looks(study.layout, study)  # in case it predates the records
    history = [
        earlier for earlier in history if any(look.tests_same_hypothesis(earlier) for look in looks)
    ]
    return compute_look_number(looks, history, _find_finished_keys(history))


def record_looks(study: Study) -> None:
    """Remember the looks of the layout that the saved `study` has now."""
    for look in _list_study_looks(study.layout, study):
        RecordedLook.objects.get_or_create(table=look.table, stored_look=look.serialize())


def _forget_unfinished_looks(study: Study) -> None:
    """A layout that is replaced before its jobs finish never showed a verdict."""
    looks = _list_study_looks(study.layout, study)
    finished_keys = _find_finished_keys(looks)
    unfinished = [look.serialize() for look in looks if not look.is_finished(finished_keys)]
    RecordedLook.objects.filter(stored_look__in=unfinished).delete()


def apply_history(layout: Layout, study: Study, user: User) -> None:
    """Set the look number and the declaration history of `layout`, which `user` is launching."""
    layout.look_number = count_looks(layout, study)
    if not study.pk:
        return
    record_looks(study)
    _forget_unfinished_looks(study)
    layout.declaration_changes = list(study.layout.declaration_changes)
    previous_comparisons = get_primary_comparisons(study.layout)
    if set(map(str, previous_comparisons)) != set(map(str, get_primary_comparisons(layout))):
        layout.declaration_changes.append(
            DeclarationChange(
                day=timezone.now().date(),
                username=user.username,
                previous_comparisons=previous_comparisons,
            )
        )


def estimate_effects(layout: Layout, type_name: str) -> list[DetectableEffect]:
    """Estimate what `layout` can detect, from the latest studies of the type `type_name`."""

    def load_studies() -> Iterator[tuple[str, StudyData]]:
        studies = Study.objects.filter(type=type_name).defer("stored_layout").order_by("-pk")
        for study in studies[:MAX_REFERENCE_STUDIES]:
            yield study.name, StudyResults(study).data

    return estimate_detectable_effects(layout, load_studies())
