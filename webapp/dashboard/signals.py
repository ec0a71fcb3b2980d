"""Marking a study's summary as stale when a launch or an exclusion changes its report."""

from typing import Any

from django.db.models import F
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from webapp.dashboard.models import StudySummary
from webapp.reports.models import Exclusion
from webapp.studies.models import Study


def _increment_revision(study_id: int) -> None:
    StudySummary.objects.filter(study=study_id).update(revision=F("revision") + 1)


@receiver(post_save, sender=Study)
def handle_saved_study(instance: Study, created: bool, raw: bool, **_: Any) -> None:
    if raw:  # `loaddata` loads the summary too, or else the study counts as an old one
        return
    if created:
        StudySummary.objects.create(study=instance)
    else:
        _increment_revision(instance.pk)


@receiver([post_save, post_delete], sender=Exclusion)
def handle_changed_exclusion(instance: Exclusion, **_: Any) -> None:
    _increment_revision(instance.study_id)
