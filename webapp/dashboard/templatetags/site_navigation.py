"""Template tags of the site header."""

from django import template
from django.template import RequestContext
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()


@register.simple_tag(name="section", takes_context=True)
def render_section_link(context: RequestContext, text: str, route_name: str) -> SafeString:
    """Render a link to a route, which is marked as current on its page and on those below it."""
    url = reverse(route_name)
    if context.request.path == url:
        return format_html('<a href="{}" aria-current="page">{}</a>', url, text)
    if url != "/" and context.request.path.startswith(url):
        return format_html('<a href="{}" aria-current="true">{}</a>', url, text)
    return format_html('<a href="{}">{}</a>', url, text)
