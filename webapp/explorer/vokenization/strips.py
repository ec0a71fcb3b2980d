"""A strip: the words of a sentence in reading order, each with its subwords and their vokens."""

from collections.abc import Sequence
from dataclasses import dataclass

from ml_core.vokenization.tokens import Token
from ml_core.vokenization.words import find_word_spans, is_word_marker
from webapp.explorer.text_direction import (
    Direction,
    DirectionalRun,
    detect_direction,
    group_by_direction,
)
from webapp.explorer.vokenization.source import VokenCard, VokenSource

WORD_BOUNDARY_MARKER = "▁"


@dataclass
class Subword:
    """One token of a strip.

    Attributes:
        index: The token's position in the sentence.
        card: The token's best voken, if it has any.
        link_number: Equal for subwords of two strips that have the same voken. Otherwise None.
    """

    index: int
    text: str
    token: Token
    card: VokenCard | None
    link_number: int | None = None


@dataclass
class Word:
    """Consecutive subwords, whose word is `text`."""

    text: str
    subwords: list[Subword]


@dataclass
class Strip:
    """A sentence whose vokens belong to the datastore of `source`."""

    title: str
    text: str
    words: list[Word]
    source: VokenSource

    @property
    def subwords(self) -> list[Subword]:
        return [subword for word in self.words for subword in word.subwords]

    @property
    def direction(self) -> Direction:
        return detect_direction(self.text)

    @property
    def runs(self) -> list[DirectionalRun[Word]]:
        return group_by_direction(
            self.text, self.words, lambda word: word.subwords[-1].token.stop - 1
        )


def build_strip(
    source: VokenSource, text: str, tokens: Sequence[Token], *, title: str = ""
) -> Strip:
    """Group `tokens` into the words of `text`. Tokens whose word spans overlap form one word."""
    words: list[Word] = []
    word_start = 0
    word_stop = 0
    token_starts = [token.start for token in tokens]
    word_spans = find_word_spans(text, [(token.start, token.stop) for token in tokens])
    for index, (token, (start, stop)) in enumerate(zip(tokens, word_spans, strict=True)):
        if words and start < word_stop:
            word_stop = max(word_stop, stop)
        else:
            words.append(Word(text="", subwords=[]))
            word_start = start
            word_stop = stop
        is_marker = is_word_marker(token_starts, index) or not token.text.strip()
        subword = Subword(
            index=index,
            text=WORD_BOUNDARY_MARKER if is_marker else token.text.strip(),
            token=token,
            card=source.create_card(token.vokens[0]) if token.vokens else None,
        )
        words[-1].subwords.append(subword)
        words[-1].text = text[word_start:word_stop].strip()
    return Strip(title=title, text=text, words=words, source=source)


def link_shared_vokens(first: Strip, second: Strip) -> int:
    """Set `link_number` on the subwords whose voken is in both strips, and count those vokens.

    Vokens are compared by image URL, because ids from different datastores are unrelated.
    """
    second_urls = {subword.card.image_url for subword in second.subwords if subword.card}
    link_numbers: dict[str, int] = {}
    for subword in first.subwords:
        if subword.card and subword.card.image_url in second_urls:
            link_numbers.setdefault(subword.card.image_url, len(link_numbers) + 1)
    for subword in first.subwords + second.subwords:
        if subword.card:
            subword.link_number = link_numbers.get(subword.card.image_url)
    return len(link_numbers)
