"""Creating a draft from uploads, server paths or Hub data sets."""

import filecmp
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db.models import Q

from ml_core.core.paths import is_path_allowed
from ml_core.errors import UserError
from ml_core.importing.file_types import has_image_suffix
from ml_core.importing.kinds import CORPUS_KINDS
from ml_core.importing.source import Source
from webapp.accounts.models import User
from webapp.corpora.models import Draft, get_allowed_directories
from webapp.corpora.services import discard_draft, validate_corpus_name
from webapp.corpora.source_options import parse_source, serialize_source
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import ACTIVE_STATES

MAX_FILE_NAME_BYTES = 255  # of common file systems


def create_draft(
    name: str,
    kind: str,
    sources: Sequence[Mapping[str, Any]],
    uploads: Sequence[UploadedFile],
    owner: User,
    options: Mapping[str, Any] | None = None,
) -> Draft:
    """Validate the arguments, and save a draft with its `uploads`.

    A repeated request gets the equal draft that the first one saved.

    Args:
        sources: The fields of a `Source` for each server path or Hub data set.
        uploads: Each that is not an image becomes a further source.
        options: The `Source` fields of those further sources.
    """
    if kind not in CORPUS_KINDS:
        raise UserError(f"Choose one of: {', '.join(CORPUS_KINDS)}.", "kind")
    name = validate_corpus_name(name)
    all_sources = [_parse_server_source(values) for values in sources]
    all_sources += _create_upload_sources(uploads, options or {})
    if not all_sources:
        raise UserError(
            "Provide files, a path or a Hub data set. Images must be uploaded with a table.",
            "files",
        )

    draft = Draft(
        name=name,
        kind=kind,
        sources=[serialize_source(source) for source in all_sources],
        owner=owner,
    )
    try:
        _write_uploads(uploads, draft.uploads)
        with lock_job_graph():  # drafts then become visible in the order of `created`
            draft.save()
    except BaseException:
        shutil.rmtree(draft.uploads, ignore_errors=True)
        raise
    equal_draft = _find_earlier_equal_draft(draft)
    if equal_draft is None:
        return draft
    discard_draft(draft)
    return equal_draft


def _find_earlier_equal_draft(draft: Draft) -> Draft | None:
    """Return an earlier draft with the same sources and uploads, unless its import has ended."""
    candidates = Draft.objects.filter(
        Q(job=None) | Q(job__state__in=ACTIVE_STATES),
        owner=draft.owner,
        name=draft.name,
        kind=draft.kind,
        corpus=None,
        created__lt=draft.created,
    )
    for candidate in candidates.order_by("created"):
        if candidate.sources == draft.sources and _have_equal_files(
            candidate.uploads, draft.uploads
        ):
            return candidate
    return None


def _have_equal_files(first_directory: Path, second_directory: Path) -> bool:
    file_names = {path.name for path in [*first_directory.glob("*"), *second_directory.glob("*")]}
    equal_names, _, _ = filecmp.cmpfiles(
        first_directory, second_directory, file_names, shallow=False
    )
    return len(equal_names) == len(file_names)


def validate_file_name(file_name: str, field: str) -> None:
    byte_count = len(file_name.encode())
    if byte_count > MAX_FILE_NAME_BYTES:
        raise UserError(
            f"The file name {file_name} has {byte_count} bytes in UTF-8, but the maximum is "
            f"{MAX_FILE_NAME_BYTES}. Give the file a shorter name.",
            field,
        )


def _parse_server_source(values: Mapping[str, Any]) -> Source:
    source = parse_source(values)
    if source.path:
        path = Path(source.path)
        for file_name in path.parts:
            validate_file_name(file_name, field="paths")
        if not path.is_absolute() or not is_path_allowed(path, get_allowed_directories()):
            raise UserError(
                f"{source.path} is not an absolute path inside a directory that an admin has "
                "allowed.",
                "paths",
            )
    return source


def _create_upload_sources(
    uploads: Sequence[UploadedFile], options: Mapping[str, Any]
) -> list[Source]:
    file_names = [str(upload.name) for upload in uploads]
    for file_name, count in Counter(file_names).items():
        validate_file_name(file_name, field="files")
        if count > 1:
            raise UserError(
                f"Two files are named {file_name}. Upload their directories as one zip.", "files"
            )
    return [
        parse_source({**options, "path": file_name})
        for file_name in file_names
        if not has_image_suffix(Path(file_name))
    ]


def _write_uploads(uploads: Sequence[UploadedFile], directory: Path) -> None:
    directory.mkdir(parents=True)
    for upload in uploads:
        with (directory / str(upload.name)).open("wb") as file:
            shutil.copyfileobj(upload, file)
