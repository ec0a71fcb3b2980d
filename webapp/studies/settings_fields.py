"""The form field of each type of setting, and the parser of the text that it takes."""

import re
from collections.abc import Callable
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from django import forms
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import capfirst
from pydantic.fields import FieldInfo

from ml_core.core.fields import CommaSeparated, RegisteredNames
from ml_core.errors import UserError
from ml_core.pipeline.plan import StudyType
from ml_core.pipeline.settings import DEFAULT_KEY
from webapp.studies.widgets import Select, TextInput

# Converts a form field's cleaned value into the value that the settings model validates.
ValueParser = Callable[[Any], Any]

MAX_FIELD_LENGTH = 200_000
# A comma that may be a thousands separator ("1,500") or a decimal comma ("0,05"). The lookbehinds
# keep a search linear in the length of a run of digits or spaces.
AMBIGUOUS_COMMA_PATTERN = re.compile(r"(?<!\d)\d+,(0\d|\d{3}\b)\d*")
NAME_SEPARATOR_PATTERN = re.compile(r"(?:(?<!\s)\s+)?[:=]\s*")
LIST_SEPARATOR_PATTERN = re.compile(r"[\s,;]+")
# It ends at a comma or a line break. A comma in quotes or parentheses is part of the name.
LISTED_NAME_PATTERN = re.compile(r'(?:"[^"\n]*"|\([^()\n]*\)|[^,\n])+')


def format_title(name: str) -> str:
    """Return the title of a setting or a role that declares none: "Hidden size"."""
    return capfirst(re.sub("[_-]", " ", name))


def format_label(title: str, name: str) -> SafeString:
    """Return `title`, followed by the `name` that a study file uses if that is different."""
    if title == name:
        return format_html("{}", title)
    return format_html('{} <code class="setting-id">{}</code>', title, name)


def list_initial_values(form: forms.Form) -> dict[str, list[str]]:
    """Return, by field name, what a browser submits for the initial values of `form`."""
    values_by_name = {}
    for name, form_field in form.fields.items():
        value = form.get_initial_for_field(form_field, name)
        if isinstance(value, bool):
            values_by_name[name] = ["on"] if value else []
        elif isinstance(value, list):
            values_by_name[name] = [str(item) for item in value]
        else:
            values_by_name[name] = ["" if value is None else str(value)]
    return values_by_name


def _parse_list(text: str) -> list[str]:
    """Split `text` at whitespace, commas and semicolons."""
    ambiguous_match = AMBIGUOUS_COMMA_PATTERN.search(text)
    if ambiguous_match:
        raise UserError(
            f"Is {ambiguous_match[0]} one number or two? Drop the comma, or put a space after it."
        )
    return [item for item in LIST_SEPARATOR_PATTERN.split(text) if item]


def _parse_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _parse_optional_text(text: str) -> str | None:
    return text or None


def _parse_named_numbers(text: str) -> str | dict[str, str | None] | None:
    """Parse one number, or a list such as `10000, sw: 500, ur: all`."""
    if not NAME_SEPARATOR_PATTERN.search(text):
        return text or None
    numbers: dict[str, str | None] = {}
    for item in _parse_list(NAME_SEPARATOR_PATTERN.sub(":", text)):
        name, _, number = item.rpartition(":")
        name = name or DEFAULT_KEY
        if name in numbers:
            raise UserError(f"{name} has two values.")
        numbers[name] = None if number == "all" else number
    return numbers


def _format_named_numbers(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return ", ".join(f"{name}: {number or 'all'}" for name, number in value.items())


def _parse_names(text: str) -> list[str]:
    """Split `text` at line breaks and commas."""
    names = [name.strip() for name in LISTED_NAME_PATTERN.findall(text)]
    return [name[1:-1] if name[0] == name[-1] == '"' else name for name in names if name]


def _format_names(names: list[str]) -> str:
    return "\n".join(name if _parse_names(name) == [name] else f'"{name}"' for name in names)


SCALAR_PARSERS = (str, _parse_optional_text, _parse_named_numbers)


def _validate_length(text: str) -> None:
    if len(text) > MAX_FIELD_LENGTH:
        raise forms.ValidationError(
            f"The text has {len(text):,} characters, but the maximum is {MAX_FIELD_LENGTH:,}."
        )


def _create_text_field(initial: Any, widget: forms.Widget | None = None) -> forms.CharField:
    return forms.CharField(
        initial=initial, widget=widget or TextInput, validators=[_validate_length]
    )


def _create_checkboxes(
    titles: dict[str, str], initial: list[str], study_type: StudyType
) -> forms.MultipleChoiceField:
    """Return a checkbox for each name in `titles`, explained by the study type's glossary."""
    choices = []
    for name, title in titles.items():
        label = format_html(
            "<span>{} <small>{}</small></span>",
            format_label(title, name),
            study_type.terms.get(name, ""),
        )
        choices.append((name, label))
    return forms.MultipleChoiceField(
        choices=choices, initial=initial, widget=forms.CheckboxSelectMultiple
    )


def _create_registry_field(
    names: RegisteredNames, initial: str | list[str], study_type: StudyType
) -> tuple[forms.Field, ValueParser]:
    """Return a select for one name or checkboxes for a list, and its value's parser.

    The choices are `names`, and those of `initial` whose plug-in is absent.
    """
    titles = dict(names.get_titles())
    for name in [initial] if isinstance(initial, str) else initial:
        titles.setdefault(name, "Not installed")
    if isinstance(initial, str):
        choices = [(name, f"{title} ({name})") for name, title in titles.items()]
        return forms.ChoiceField(choices=choices, initial=initial, widget=Select), str
    return _create_checkboxes(titles, initial, study_type), list


def create_form_field(
    field_info: FieldInfo, initial: Any, study_type: StudyType
) -> tuple[forms.Field, ValueParser]:
    """Return the form field for a setting of `study_type`, and its value's parser."""
    for marker in field_info.metadata:
        if isinstance(marker, RegisteredNames):
            return _create_registry_field(marker, initial, study_type)

    annotation: Any = field_info.annotation
    origin = get_origin(annotation)
    type_arguments = get_args(annotation)
    if annotation is bool:
        return forms.BooleanField(initial=initial), bool
    if origin is Literal:
        choices = [(value, value) for value in type_arguments]
        return forms.ChoiceField(choices=choices, initial=initial, widget=Select), str
    if origin is list and get_origin(type_arguments[0]) is Literal:
        arm_titles = study_type.report_style.get_arm_titles()
        titles = {name: arm_titles.get(name, name) for name in get_args(type_arguments[0])}
        return _create_checkboxes(titles, initial, study_type), list
    if annotation == list[str]:
        textarea = forms.Textarea({"rows": 2})
        if CommaSeparated in field_info.metadata:
            return _create_text_field(_format_names(initial), textarea), _parse_names
        return _create_text_field("\n".join(initial), textarea), _parse_lines
    if origin is list:
        return _create_text_field(", ".join(map(str, initial))), _parse_list
    if any(get_origin(argument) is dict for argument in type_arguments):
        return _create_text_field(_format_named_numbers(initial)), _parse_named_numbers
    if NoneType in type_arguments:
        return _create_text_field(initial), _parse_optional_text
    return _create_text_field(initial), str
