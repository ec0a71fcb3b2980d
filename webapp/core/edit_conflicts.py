"""Saving an edit only if nobody else has saved one since it was begun."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from django.db import models, transaction

from ml_core.errors import UserError

VERSION_LENGTH = 16


class EditConflict(UserError):
    """An edit was based on a version that has been replaced."""


def compute_version(instance: models.Model, field_names: Iterable[str]) -> str:
    """Return a hash of the current values of `field_names`."""
    values = {name: getattr(instance, name) for name in field_names}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:VERSION_LENGTH]


@transaction.atomic
def save_edit(instance: models.Model, values: Mapping[str, Any], *, version: str) -> None:
    """Reload `instance` and set `values`, or raise an EditConflict if `version` is not current.

    Repeating an edit that has been saved is no conflict.

    Args:
        version: The result of `compute_version` for the fields of `values`, when the edit began.
    """
    locked_rows = type(instance)._default_manager.select_for_update(no_key=True)
    if not locked_rows.filter(pk=instance.pk).exists():
        raise UserError(f"{instance} has been deleted.")
    instance.refresh_from_db()
    if all(getattr(instance, name) == value for name, value in values.items()):
        return
    if compute_version(instance, values) != version:
        raise EditConflict(
            f"{instance} was changed after this edit began, so the edit is not saved.", "version"
        )
    for name, value in values.items():
        setattr(instance, name, value)
    instance.save(update_fields=list(values))
