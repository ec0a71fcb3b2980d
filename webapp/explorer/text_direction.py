"""Ordering boxes of text, such as words or glyphs, as a browser orders the text itself.

This is the part of the Unicode Bidirectional Algorithm that plain sentences need. A browser cannot
apply it, because it treats every box as a neutral character.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, Literal, TypeVar

Direction = Literal["ltr", "rtl"]
Item = TypeVar("Item")

# The patterns match one code for each character: a Left-to-right or Right-to-left letter, a Digit,
# a Separator such as a decimal point, or N for neutral.
CODES_BY_BIDI_CLASS = {"L": "L", "R": "R", "AL": "R", "EN": "D", "AN": "D", "CS": "S"}
NUMBER_PATTERN = re.compile("D+(SD+)*")
# By the sentence's direction, the spans that run against it.
OPPOSITE_SPAN_PATTERNS = {
    "rtl": re.compile(f"L([^R]*[LD])?|{NUMBER_PATTERN.pattern}"),
    "ltr": re.compile("R([^L]*[RD])?"),
}


@dataclass
class DirectionalRun(Generic[Item]):
    """Consecutive items that are laid out in `direction`."""

    direction: Direction
    items: list[Item]


def detect_direction(text: str) -> Direction:
    """Return the direction of the first letter of `text`."""
    return "rtl" if re.match("[^L]*R", _encode_bidi_classes(text)) else "ltr"


def group_by_direction(
    text: str, items: Sequence[Item], get_offset: Callable[[Item], int]
) -> list[DirectionalRun[Item]]:
    """Group `items` into runs, which are laid out in the direction of `text`.

    Args:
        get_offset: Returns the offset in `text` of one of an item's characters.
    """
    codes = _encode_bidi_classes(text)
    direction = detect_direction(text)
    span_starts = _map_offsets_to_matches(OPPOSITE_SPAN_PATTERNS[direction], codes)
    number_starts = _map_offsets_to_matches(NUMBER_PATTERN, codes)
    runs: list[DirectionalRun[Item]] = []
    for span_start, group in groupby(items, lambda item: span_starts.get(get_offset(item))):
        if span_start is None:
            runs.append(DirectionalRun(direction, list(group)))
        elif direction == "rtl":
            runs.append(DirectionalRun("ltr", list(group)))
        else:  # a number inside a right-to-left run still reads from the left
            run: DirectionalRun[Item] = DirectionalRun("rtl", [])
            for start, parts in groupby(group, lambda item: number_starts.get(get_offset(item))):
                part_list = list(parts)
                run.items += part_list if start is None else reversed(part_list)
            runs.append(run)
    return runs


def _encode_bidi_classes(text: str) -> str:
    codes: list[str] = []
    for character in text:
        bidi_class = unicodedata.bidirectional(character)
        if bidi_class == "NSM" and codes:  # a combining mark has the class of its base
            codes.append(codes[-1])
        else:
            codes.append(CODES_BY_BIDI_CLASS.get(bidi_class, "N"))
    return "".join(codes)


def _map_offsets_to_matches(pattern: re.Pattern[str], codes: str) -> dict[int, int]:
    """Return, for each offset inside a match of `pattern`, the start of that match."""
    return {
        offset: match.start()
        for match in pattern.finditer(codes)
        for offset in range(*match.span())
    }
