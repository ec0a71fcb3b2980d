"""The names that a corpus can take: those that no other has, now or as a former name."""

from ml_core.errors import UserError
from webapp.core.names import find_unused_name, validate_new_name
from webapp.corpora.models import Corpus, FormerName


def validate_available_name(text: str, corpus: Corpus | None = None) -> str:
    """Return the cleaned name `text` for `corpus`, or for a new corpus, or raise a UserError."""
    excluded_ids = [corpus.pk] if corpus else []
    name = validate_new_name(text, Corpus.objects.exclude(pk__in=excluded_ids))
    former_name = FormerName.objects.filter(name=name).exclude(corpus__in=excluded_ids).first()
    if former_name:
        raise UserError(
            f"Sweeps still use {name} for the corpus {former_name.corpus}. Choose another name.",
            field="name",
        )
    return name


def find_available_name(name: str) -> str:
    """Return `name`, with a numeric suffix if it is not available."""
    return find_unused_name(name, Corpus.objects.all(), FormerName.objects.all())
