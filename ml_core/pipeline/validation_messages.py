"""Plain messages in place of pydantic's, for the launch form, study files and the API."""

import reprlib
from typing import Any

from pydantic_core import ErrorDetails

from ml_core.core.fields import IDENTIFIER_PATTERN, IDENTIFIER_RULE

_INTEGER_MESSAGE = "Enter a whole number, not {input}."
_NUMBER_MESSAGE = "Enter a number, such as 0.5 or 1e-4, not {input}."
_BOOLEAN_MESSAGE = "Enter true or false, not {input}."
_MAPPING_MESSAGE = "Enter names with their values, such as {{name: value}}, not {input}."

# By pydantic's error type. The placeholders are `input` and the keys of the error's context.
MESSAGES_BY_ERROR_TYPE = {
    "missing": "This is required.",
    "int_type": _INTEGER_MESSAGE,
    "int_parsing": _INTEGER_MESSAGE,
    "int_from_float": _INTEGER_MESSAGE,
    "int_parsing_size": "The number is too large.",
    "float_type": _NUMBER_MESSAGE,
    "float_parsing": _NUMBER_MESSAGE,
    "finite_number": "The number is too large, or undefined.",
    "bool_type": _BOOLEAN_MESSAGE,
    "bool_parsing": _BOOLEAN_MESSAGE,
    "string_type": "Enter text, not {input}. In YAML, quotes make any value text.",
    "list_type": "Enter a list, such as [a, b], not {input}.",
    "dict_type": _MAPPING_MESSAGE,
    "model_type": _MAPPING_MESSAGE,
    "literal_error": "Choose {expected}, not {input}.",
    "greater_than": "Enter a number above {gt}, not {input}.",
    "greater_than_equal": "Enter {ge} or more, not {input}.",
    "less_than": "Enter a number below {lt}, not {input}.",
    "less_than_equal": "Enter {le} or less, not {input}.",
    "too_short": "Give {min_length} or more values.",
    "too_long": "Give at most {max_length} values.",
}
NUMBER_ERROR_TYPES = ("int_type", "int_parsing", "float_type", "float_parsing")


def _format_context_value(value: Any) -> Any:
    """Return a bound such as 1.0 as 1, and any other value unchanged."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _format_input(detail: ErrorDetails) -> str:
    """Return the abbreviated input. A number that a form posted as text has no quotes."""
    value = detail["input"]
    if value is None:
        return "an empty value"
    text = reprlib.repr(value)
    is_out_of_range = detail["type"].startswith(("greater_than", "less_than"))
    return text.strip("'") if is_out_of_range else text


def format_validation_message(detail: ErrorDetails) -> str:
    """Return a sentence that says what to enter. A custom validator's message is kept."""
    error_type = detail["type"]
    context = {name: _format_context_value(value) for name, value in detail.get("ctx", {}).items()}
    if error_type in NUMBER_ERROR_TYPES and detail["input"] == "":
        return "Enter a number. This cannot be empty."
    if error_type == "string_pattern_mismatch" and context["pattern"] == IDENTIFIER_PATTERN:
        return f"{_format_input(detail)} is not a valid name. {IDENTIFIER_RULE}"
    if error_type in MESSAGES_BY_ERROR_TYPE:
        return MESSAGES_BY_ERROR_TYPE[error_type].format(input=_format_input(detail), **context)
    return detail["msg"].removeprefix("Value error, ")
