"""Searching corpora and drafts."""

from django.db.models import QuerySet

from webapp.accounts.models import User
from webapp.core.languages import format_language
from webapp.core.text_search import matches_search
from webapp.corpora.models import Corpus, Draft


def search_corpora(query: str) -> QuerySet[Corpus]:
    """Return the corpora that match `query` by name, kind, owner, or language name or code."""
    if not query:
        return Corpus.objects.all()
    rows = Corpus.objects.values_list("pk", "name", "kind", "owner__username", "languages")
    matching_ids = []
    for corpus_id, name, kind, owner_name, codes in rows:
        languages = [format_language(code, kind) for code in codes]
        if matches_search(query, [name, kind, owner_name, *languages]):
            matching_ids.append(corpus_id)
    return Corpus.objects.filter(pk__in=matching_ids)


def search_drafts(query: str, owner: User) -> list[Draft]:
    """Return the unregistered drafts of `owner` that match `query`, newest first."""
    drafts = Draft.objects.filter(owner=owner, corpus=None).select_related("job")
    return [
        draft
        for draft in drafts.order_by("-created")
        if matches_search(query, [draft.name, draft.kind, owner.username])
    ]
