"""The names of corpora, configs and studies: any printable text on one line."""

from django.db.models import QuerySet

from ml_core.errors import UserError

MAX_NAME_LENGTH = 100
MAX_SUFFIX_LENGTH = 6  # reserved for the "-2" that makes a name unique

# Persian and Indic scripts need these two, which `str.isprintable` rejects.
ZERO_WIDTH_NON_JOINER = "\u200c"
ZERO_WIDTH_JOINER = "\u200d"


def clean_name(text: str, field: str = "name") -> str:
    """Return `text` with normalized whitespace, or raise a UserError for `field`."""
    name = " ".join(text.split())
    if not name:
        raise UserError("Enter a name.", field)
    name_without_joiners = name.replace(ZERO_WIDTH_NON_JOINER, "").replace(ZERO_WIDTH_JOINER, "")
    if len(name) > MAX_NAME_LENGTH or not name_without_joiners.isprintable():
        raise UserError(f"Use up to {MAX_NAME_LENGTH} printable characters.", field)
    return name


def validate_new_name(text: str, existing_rows: QuerySet) -> str:
    """Return `clean_name(text)`, or raise a UserError if one of `existing_rows` has that name."""
    name = clean_name(text)
    if existing_rows.filter(name=name).exists():
        raise UserError(f"{name} exists already. Choose another name.", field="name")
    return name


def find_unused_name(name: str, *querysets: QuerySet) -> str:
    """Return the first of `name`, `name-2`, `name-3`, ... that no row of `querysets` has."""
    stem = name[: MAX_NAME_LENGTH - MAX_SUFFIX_LENGTH]
    used_names: set[str] = set()
    for rows in querysets:
        used_names.update(rows.filter(name__startswith=stem).values_list("name", flat=True))
    candidate = name
    number = 1
    while candidate in used_names:
        number += 1
        candidate = f"{stem}-{number}"
    return candidate
