"""Comparing the settings of several configs or studies."""

from collections.abc import Mapping, Sequence
from typing import Any


def flatten_settings(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of the nested `values` by dotted path, each starting with `prefix`."""
    values_by_path: dict[str, Any] = {}
    for name, value in values.items():
        path = f"{prefix}{name}"
        if isinstance(value, dict):
            values_by_path |= flatten_settings(value, f"{path}.")
        else:
            values_by_path[path] = value
    return values_by_path


def find_differences(settings: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return the values, one for each item of `settings`, at every path where they differ.

    An absent path equals an empty list, since a config lacks the settings that were added later.
    """
    flat_settings = [flatten_settings(values) for values in settings]
    paths = dict.fromkeys(path for values in flat_settings for path in values)
    differences = {}
    for path in paths:
        row = [values.get(path) for values in flat_settings]
        is_empty = all(values.get(path, []) == [] for values in flat_settings)
        if not is_empty and any(value != row[0] for value in row):
            differences[path] = row
    return differences
