"""Replacing names, hosts and paths in text by numbered placeholders, such as `person-1`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

# The end of a path or URL excludes the punctuation of the sentence around it.
_LOCATION_TAIL = r"""[^\s<>"'`()\[\],;|]*[^\s<>"'`()\[\],;|.:!?*]"""
PATH_PATTERN = rf"(?<![\w/)\]%])(?:file://|~\w*|\.\.?)?/(?=[^\W\d]|\.\w){_LOCATION_TAIL}"
URL_PATTERN = rf"(?:\b[a-z][a-z0-9+]{{1,10}}://|\bwww\.){_LOCATION_TAIL}"
EMAIL_PATTERN = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}"
IPV4_PATTERN = r"\d{1,3}(?:\.\d{1,3}){3}"
# Scripts such as Chinese have no spaces, so only Latin letters and digits continue a word.
WORD_CHARACTER = "[0-9A-Za-zÀ-ÖØ-öø-ž]"


def iterate_strings(value: Any) -> Iterator[str]:
    """Yield the strings in the JSON `value`, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from iterate_strings([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from iterate_strings(item)


def is_redactable(term: str) -> bool:
    """Return whether `term` is distinguishable from a number, a date or a list of numbers."""
    has_letter = any(character.isalpha() for character in term)
    return has_letter or bool(re.fullmatch(IPV4_PATTERN, term))


class Redactor:
    """Replaces server paths, and `terms` as whole words in any case.

    Equal texts get equal placeholders and others distinct ones, so a table keeps its rows.

    Args:
        terms: The placeholder's stem by term: `{"ana": "person"}`. A name that fails
            `is_redactable` is ignored.
        hides_urls: Replaces every URL and e-mail address, and not only those that have a term.
    """

    def __init__(self, terms: Mapping[str, str], *, hides_urls: bool) -> None:
        self._hides_urls = hides_urls
        self._url_terms = ["file://", *(term.casefold() for term in terms if term)]
        self._indices_by_stem: dict[str, dict[str, int]] = defaultdict(dict)
        self._results: dict[str, str] = {}
        # (pattern, stem). The first that matches at a position wins, so longer terms come first.
        rules = [(URL_PATTERN, "url"), (EMAIL_PATTERN, "url")]
        for term in sorted(terms, key=len, reverse=True):
            pattern = r"\s+".join(map(re.escape, term.split()))
            if terms[term] == "path":
                rules.append((rf"(?<!\d){pattern}(?:{_LOCATION_TAIL})?", "path"))
            elif is_redactable(term):
                rules.append((f"(?<!{WORD_CHARACTER}){pattern}(?!{WORD_CHARACTER})", terms[term]))
        rules.append((PATH_PATTERN, "path"))
        self._stems = [stem for _, stem in rules]
        self._pattern = re.compile("|".join(f"({pattern})" for pattern, _ in rules), re.IGNORECASE)

    def _is_url_hidden(self, url: str) -> bool:
        return self._hides_urls or any(term in url.casefold() for term in self._url_terms)

    def _replace_match(self, match: re.Match[str]) -> str:
        assert match.lastindex
        stem = self._stems[match.lastindex - 1]
        if stem == "url" and not self._is_url_hidden(match[0]):
            return match[0]
        indices = self._indices_by_stem[stem]
        return f"{stem}-{indices.setdefault(match[0], len(indices) + 1)}"

    def count_matched_characters(self, text: str) -> int:
        """Return the length of all terms, paths and URLs in `text`, without their spaces."""
        return sum(len(match[0].replace(" ", "")) for match in self._pattern.finditer(text))

    def redact_text(self, text: str) -> str:
        if text not in self._results:
            self._results[text] = self._pattern.sub(self._replace_match, text)
        return self._results[text]

    def redact(self, value: Any) -> Any:
        """Return a copy of `value` with every string redacted, except models' field names."""
        if isinstance(value, Enum):
            return value
        if isinstance(value, str):
            return self.redact_text(value)
        if isinstance(value, BaseModel):
            return value.model_copy(update={name: self.redact(item) for name, item in value})
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.redact, value))
        return value
