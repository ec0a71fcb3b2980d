"""Upper limits on the settings that a user submits, which are checked before any work is done.

They are not validators of the settings models, because stored settings must always parse.
"""

import math
from typing import Any

from ml_core.core.fields import GridAxis, RegisteredNames
from ml_core.errors import UserError
from ml_core.pipeline.settings import Settings

MAX_JOBS = 30_000  # a study's jobs go into one query, and most builds of SQLite take 32,766 values
MAX_PLANNED_SWEEP_JOBS = 40_000  # summed over variants, which bounds the planning time
MAX_NUMBER = 10**10
MAX_LIST_LENGTH = 1000
MAX_STRING_LENGTH = 4096
MAX_PARAMETERS = 10**10
# Lower limits for the dimensions of a model, by the name that they have in every study type.
MAX_NUMBERS_BY_NAME = {
    "layers": 256,
    "hidden_size": 16_384,
    "hidden_sizes": 16_384,
    "dimension": 16_384,
    "intermediate_size": 65_536,
}
STUDY_AXES = ("arms", "seeds")  # a study with both trains each arm with each seed
TRANSFORMER_DIMENSIONS = ("layers", "hidden_size", "intermediate_size")


def validate_limits(settings: Settings, path: str = "") -> None:
    """Raise a UserError that names the first value of `settings` that exceeds a limit.

    Args:
        path: The dotted path of `settings`, which prefixes the error's field.
    """
    for name, value in settings:
        _validate_value(value, _join_path(path, name), MAX_NUMBERS_BY_NAME.get(name, MAX_NUMBER))
    _validate_registered_names(settings, path)
    _validate_grid_size(settings, path)
    _validate_transformer_size(settings, path)


def validate_job_count(job_count: int, field: str) -> None:
    """Raise a UserError for `field` if a study cannot have `job_count` jobs."""
    if job_count > MAX_JOBS:
        raise UserError(
            f"This study has over {MAX_JOBS:,} jobs (at least {job_count:,}). Use fewer replicates "
            "or checkpoints, or a smaller grid.",
            field,
        )


def validate_sweep_job_count(variant_job_count: int, variant_count: int) -> None:
    """Raise a UserError if a sweep of `variant_count` variants cannot have one this large.

    Each variant is planned separately, so a job that variants share counts once for each.
    `plan_sweep` limits the number of distinct jobs.
    """
    max_job_count = MAX_PLANNED_SWEEP_JOBS // variant_count
    if variant_job_count > max_job_count:
        raise UserError(
            f"This variant has {variant_job_count:,} jobs, but each of {variant_count} variants "
            f"can have at most {max_job_count:,}. Use fewer values or replicates, or a smaller "
            "grid.",
            "sweep",
        )


def validate_projected_job_count(job_count: int) -> None:
    """Raise a UserError if a sweep cannot have the `job_count` distinct jobs projected for it."""
    if job_count > MAX_JOBS:
        raise UserError(
            f"This sweep would have about {job_count:,} jobs, but the maximum is {MAX_JOBS:,}. Use "
            "fewer values or replicates, or a smaller grid.",
            "sweep",
        )


def _join_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _validate_value(value: Any, path: str, max_number: int) -> None:
    if isinstance(value, Settings):
        validate_limits(value, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            _validate_value(key, path, max_number)
            _validate_value(item, _join_path(path, str(key)), max_number)
    elif isinstance(value, list | tuple):
        if len(value) > MAX_LIST_LENGTH:
            raise UserError(
                f"The list has {len(value):,} values, but the maximum is {MAX_LIST_LENGTH:,}.", path
            )
        for item in value:
            _validate_value(item, path, max_number)
    elif isinstance(value, str):
        _validate_string(value, path)
    elif isinstance(value, int | float) and abs(value) > max_number:
        raise UserError(f"The number is too large: the maximum is {max_number:,}.", path)


def _validate_string(value: str, path: str) -> None:
    if "\0" in value:
        raise UserError("The text contains a null character.", path)
    if len(value) > MAX_STRING_LENGTH:
        raise UserError(
            f"The text has {len(value):,} characters, but the maximum is {MAX_STRING_LENGTH:,}.",
            path,
        )


def _validate_registered_names(settings: Settings, path: str) -> None:
    for name, field in type(settings).model_fields.items():
        for marker in field.metadata:
            if not isinstance(marker, RegisteredNames):
                continue
            titles = marker.get_titles()
            values = getattr(settings, name)
            for value in [values] if isinstance(values, str) else values:
                if value not in titles:
                    raise UserError(
                        f"{value!r} is not registered. Use: {', '.join(titles)}. If a plug-in "
                        "defines it, name that module in VOKENLAB_PLUGINS.",
                        _join_path(path, name),
                    )


def _validate_grid_size(settings: Settings, path: str) -> None:
    """Count the points of the grid, each of which is at least one job, without listing them."""
    axis_lengths = {
        name: len(getattr(settings, name))
        for name, field in type(settings).model_fields.items()
        if GridAxis in field.metadata
    }
    if all(name in type(settings).model_fields for name in STUDY_AXES):
        axis_lengths |= {name: len(getattr(settings, name)) for name in STUDY_AXES}
    if axis_lengths:
        longest_axis = max(axis_lengths, key=axis_lengths.__getitem__)
        validate_job_count(math.prod(axis_lengths.values()), _join_path(path, longest_axis))


def _validate_transformer_size(settings: Settings, path: str) -> None:
    """Count the weights of the attention and feed-forward layers, if `settings` defines them."""
    if not all(name in type(settings).model_fields for name in TRANSFORMER_DIMENSIONS):
        return
    layer_count, hidden_size, intermediate_size = (
        getattr(settings, name) for name in TRANSFORMER_DIMENSIONS
    )
    parameter_count = layer_count * (4 * hidden_size**2 + 2 * hidden_size * intermediate_size)
    if parameter_count > MAX_PARAMETERS:
        raise UserError(
            f"With {layer_count} layers, hidden_size {hidden_size} and intermediate_size "
            f"{intermediate_size}, the model has {parameter_count:,} parameters, but the maximum "
            f"is {MAX_PARAMETERS:,}.",
            _join_path(path, "layers"),
        )
