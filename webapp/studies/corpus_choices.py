"""The corpora that the launch form offers for a role, and the one that it preselects."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.text import slugify

from ml_core.importing.kinds import CORPUS_KINDS
from ml_core.pipeline.plan import Role
from webapp.core.languages import format_languages
from webapp.corpora.models import Corpus
from webapp.studies.widgets import Select


def _format_corpus_label(corpus: Corpus) -> str:
    details = format_languages(corpus.languages, corpus.kind)
    details += f"; {corpus.rows:,} {CORPUS_KINDS[corpus.kind].unit}"
    if corpus.generated:
        details += "; generated"
    return f"{corpus.name}: {details}"


def create_corpus_field(role: Role, corpora: Sequence[Corpus], label: str) -> forms.ChoiceField:
    """Return a select of the `corpora` that `role` takes, grouped by kind."""
    groups: list[Any] = []
    for kind in role.kinds:
        options = [
            (corpus.pk, _format_corpus_label(corpus)) for corpus in corpora if corpus.kind == kind
        ]
        if options:
            groups.append((CORPUS_KINDS[kind].description, options))
    if not groups:
        empty_label = "No suitable corpus is registered"
    elif role.required:
        empty_label = "Choose a corpus"
    else:
        empty_label = "No corpus"
    return forms.ChoiceField(
        choices=[("", empty_label), *groups],
        widget=Select,
        required=False,
        label=label,
        help_text=role.description,
        error_messages={"invalid_choice": "That corpus is deleted, or of another kind."},
    )


def is_named_after(corpus: Corpus, name: str) -> bool:
    """Return whether the corpus's name has `name` as whole words, as `mnli-xnli` has `xnli`."""
    return f"-{name}-" in f"-{slugify(corpus.name)}-"


def suggest_corpus(role: Role, corpora: Sequence[Corpus]) -> Corpus | None:
    """Return the only corpus that fits `role`, or None if there are several or none.

    A role that takes any task's corpus is matched by name alone.
    """
    if role.advanced:
        return None
    candidates = [
        corpus
        for corpus in corpora
        if corpus.kind in role.kinds and len(corpus.languages) >= role.min_language_count
    ]
    namesakes = [corpus for corpus in candidates if slugify(corpus.name) == role.name]
    if role.section and not namesakes:
        candidates = [corpus for corpus in candidates if is_named_after(corpus, role.name)]
    elif not (role.required or role.recommended):
        candidates = namesakes
    return candidates[0] if len(candidates) == 1 else None
