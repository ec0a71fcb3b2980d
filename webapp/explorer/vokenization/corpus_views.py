"""Pages that look up sentences, words and vokens in the vokenized corpus. They need no model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.http import Http404, HttpResponse

from ml_core.vokenization.lookups_reader import (
    MAX_MATCHING_SENTENCES,
    MAX_SCANNED_SENTENCES,
    VokenUsage,
)
from webapp.accounts.access import VIEWER, Request, allow
from webapp.core.pagination import paginate_rows
from webapp.core.user_text import MAX_SEARCH_LENGTH, clean_text
from webapp.explorer.rendering import render_explorer_page
from webapp.explorer.vokenization.source import VokenSource
from webapp.explorer.vokenization.strips import WORD_BOUNDARY_MARKER, build_strip

SENTENCES_PER_PAGE = 8
MAX_WORD_USAGES = 36
MAX_VOKEN_USAGES = 15  # for each language
NEAREST_VOKEN_COUNT = 12
CONTEXT_CHARACTERS = 70  # on each side of a highlighted token


@dataclass
class UsageExcerpt:
    """The first occurrence of `usage`, with up to CONTEXT_CHARACTERS on each side."""

    usage: VokenUsage

    @property
    def before(self) -> str:
        text = self.usage.sentence[: self.usage.start]
        return f"…{text[-CONTEXT_CHARACTERS:]}" if len(text) > CONTEXT_CHARACTERS else text

    @property
    def highlighted(self) -> str:
        if self.usage.is_marker:
            return WORD_BOUNDARY_MARKER
        return self.usage.sentence[self.usage.start : self.usage.stop]

    @property
    def after(self) -> str:
        start = self.usage.start if self.usage.is_marker else self.usage.stop
        text = self.usage.sentence[start:]
        return f"{text[:CONTEXT_CHARACTERS]}…" if len(text) > CONTEXT_CHARACTERS else text


@allow(get=VIEWER)
def show_corpus(request: Request, pk: int) -> HttpResponse:
    """Show sentences with the vokens that pretraining used or, with `word`, that word's vokens."""
    source = VokenSource.from_request(request, pk)
    word = " ".join(request.GET.get("word", "").split())
    if word:
        build_answer_context = partial(_build_word_context, source, word)
    else:
        build_answer_context = partial(_build_sentences_context, request, source)
    return render_explorer_page(
        request,
        source.study,
        "vokenization/corpus",
        form_context={"source": source, "searched_word": word},
        build_answer_context=build_answer_context,
    )


def _build_word_context(source: VokenSource, word: str) -> dict[str, Any]:
    word = clean_text(word, noun="search", max_length=MAX_SEARCH_LENGTH)
    result = source.lookups.search_word(word, MAX_WORD_USAGES)
    return {
        "languages": source.lookups.get_languages(),
        "result": result,
        "word_vokens": [
            (source.create_card(usage.voken), UsageExcerpt(usage)) for usage in result.usages
        ],
        "max_scanned_sentences": MAX_SCANNED_SENTENCES,
        "max_matching_sentences": MAX_MATCHING_SENTENCES,
    }


def _build_sentences_context(request: Request, source: VokenSource) -> dict[str, Any]:
    languages = source.lookups.get_languages()
    languages_by_code = {language.code: language for language in languages}
    language = languages_by_code.get(request.GET.get("language", ""), languages[0])
    page = paginate_rows(request, language.sentence_ids, SENTENCES_PER_PAGE)
    sentences = source.lookups.get_sentences(range(page[0], page[-1] + 1))
    return {
        "languages": languages,
        "selected_language": language.code,
        "page": page,
        "strips": [build_strip(source, sentence.text, sentence.tokens) for sentence in sentences],
    }


@allow(get=VIEWER)
def show_voken(request: Request, pk: int, voken: int) -> HttpResponse:
    """Show a voken's image and captions, the tokens that have it, and its nearest vokens."""
    source = VokenSource.from_request(request, pk)
    return render_explorer_page(
        request,
        source.study,
        "vokenization/voken",
        form_context={"source": source},
        build_answer_context=partial(_build_voken_context, source, voken),
    )


def _build_voken_context(source: VokenSource, voken: int) -> dict[str, Any]:
    if voken >= source.index.voken_count:
        raise Http404
    lookups = source.lookups
    usage_sections = []
    for language, token_count in sorted(lookups.get_voken_counts(voken).items()):
        usages = lookups.get_voken_usages(voken, language, MAX_VOKEN_USAGES)
        usage_sections.append((language, token_count, [UsageExcerpt(usage) for usage in usages]))
    similarities = dict(source.index.find_nearest_vokens(voken, NEAREST_VOKEN_COUNT))
    neighbor_cards = source.create_captioned_cards(list(similarities))
    return {
        "card": source.create_card(voken),
        "captions": lookups.get_captions([voken]).get(voken, {}),
        "languages": lookups.get_languages(),
        "usage_sections": usage_sections,
        "nearest_vokens": [(card, similarities[card.id]) for card in neighbor_cards],
    }
