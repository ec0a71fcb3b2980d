"""Grouping the tokens of a text into words."""

from collections.abc import Iterable, Sequence

import regex

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED_SCRIPTS}]]"
_WORD = regex.compile(rf"{_WORD_CHARACTER}{{2,}}", regex.VERSION1)


def find_word_spans(text: str, token_spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return, for each of `token_spans`, the (start, stop) character offsets of its word.

    In a script that is written without spaces, each token is a word.
    """
    # Both lists map a character offset to the boundary of its word. Outside words, to itself.
    word_starts = list(range(len(text) + 1))
    word_stops = list(range(len(text) + 1))
    for match in _WORD.finditer(text):
        start, stop = match.span()
        word_starts[start:stop] = [start] * (stop - start)
        word_stops[start + 1 : stop + 1] = [stop] * (stop - start)

    word_spans = []
    for start, stop in token_spans:
        if text[start : start + 1].isspace():
            start += 1  # a word-boundary marker belongs to the following word
        stop = min(max(stop, start + 1), len(text))
        word_spans.append((word_starts[start], word_stops[stop]))
    return word_spans


def is_word_marker(token_starts: Sequence[int], index: int) -> bool:
    """Return whether the token at `index` is only a word-boundary marker, such as "▁".

    Such a token has no text of its own, so tokenizers give it the start of the next token.
    """
    return index + 1 < len(token_starts) and token_starts[index + 1] == token_starts[index]


def is_spaced_word(text: str) -> bool:
    """Return whether `text` is one word of a script with spaces, as `find_word_spans` finds it."""
    return regex.fullmatch(f"{_WORD_CHARACTER}+", text, regex.VERSION1) is not None


def compile_phrase_pattern(phrase: str) -> regex.Pattern[str]:
    """Return a pattern for `phrase` in any letter case, unless it starts or ends inside a word."""
    pattern = regex.escape(phrase)
    if is_spaced_word(phrase[:1]):
        pattern = f"(?<!{_WORD_CHARACTER}){pattern}"
    if is_spaced_word(phrase[-1:]):
        pattern = f"{pattern}(?!{_WORD_CHARACTER})"
    return regex.compile(pattern, regex.VERSION1 | regex.IGNORECASE)
