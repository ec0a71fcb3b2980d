"""Any Unicode text as LaTeX that every engine compiles with its default fonts."""

import unicodedata
from itertools import groupby

from anyascii import anyascii

# pdfLaTeX has no font for other scripts, so it prints the transliteration in the second argument.
UNICODE_TEXT_COMMAND = r"\unicodetext"
UNICODE_TEXT_DEFINITION = (
    rf"\providecommand{{{UNICODE_TEXT_COMMAND}}}[2]{{\ifdefined\Umathcode#1\else#2\fi}}"
    "% XeLaTeX and LuaLaTeX print #1"
)

MATH_SYMBOLS = {
    "±": "pm",
    "≤": "le",
    "≥": "ge",
    "≠": "ne",
    "≈": "approx",
    "×": "times",
    "·": "cdot",
    "∞": "infty",
    "→": "to",
    "←": "gets",
    "λ": "lambda",  # Unicode spells its name without the b
    "Δ": "Delta",
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεηθκμνπρστφχω"},
}
ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or they would be options of \\
    **{character: f"$\\{name}$" for character, name in MATH_SYMBOLS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "…": r"\dots{}",
    "°": r"$^\circ$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "œ": r"\oe{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
# The accent command of each combining mark that the OT1 font encoding has.
ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING CEDILLA}": "c",
}


def escape_text(text: str) -> str:
    """Return `text` on one line. The result may need UNICODE_TEXT_DEFINITION."""
    visible_text = "".join(
        " " if unicodedata.category(character) == "Cc" else character for character in text
    )
    return " ".join(map(_escape_word, unicodedata.normalize("NFC", visible_text).split()))


def _escape_word(word: str) -> str:
    parts = []
    for needs_unicode_font, characters in groupby(word, key=_needs_unicode_font):
        run = "".join(characters)
        if needs_unicode_font:
            transliteration = escape_text(anyascii(run))
            parts.append(f"{UNICODE_TEXT_COMMAND}{{{run}}}{{{transliteration}}}")
        else:
            parts += [_escape_character(character) or "" for character in run]
    return "".join(parts)


def _needs_unicode_font(character: str) -> bool:
    return _escape_character(character) is None


def _escape_character(character: str) -> str | None:
    """Return the LaTeX for `character`, or None if the default fonts lack it."""
    if character in ESCAPES:
        return ESCAPES[character]
    if character.isascii():
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENT_COMMANDS:
        return f"\\{ACCENT_COMMANDS[marks[0]]}{{{letter}}}"
    return None
