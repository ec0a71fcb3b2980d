"""Users' Markdown as HTML. Raw HTML stays text, and an image becomes a link."""

from collections.abc import Sequence

import nh3
from django.utils.safestring import SafeString, mark_safe
from markdown_it.token import Token

from ml_core.core.markdown import create_parser

MAX_HEADING_LEVEL = 6
ALLOWED_TAGS = {
    *("h2", "h3", "h4", "h5", "h6", "p", "br", "hr", "blockquote", "pre", "ol", "ul", "li"),
    *("a", "code", "em", "s", "strong"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}
RIGHT_ALIGNMENT_STYLE = "text-align:right"

_PARSER = create_parser()
_SANITIZER = nh3.Cleaner(
    tags=ALLOWED_TAGS,
    attributes={"a": {"href", "title"}, "ol": {"start"}},
    allowed_classes={"th": {"number"}, "td": {"number"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="nofollow noopener noreferrer",
)


def render_tokens(tokens: Sequence[Token], top_heading_level: int) -> SafeString:
    """Render whole blocks of parsed Markdown in a `div.markdown`.

    Args:
        top_heading_level: The level of a `#` heading, at least 2: the page has the `h1`.
    """
    adjusted_tokens = []
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            level = int(token.tag.removeprefix("h")) + top_heading_level - 1
            token = token.copy(tag=f"h{min(level, MAX_HEADING_LEVEL)}")
        elif token.attrGet("style") == RIGHT_ALIGNMENT_STYLE:
            token = token.copy(attrs={"class": "number"})
        adjusted_tokens.append(token)
    html = _SANITIZER.clean(_PARSER.renderer.render(adjusted_tokens, _PARSER.options, {}))
    return mark_safe(f'<div class="markdown" dir="auto">{html}</div>')


def render_markdown(text: str, top_heading_level: int = 3) -> SafeString:
    """Render `text`, which is CommonMark with tables and strikethrough. See `render_tokens`."""
    return render_tokens(_PARSER.parse(text), top_heading_level)
