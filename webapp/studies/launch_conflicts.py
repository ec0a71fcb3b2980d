"""Launch forms that are out of date: a stale Edit page, and a form that is submitted twice."""

import hashlib
import json

from ml_core.errors import UserError
from webapp.accounts.models import User
from webapp.studies.launching import StudyRequest
from webapp.studies.models import Study

DIGEST_LENGTH = 16


class EditConflictError(UserError):
    """`study` has changed since its Edit page was opened. `digest` is that of its present state."""

    def __init__(self, study: Study) -> None:
        super().__init__(
            f"{study.name} has been changed since this page was opened. Launching this form would "
            "undo that change."
        )
        self.study = study
        self.digest = compute_study_digest(study)


def compute_study_digest(study: Study) -> str:
    """Return a hash of everything that the Edit page of `study` overwrites."""
    corpus_ids = {role: corpus.pk for role, corpus in study.get_corpora_by_role().items()}
    state = [study.name, study.hypothesis, study.priority, study.config_id, corpus_ids]
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def has_requested_contents(study: Study, study_request: StudyRequest) -> bool:
    return (
        study.type == study_request.type
        and study.config.has_contents(study_request.settings, study_request.sweep)
        and study.get_corpora_by_role() == study_request.corpora
    )


def find_repeated_launch(
    name: str,
    study_request: StudyRequest,
    *,
    user: User,
    hypothesis: str,
    priority: int,
    opened_at: float | None,
) -> Study | None:
    """Return the study that a form, opened at the Unix time `opened_at`, has launched already."""
    study = Study.objects.filter(name=name, owner=user).defer("stored_layout").first()
    if study is None or opened_at is None or study.created.timestamp() < opened_at:
        return None
    if (study.hypothesis, study.priority) != (hypothesis, priority):
        return None
    return study if has_requested_contents(study, study_request) else None
