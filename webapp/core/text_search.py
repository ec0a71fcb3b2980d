"""Matching a search against short texts in Python, since SQLite ignores case only in ASCII."""

import unicodedata
from collections.abc import Iterable


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def matches_search(query: str, texts: Iterable[str]) -> bool:
    """Return whether each word of `query` is in one of `texts`, in any letter case."""
    searched_text = _normalize_text("\n".join(texts))
    return all(term in searched_text for term in _normalize_text(query).split())
