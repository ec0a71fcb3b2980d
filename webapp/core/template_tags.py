"""Template tags for navigation and polled regions, available in every template."""

from collections.abc import Iterable
from typing import Any

from django import template
from django.template import RequestContext
from django.template.defaulttags import querystring
from django.templatetags.static import do_static
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from webapp.core.user_text import MAX_COMMENT_LENGTH, MAX_REASON_LENGTH

# By the format's name in export URLs.
EXPORT_FORMAT_LABELS = {
    "latex": "LaTeX",
    "markdown": "Markdown",
    "csv": "CSV",
    "json": "JSON",
    "html": "HTML",
}
MAX_LENGTHS_BY_NOUN = {"comment": MAX_COMMENT_LENGTH, "reason": MAX_REASON_LENGTH}

register = template.Library()
register.tag("static", do_static)


def _render_link(text: str, url: str, is_current: bool) -> SafeString:
    if is_current:
        return format_html('<a href="{}" aria-current="page">{}</a>', url, text)
    return format_html('<a href="{}">{}</a>', url, text)


@register.simple_tag(name="tab", takes_context=True)
def render_tab(
    context: RequestContext, text: str, route_name: str, *route_args: Any, **query_params: Any
) -> SafeString:
    """Render a link to a route, which is marked as current if it has the request's path."""
    is_current = context.request.path == reverse(route_name, args=route_args)
    url = reverse(route_name, args=route_args, query=query_params)
    return _render_link(text, url, is_current)


@register.simple_tag(name="choice", takes_context=True)
def render_filter_link(
    context: RequestContext, text: str, parameter: str, value: str
) -> SafeString:
    """Render a link to the first page of this list, with the query `parameter` set to `value`."""
    url = querystring(context, None, **{parameter: value, "page": None})
    is_current = context.request.GET.get(parameter, "") == value
    return _render_link(text, url, is_current)


@register.simple_tag(name="sorter", takes_context=True)
def render_sort_header(
    context: RequestContext, text: str, sort_key: str, css_class: str = ""
) -> SafeString:
    """Render a column header that sorts by `sort_key`, or reverses that order if it is active."""
    descending_key = f"-{sort_key}"
    current_key = context.request.GET.get("sort", "")
    next_key = descending_key if current_key == sort_key else sort_key
    url = querystring(context, sort=next_key, page=None)
    arrow = {sort_key: " ↑", descending_key: " ↓"}.get(current_key, "")
    return format_html(
        '<th class="{css_class}"><a href="{url}">{text}{arrow}</a></th>',
        css_class=css_class,
        url=url,
        text=text,
        arrow=arrow,
    )


@register.simple_tag(name="options")
def render_options(values: Iterable[Any], selected_value: Any) -> SafeString:
    rows = ((value, " selected" if value == selected_value else "") for value in values)
    return format_html_join("", '<option value="{0}"{1}>{0}</option>', rows)


@register.simple_tag(name="length_limit")
def render_length_limit(noun: str) -> SafeString:
    """Render the attributes of a text field for a comment or a reason."""
    max_length = MAX_LENGTHS_BY_NOUN[noun]
    return format_html('maxlength="{}" title="Up to {} characters"', max_length, f"{max_length:,}")


@register.simple_tag(name="live", takes_context=True)
def render_polling_attributes(
    context: RequestContext, element_id: str, should_poll: bool, interval_seconds: int = 2
) -> SafeString:
    """Render the attributes of a region that `static/live.js` keeps current if `should_poll`."""
    if not should_poll:
        return format_html('id="{}"', element_id)
    return format_html(
        'id="{element_id}" data-live="{interval_seconds}" data-live-url="{url}"',
        element_id=element_id,
        url=context.request.get_full_path(),
        interval_seconds=interval_seconds,
    )


@register.simple_tag(name="exports", takes_context=True)
def render_export_links(
    context: RequestContext, route_name: str, object_id: Any, table: str | None = None
) -> SafeString:
    """Render a link for each export format. If `table` is an id, they export only that table."""
    query = querystring(context, table=table)
    links = (
        (reverse(route_name, args=[object_id, format_name]), query, label)
        for format_name, label in EXPORT_FORMAT_LABELS.items()
    )
    buttons = format_html_join("", '<a class="button" href="{}{}">{}</a>', links)
    return format_html('<span class="push muted">Export</span>{}', buttons)
