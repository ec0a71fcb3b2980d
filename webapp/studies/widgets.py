"""Widgets that render without templates, whose cost dominates a form of hundreds of fields."""

from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString


class TextInput(forms.TextInput):
    def render(
        self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None
    ) -> SafeString:
        attributes = self.build_attrs(self.attrs, attrs)
        text = self.format_value(value) or ""
        return format_html(
            '<input type="text" name="{}" value="{}"{}>', name, text, flatatt(attributes)
        )


def _render_options(choices: Any, selected_value: str) -> SafeString:
    """Render (value, label) pairs. A label that is a list makes the pair a (title, group)."""
    return format_html_join(
        "", "{}", [(_render_option(value, label, selected_value),) for value, label in choices]
    )


def _render_option(value: Any, label: Any, selected_value: str) -> SafeString:
    if isinstance(label, list):
        options = _render_options(label, selected_value)
        return format_html('<optgroup label="{}">{}</optgroup>', value, options)
    selected = " selected" if str(value) == selected_value else ""
    return format_html('<option value="{}"{}>{}</option>', value, selected, label)


class Select(forms.Select):
    def render(
        self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None
    ) -> SafeString:
        attributes = self.build_attrs(self.attrs, attrs)
        options = _render_options(self.choices, "" if value is None else str(value))
        return format_html('<select name="{}"{}>{}</select>', name, flatatt(attributes), options)
