"""Template filters, available in every template."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import yaml
from django import template
from django.contrib.humanize.templatetags.humanize import intcomma, naturaltime
from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from django.utils.timesince import timesince

from ml_core.analysis.exports import formatting
from ml_core.analysis.sweep_plots import list_sweep_plots
from ml_core.core.languages import get_language_name
from ml_core.study_file import format_sweep_values
from webapp.core import languages
from webapp.core.arm_labels import format_arm, format_job_label
from webapp.core.markdown import render_markdown

# (symbol, seconds per unit, the smallest count that is shown in this unit), largest first.
DURATION_UNITS = (("days", 86400, 2), ("h", 3600, 1.5), ("min", 60, 1.5))

register = template.Library()
register.filter("comma", intcomma)
register.filter("ago", naturaltime)
register.filter("number", formatting.format_number)
register.filter("marks", formatting.format_marks)
register.filter("caption", formatting.build_caption)
register.filter("signed", formatting.format_signed)
register.filter("interval", formatting.format_interval)
register.filter("p_value", formatting.format_p_value)
register.filter("outcome", formatting.format_outcome)
register.filter("sweep_plots", list_sweep_plots)
register.filter("sweep_values", format_sweep_values)
register.filter("markdown", render_markdown)
register.filter("arm", format_arm)
register.filter("job_label", format_job_label)
register.filter("language", languages.format_language)
register.filter("language_name", get_language_name)
register.filter("languages", languages.format_languages)
register.filter("part", languages.format_part)


@register.filter(name="inline_code")
def render_inline_code(message: str) -> SafeString:
    """Escape `message`, and render each span between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message)))


@register.filter(name="pairs")
def list_pairs(mapping: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """Return the items of `mapping`. In a template, `mapping.items` looks up that key first."""
    return list(mapping.items())


@register.filter(name="zip")
def zip_strictly(first: Iterable[Any], second: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(first, second, strict=True)


@register.filter(name="duration")
def format_duration(seconds: float | None) -> str:
    """Format `seconds` in the largest suitable unit, such as "45 s", "2.5 min" or "12 h"."""
    if seconds is None:
        return ""
    for symbol, unit_seconds, min_count in DURATION_UNITS:
        count = seconds / unit_seconds
        if count >= min_count:
            decimals = 1 if count < 10 else 0
            return f"{count:,.{decimals}f} {symbol}"
    return f"{seconds:.0f} s"


@register.filter(name="age")
def format_age(time: datetime) -> str:
    """Format the time since `time` in its largest unit, such as "3 hours ago"."""
    if timezone.now() - time < timedelta(minutes=1):
        return "just now"
    return f"{timesince(time, depth=1)} ago"


@register.filter(name="plain")
def format_value(value: Any) -> str:
    """Format a score or a setting. A float has five significant digits, and None is empty."""
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(format_value(item) for item in value)
    if isinstance(value, float):
        return f"{value:.5g}"
    return str(value)


class _BlockMappingDumper(yaml.SafeDumper):
    """Writes every mapping in block style, even where lists of scalars are in flow style."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: Any = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, flow_style=False)


@register.filter(name="as_yaml")
def format_yaml(value: Any) -> str:
    """Format `value` as YAML with one setting on each line."""
    return yaml.dump(
        value,
        Dumper=_BlockMappingDumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
    )


@register.filter(name="item")
def get_item(mapping: Any, key: Any) -> Any:
    return mapping.get(key) if mapping else None


@register.filter
def may_change(user: Any, resource: Any) -> bool:
    return user.may_change(resource)
