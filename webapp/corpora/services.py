"""Importing, registering and deleting corpora, and allowing server directories."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import ProtectedError

from ml_core.corpora import store
from ml_core.corpora.profile import write_profile
from ml_core.errors import UserError
from ml_core.importing.importer import ProgressCallback, import_corpus
from ml_core.importing.source import Source
from ml_core.importing.stages import IMPORT, ImportSettings
from webapp.accounts.models import User
from webapp.core import checksums, home, trash
from webapp.core.disk import retry_with_reserve
from webapp.core.names import clean_name
from webapp.corpora.integrity import link_or_copy, repair_corpus_directory
from webapp.corpora.models import AllowedDirectory, Corpus, Draft, get_allowed_directories
from webapp.corpora.naming import find_available_name, validate_available_name
from webapp.corpora.source_options import serialize_source
from webapp.jobs import queue
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Job, Priority, State


@contextmanager
def import_temporarily(
    kind: str,
    sources: Sequence[Source],
    generated: bool = False,
    on_progress: ProgressCallback | None = None,
) -> Iterator[store.Corpus]:
    """Import `sources` in this process, into a directory that is removed on exit.

    The directory is inside the home directory, so that `register_corpus` can hard-link its files.
    """
    with tempfile.TemporaryDirectory(dir=home.get_scratch_directory()) as temporary_directory:
        stored = import_corpus(
            kind,
            sources,
            Path(temporary_directory) / "corpus",
            generated=generated,
            on_progress=on_progress,
        )
        write_profile(stored)
        checksums.write_manifest(stored.directory)
        yield stored


def validate_corpus_name(text: str, max_checksum_bytes: int = checksums.PAGE_CHECKSUM_BYTES) -> str:
    """Return the cleaned name `text`, which must be unused or belong to a damaged corpus."""
    namesake = Corpus.objects.filter(name=clean_name(text)).first()
    if namesake and namesake.find_damage(max_checksum_bytes):
        return namesake.name
    return validate_available_name(text)


def repair_corpora(stored: store.Corpus) -> None:
    """Repair each damaged corpus that has the fingerprint of `stored`."""
    for corpus in Corpus.objects.filter(fingerprint=stored.key):
        repair_corpus_directory(home.resolve_path(corpus.directory), stored.directory)


def register_corpus(
    *, name: str, stored: store.Corpus, sources: Sequence[Source], owner: User
) -> Corpus:
    """Register `stored`, and repair every damaged corpus that has the same content."""
    repair_corpora(stored)
    return _find_or_create_corpus(name=name, stored=stored, sources=sources, owner=owner)


def _find_or_create_corpus(
    *, name: str, stored: store.Corpus, sources: Sequence[Source], owner: User
) -> Corpus:
    """Return the corpus `name` if it has the content of `stored`, or else create a corpus.

    The files are hard-linked and not moved, so that a rolled-back transaction loses nothing.
    """
    existing = Corpus.objects.filter(name=name, fingerprint=stored.key).first()
    if existing:
        return existing
    directory = f"corpora/{uuid.uuid4().hex}"
    try:
        shutil.copytree(stored.directory, home.resolve_path(directory), copy_function=link_or_copy)
    except OSError:
        trash.delete_path(home.resolve_path(directory))
        raise
    return Corpus.objects.create(
        name=find_available_name(name),
        kind=stored.kind,
        fingerprint=stored.key,
        directory=directory,
        sources=[serialize_source(source) for source in sources],
        languages=stored.get_languages(),
        rows=stored.rows,
        bytes=home.get_directory_size(stored.directory),
        generated=stored.manifest.generated,
        owner=owner,
    )


def find_or_register_corpus(
    name: str, stored: store.Corpus, sources: Sequence[Source], owner: User
) -> Corpus:
    """Return the corpus with the fingerprint of `stored` whose name starts with `name`.

    If there is none, `stored` is registered as `name`, or with a numeric suffix if that is taken.
    """
    name = clean_name(name)
    matching_corpora = Corpus.objects.filter(fingerprint=stored.key, name__startswith=name)
    existing = matching_corpora.order_by("name").first()
    if existing:
        repair_corpora(stored)
        return existing
    return register_corpus(name=name, stored=stored, sources=sources, owner=owner)


def build_import_settings(draft: Draft, nonce: str = "") -> ImportSettings:
    """Return the settings that import or preview `draft`.

    The paths of uploads are relative to the home directory: see `resolve_upload_paths`.
    """
    uploads_directory = draft.uploads.relative_to(settings.HOME)
    sources = []
    for values in draft.sources:
        source = Source.parse_values(values)
        if source.path:  # joining leaves a server path unchanged, since that is absolute
            source = source.model_copy(update={"path": str(uploads_directory / source.path)})
        sources.append(source)
    allowed_directories = [*get_allowed_directories(), uploads_directory]
    return ImportSettings(
        kind=draft.kind,
        sources=sources,
        folders=[str(directory) for directory in allowed_directories],
        nonce=nonce,
    )


def resolve_upload_paths(import_settings: ImportSettings) -> ImportSettings:
    """Return `import_settings` with its relative paths resolved in this host's home directory."""
    sources = [
        source.model_copy(update={"path": str(home.resolve_path(source.path))})
        if source.path
        else source
        for source in import_settings.sources
    ]
    directories = [str(home.resolve_path(directory)) for directory in import_settings.folders]
    return import_settings.model_copy(update={"sources": sources, "folders": directories})


@lock_job_graph()
def start_import(draft: Draft) -> None:
    """Enqueue the import job of `draft`, unless one is active or has succeeded."""
    draft.refresh_from_db()  # a repeated request may have started it
    if draft.is_importing or draft.corpus:
        return
    validate_corpus_name(draft.name)
    import_settings = build_import_settings(draft, nonce=uuid.uuid4().hex)
    job_spec = IMPORT(f"Import {draft.name}", import_settings)
    (draft.job_id,) = queue.enqueue_jobs({job_spec.key: job_spec}, draft.owner, Priority.HIGH)
    draft.save()


def finish_import(job: Job) -> None:
    """Register the output of `job` if it imported a draft.

    This must be called inside the transaction that commits `job`.
    """
    draft = Draft.objects.filter(job=job).first()
    if draft is None:
        return
    stored = store.Corpus.open(job.output)
    draft.corpus = _find_or_create_corpus(
        name=draft.name,
        stored=stored,
        sources=[Source.parse_values(values) for values in draft.sources],
        owner=draft.owner,
    )
    draft.save()
    # The uploads stay until they expire. A backup's database may predate this commit, and after
    # its restore the import runs again.
    with suppress(FileNotFoundError):
        os.utime(draft.uploads)
    transaction.on_commit(lambda: repair_corpora(stored), robust=True)  # hashing can take minutes
    _remove_after_commit(job.output)


@retry_with_reserve
@transaction.atomic
def discard_draft(draft: Draft) -> None:
    """Cancel the import job of `draft`, and delete the draft with its uploads.

    If the import has just finished, the corpus that it registered is deleted too.
    """
    # This waits for a worker that is committing the job, so the next query sees its corpus.
    queue.stop_jobs(Job.objects.filter(draft=draft), State.CANCELLED)
    # An older corpus is one that the import has repaired.
    corpus = Corpus.objects.filter(draft=draft, created__gte=draft.created).first()
    _remove_after_commit(draft.uploads)
    Draft.objects.filter(pk=draft.pk).delete()
    if corpus:
        delete_corpus(corpus)


@retry_with_reserve
@transaction.atomic
def delete_corpus(corpus: Corpus) -> None:
    """Delete `corpus` and move its files to the trash, unless a study uses it."""
    directories = [home.resolve_path(corpus.directory)]
    directories += [draft.uploads for draft in Draft.objects.filter(corpus=corpus)]
    try:
        Corpus.objects.filter(pk=corpus.pk).delete()
    except ProtectedError as error:
        names = list(corpus.studies.distinct().values_list("name", flat=True))
        model_names = corpus.model_bindings.values_list("model__name", flat=True)
        names += [f"the model {name}" for name in model_names]
        raise UserError(
            f"{corpus.name} is used by {', '.join(names)}. Delete those first."
        ) from error
    transaction.on_commit(partial(trash.move_to_trash, directories))


def _remove_after_commit(directory: Path) -> None:
    transaction.on_commit(partial(shutil.rmtree, directory, ignore_errors=True))


def allow_directory(raw_path: str) -> None:
    """Allow members to read under `raw_path`, which must not overlap the home directory."""
    # Unlike Path's methods, these raise nothing for an unknown ~user or an overlong name.
    path = Path(os.path.expanduser(raw_path.strip()))  # noqa: PTH111
    if not path.is_absolute() or not os.path.isdir(path):  # noqa: PTH112
        raise UserError(f"{raw_path} is not the absolute path of a directory on the server.")
    path = path.resolve()
    if path.is_relative_to(settings.HOME) or settings.HOME.is_relative_to(path):
        raise UserError(
            f"{path} would expose Vokenlab's home directory, {settings.HOME}, to every member."
        )
    AllowedDirectory.objects.get_or_create(path=str(path))
