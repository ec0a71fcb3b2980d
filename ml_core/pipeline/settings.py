"""The base class of every settings model, and the values that enter a job's key."""

import re
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from ml_core.core.fields import NotInKey
from ml_core.errors import UserError
from ml_core.pipeline.validation_messages import format_validation_message

UNKNOWN_FIELD_ERROR = "unknown"
# What pydantic appends to an error's location for a mapping's key, or for one type of a union.
LOCATION_SUFFIX_PATTERN = re.compile(r"\[key\]|constrained-\w+|literal\[.*\]")
DEFAULT_KEY = "default"  # in a setting that maps names to numbers, the entry for all other names


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_fields(cls, data: Any) -> Any:
        """Reject a field that the model lacks, and suggest the closest existing name."""
        if not isinstance(data, dict):
            return data
        for name in data:
            if name in cls.model_fields:
                continue
            close_matches = get_close_matches(str(name), cls.model_fields, n=1)
            if close_matches:
                hint = f"Did you mean {close_matches[0]}?"
            else:
                hint = f"Use: {', '.join(cls.model_fields)}."
            raise PydanticCustomError(
                UNKNOWN_FIELD_ERROR, "No such setting. {hint}", {"name": str(name), "hint": hint}
            )
        return data

    @classmethod
    def parse_values(cls, data: Any) -> Self:
        """Validate `data`, or raise a UserError that names the first invalid field."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            field, message = next(iter(collect_field_errors(error).items()))
            raise UserError(message, field) from error

    def get_key_values(self) -> dict[str, Any]:
        """Return the values that determine a job's result, by field name.

        Values that equal their default are omitted, so that adding a field changes no existing
        key. Changing a default therefore requires a new stage version.
        """
        key_values = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if NotInKey not in field.metadata and value != field.default:
                key_values[name] = _convert_key_value(value)
        return key_values


def _convert_key_value(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.get_key_values()
    if isinstance(value, list | tuple):
        return [_convert_key_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _convert_key_value(item) for key, item in value.items()}
    return value


def collect_field_errors(error: ValidationError) -> dict[str, str]:
    """Return the first message of each field in `error`, by dotted field name."""
    messages: dict[str, str] = {}
    for detail in error.errors():
        path = list(detail["loc"])
        if detail["type"] == UNKNOWN_FIELD_ERROR:
            path.append(detail["ctx"]["name"])
        elif path and LOCATION_SUFFIX_PATTERN.fullmatch(str(path[-1])):
            path.pop()
        messages.setdefault(".".join(map(str, path)), format_validation_message(detail))
    return messages


def merge_settings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`, merging nested dictionaries recursively.

    A number that a dictionary overrides becomes that dictionary's entry DEFAULT_KEY.
    """
    merged = dict(base)
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            merged[name] = merge_settings(base[name], value)
        elif isinstance(value, dict) and isinstance(base.get(name), int):
            merged[name] = {DEFAULT_KEY: base[name]} | value
        else:
            merged[name] = value
    return merged
