"""A study's notes: its hypothesis and its conclusions, in Markdown."""

from ml_core.analysis.study_notes import StudyNotes
from webapp.accounts.access import require_owner
from webapp.accounts.models import User
from webapp.core.edit_conflicts import compute_version, save_edit
from webapp.studies.models import Study

NOTE_FIELDS = tuple(StudyNotes.model_fields)


def get_notes_version(study: Study) -> str:
    return compute_version(study, NOTE_FIELDS)


def save_notes(study: Study, notes: StudyNotes, *, version: str, user: User) -> None:
    """Replace the notes of `study`. See `save_edit` for `version`."""
    require_owner(user, study)
    save_edit(study, notes.model_dump(), version=version)


def fill_empty_notes(study: Study, notes: StudyNotes) -> list[str]:
    """Copy `notes` from a study file or a bundle, which may be older than the study's own.

    Returns:
        The names of the notes that were not copied, because the study has another text.
    """
    kept_names = []
    for name, text in notes:
        if not text or text == getattr(study, name):
            continue
        if Study.objects.filter(pk=study.pk, **{name: ""}).update(**{name: text}):
            setattr(study, name, text)
        else:
            kept_names.append(name)
    return kept_names
