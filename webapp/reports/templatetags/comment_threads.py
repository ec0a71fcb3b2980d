"""Template tags of comment threads."""

from django import template
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.template import RequestContext
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from webapp.notifications.mentions import MentionParser, create_mention_parser
from webapp.reports.models import Comment

THREADS_PER_PAGE = 20

register = template.Library()
register.simple_tag(create_mention_parser)


@register.simple_tag(takes_context=True)
def paginate_threads(context: RequestContext, threads: QuerySet[Comment]) -> Page:
    """Return the page that the query parameter `comments` selects. The first has the newest."""
    paginator = Paginator(threads.order_by("-pk"), THREADS_PER_PAGE)
    return paginator.get_page(context.request.GET.get("comments"))


@register.filter
def highlight_mentions(text: str, parser: MentionParser) -> SafeString:
    """Escape `text`, and mark each mention of a known user."""
    segments = parser.pattern.split(text)  # the odd indices have the usernames
    html_segments = [
        format_html('<span class="mention">@{}</span>', segment) if index % 2 else escape(segment)
        for index, segment in enumerate(segments)
    ]
    return mark_safe("".join(html_segments))
