"""Launching a study from a YAML study file, and writing the file that reproduces a study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ml_core import registry
from ml_core.analysis.study_notes import StudyNotes
from ml_core.errors import UserError
from ml_core.importing.source import Source
from ml_core.pipeline.sweeps.definition import CORPUS_PREFIX, apply_variant, select_corpus_entries
from ml_core.pipeline.variants import VariantValues
from ml_core.study_file import CorpusEntry, StudyFile
from webapp.accounts.models import User
from webapp.core.checksums import STAGE_CHECKSUM_BYTES
from webapp.corpora.downloads import get_download_name
from webapp.corpora.models import Corpus
from webapp.corpora.services import find_or_register_corpus, import_temporarily
from webapp.corpora.source_options import serialize_source
from webapp.jobs.models import Priority
from webapp.studies.launching import StudyRequest, launch_study
from webapp.studies.models import Study
from webapp.studies.notes import fill_empty_notes


def _find_downloaded_corpus(entry: CorpusEntry, sources: list[Source]) -> Corpus | None:
    """Return the latest corpus that was imported from the same `sources` on the Hub, if any.

    Local files can change, so `sources` that also name some are reused only in offline mode.
    """
    from huggingface_hub import is_offline_mode

    hub_sources = [
        source for source in sources if source.hub and not Path(source.hub).is_absolute()
    ]
    if not hub_sources:
        return None
    has_local_files = hub_sources != sources or any(source.images for source in sources)
    if has_local_files and not is_offline_mode():
        return None
    serialized_sources = [serialize_source(source) for source in sources]
    candidates = Corpus.objects.filter(kind=entry.kind, name__startswith=entry.name).order_by("-pk")
    return next((corpus for corpus in candidates if corpus.sources == serialized_sources), None)


def _resolve_corpus(entry: CorpusEntry, field: str, data_directory: Path, user: User) -> Corpus:
    """Find the corpus of `entry` by fingerprint, else import its sources, else find it by name."""
    corpora = Corpus.objects.order_by("pk")
    if entry.fingerprint:
        identical_corpora = corpora.filter(fingerprint=entry.fingerprint)
        corpus = identical_corpora.filter(name=entry.name).first() or identical_corpora.first()
        if corpus and not (entry.sources and corpus.find_damage(STAGE_CHECKSUM_BYTES)):
            return corpus

    if entry.sources:
        sources = entry.resolve_sources(data_directory)
        corpus = None if entry.fingerprint else _find_downloaded_corpus(entry, sources)
        if corpus is not None:
            return corpus
        with import_temporarily(entry.kind, sources) as stored_corpus:
            entry.check_fingerprint(stored_corpus.key)
            return find_or_register_corpus(entry.name, stored_corpus, sources, user)

    corpus = corpora.filter(name=entry.name).first()
    if corpus is None:
        raise UserError(
            f"No corpus is named {entry.name}. Register it, or give its kind and sources.",
            field=field,
        )
    entry.check_fingerprint(corpus.fingerprint)
    return corpus


def build_study_request(
    study_file: StudyFile,
    data_directory: Path,
    user: User,
    log_message: Callable[[str], None] = lambda message: None,
    is_trusted: bool = True,
) -> StudyRequest:
    """Register the corpora of `study_file`, and return the request that launches it.

    Args:
        data_directory: The base directory of relative source paths.
        log_message: Called with one line for each corpus.
        is_trusted: Whether `user` can read the server's files anyway, as on the command line. If
            not, no source is read, and models must be in the allowed directories.
    """
    settings = study_file.resolve_settings()
    study_file.resolve_sweep()  # an invalid sweep is reported before any import

    corpora_by_name: dict[str, Corpus] = {}
    corpora = {}
    for slot, entry in study_file.list_corpus_entries().items():
        if not is_trusted:
            entry = entry.model_copy(update={"sources": []})
        if entry.sources or entry.name not in corpora_by_name:
            corpus = _resolve_corpus(
                entry, field=slot.field, data_directory=data_directory, user=user
            )
            corpora_by_name[entry.name] = corpus
            log_message(f"Corpus {corpus.name}: {corpus.rows:,} rows")
        corpora[slot] = corpora_by_name[entry.name]

    study_request = StudyRequest(
        type=study_file.type,
        settings=settings,
        corpora={slot.role: corpus for slot, corpus in corpora.items() if slot.sweep_index is None},
        revisions=dict(study_file.revisions),
        allow_any_directory=is_trusted,
        sweep=study_file.resolve_sweep({slot: corpus.name for slot, corpus in corpora.items()}),
    )
    existing_study = Study.objects.filter(name=study_file.name).first()
    if existing_study:
        study_request.inherit_from(existing_study)
    if study_file.precision:
        study_request.precision = study_file.precision
    return study_request


def launch_study_file(
    study_file: StudyFile,
    data_directory: Path,
    user: User,
    log_message: Callable[[str], None] = lambda message: None,
) -> Study:
    """Launch `study_file`. An existing study of the same name is relaunched with its settings."""
    study_request = build_study_request(study_file, data_directory, user, log_message)
    existing_study = Study.objects.filter(name=study_file.name).first()
    study = launch_study(
        study_file.name,
        study_request,
        user=user,
        study=existing_study,
        priority=existing_study.priority if existing_study else Priority.NORMAL,
    )
    for name in fill_empty_notes(study, StudyNotes.read_from(study_file)):
        log_message(f"{study} keeps its {name}, not the file's. Edit it on the study's Notes tab.")
    return study


def _describe_corpus(corpus: Corpus) -> dict[str, Any]:
    return {
        "name": corpus.name,
        "kind": corpus.kind,
        "fingerprint": corpus.fingerprint,
        "sources": corpus.sources,
    }


def describe_study(study: Study, variant: VariantValues | None = None) -> dict[str, Any]:
    """Return the contents of a study file that reproduces `study`.

    Args:
        variant: If given, the file has no sweep. It has these values, and the first value of any
            other swept setting.
    """
    sweep: dict[str, Any] = dict(study.config.sweep)
    settings = study.config.settings
    if sweep and variant is not None:
        variant = {name: values[0] for name, values in sweep.items()} | variant
        base_settings = registry.get_study_type(study.type).settings.parse_values(settings)
        settings = apply_variant(base_settings, variant).model_dump(mode="json")
        sweep = {}
    for role, names in select_corpus_entries(sweep).items():
        corpora_by_name = study.get_swept_corpora()
        sweep[CORPUS_PREFIX + role] = [  # an imported study may lack its corpora
            (_describe_corpus(corpora_by_name[name]) if name in corpora_by_name else {})
            | {"name": name}
            for name in names
        ]

    corpora = study.get_corpora_by_role(variant)
    description = {
        "name": study.name,
        "type": study.type,
        **StudyNotes.read_from(study).model_dump(exclude_defaults=True),
        "precision": study.precision,
        "revisions": study.revisions,
        "corpora": {role: _describe_corpus(corpus) for role, corpus in corpora.items()},
        "settings": settings,
    }
    if sweep:
        description["sweep"] = sweep
    return description


def format_study_file(study: Study, get_archive_path: Callable[[str], str] | None = None) -> str:
    """Return a study file with the settings of `study` that differ from its type's defaults.

    Args:
        get_archive_path: Returns the source of every corpus from its fingerprint. By default, a
            corpus keeps its sources, and one that was uploaded names the file of its Download.
    """
    description = describe_study(study)
    study_type = study.get_study_type()
    if study_type:
        settings = study_type.settings.parse_values(description["settings"])
        description["settings"] = settings.model_dump(mode="json", exclude_defaults=True)

    entries = list(description["corpora"].values())
    for swept_entries in select_corpus_entries(description.get("sweep", {})).values():
        entries += [entry for entry in swept_entries if "fingerprint" in entry]
    for entry in entries:
        if get_archive_path:
            entry["sources"] = [get_archive_path(entry["fingerprint"])]
        elif not _are_sources_reusable(entry["sources"]):
            entry["sources"] = [get_download_name(entry["name"])]
    return yaml.safe_dump(description, sort_keys=False, allow_unicode=True)


def _are_sources_reusable(sources: list[dict[str, Any]]) -> bool:
    """Return whether all `sources` are on the Hub or the server. An upload's path is relative."""
    return bool(sources) and all(
        source.get("hub") or Path(source["path"]).is_absolute() for source in sources
    )
