"""Importing a bundle: its study, jobs, corpora and models."""

import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from django.conf import settings

from ml_core.analysis.study_notes import StudyNotes
from ml_core.corpora import store
from ml_core.errors import UserError
from ml_core.importing.source import Source
from ml_core.pipeline.model_references import hash_file
from ml_core.pipeline.stored_layouts import serialize_layout
from ml_core.pipeline.sweeps.definition import CORPUS_PREFIX
from webapp.accounts.models import User
from webapp.bundles import format as bundle_format
from webapp.bundles.format import BundledCorpus, BundledJob, BundleIndex
from webapp.bundles.models import BundleImport
from webapp.bundles.outputs import ResultImporter
from webapp.bundles.reading import extract_bundle
from webapp.core import home
from webapp.core.names import clean_name, find_unused_name
from webapp.corpora.models import Corpus
from webapp.corpora.services import import_temporarily, register_corpus
from webapp.identity.verification import verify_home_id
from webapp.jobs import queue
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Job, JobInput, State
from webapp.reports.models import Exclusion
from webapp.studies import verdict_history
from webapp.studies.models import Binding, Config, Study
from webapp.studies.notes import fill_empty_notes

MAX_ORIGIN_LENGTH = 200
ORIGIN_PREFIX = "imported by "  # of an imported attempt's `worker`


def import_bundle(path: Path, user: User) -> BundleImport:
    """Import the bundle at `path`. After an error, nothing has changed.

    Its results go to the study that has the same name and jobs. If there is none, a study is
    created, and its unfinished jobs are paused.
    """
    verify_home_id()
    with ExitStack() as stack:
        scratch_directory = home.get_scratch_directory()
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch_directory)))
        index = extract_bundle(path, directory)
        name = clean_name(index.name)
        new_corpora = _read_new_corpora(index, directory, stack)
        checksum = hash_file(path)
        origin = f"{ORIGIN_PREFIX}{user} from {path.name}"[:MAX_ORIGIN_LENGTH]
        result_importer = ResultImporter(index, directory, origin)
        try:
            with lock_job_graph():
                corpora = _register_corpora(index, new_corpora, user)
                jobs_by_key = _find_or_create_jobs(index.jobs, user)
                study = _find_study(name, index) or _create_study(name, index, corpora, user)
                study.jobs.add(*jobs_by_key.values())
                result_importer.import_results(jobs_by_key)
                _bind_corpora(study, index, corpora)
                _update_study(study, index, user)
                _store_inputs(index, directory)
                queue.wake_workers()
                return BundleImport.objects.create(
                    study=study,
                    owner=user,
                    file_name=path.name,
                    sha256=checksum,
                    imported_count=result_importer.counts.imported,
                    kept_count=result_importer.counts.kept,
                    isolated_count=result_importer.counts.isolated,
                    corpus_fingerprints=[corpus.fingerprint for corpus in index.corpora],
                    input_entries=index.input_entries,
                )
        except BaseException:
            result_importer.delete_created_directories()
            raise


def _read_new_corpora(
    index: BundleIndex, directory: Path, stack: ExitStack
) -> dict[str, store.Corpus]:
    """Read the included corpora that this home lacks, by fingerprint, until `stack` closes."""
    new_corpora = {}
    for corpus in index.corpora:
        is_known = Corpus.objects.filter(fingerprint=corpus.fingerprint).exists()
        if corpus.is_included and not is_known and corpus.fingerprint not in new_corpora:
            source = Source(path=str(directory / bundle_format.get_corpus_path(corpus.fingerprint)))
            stored = stack.enter_context(import_temporarily(corpus.kind, [source]))
            if stored.key != corpus.fingerprint:
                raise UserError(f"The bundle's corpus {corpus.name} has another fingerprint.")
            new_corpora[corpus.fingerprint] = stored
    return new_corpora


def _register_corpora(
    index: BundleIndex, new_corpora: dict[str, store.Corpus], user: User
) -> dict[str, Corpus]:
    """Return this home's corpora by their names in the bundle. Absent ones are left out."""
    corpora = {}
    for bundled_corpus in index.corpora:
        candidates = Corpus.objects.filter(fingerprint=bundled_corpus.fingerprint).order_by("pk")
        corpus = candidates.filter(name=bundled_corpus.name).first() or candidates.first()
        if corpus is None and bundled_corpus.fingerprint in new_corpora:
            corpus = _register_corpus(bundled_corpus, new_corpora[bundled_corpus.fingerprint], user)
        if corpus is not None:
            corpora[bundled_corpus.name] = corpus
    return corpora


def _register_corpus(bundled_corpus: BundledCorpus, stored: store.Corpus, user: User) -> Corpus:
    name = clean_name(bundled_corpus.name)
    corpus = register_corpus(name=name, stored=stored, sources=[], owner=user)
    metadata = bundled_corpus.model_dump(include={"description", "source", "license"})
    Corpus.objects.filter(pk=corpus.pk).update(**metadata)
    return corpus


def _find_or_create_jobs(bundled_jobs: list[BundledJob], user: User) -> dict[str, Job]:
    """Return every job by key. A new one is paused, so that no import starts work by itself."""
    existing_keys = queue.get_jobs_by_key(job.key for job in bundled_jobs).keys()
    new_jobs = [job for job in bundled_jobs if job.key not in existing_keys]
    Job.objects.bulk_create(
        Job(
            **job.model_dump(exclude={"corpora", "inputs", "result"}),
            # Without a directory, a corpus is found by its key.
            corpora={name: ref.model_dump() | {"folder": ""} for name, ref in job.corpora.items()},
            owner=user,
            state=State.PAUSED,
        )
        for job in new_jobs
    )
    jobs_by_key = queue.get_jobs_by_key(job.key for job in bundled_jobs)
    JobInput.objects.bulk_create(
        JobInput(job=jobs_by_key[job.key], name=name, source=jobs_by_key[source_key])
        for job in new_jobs
        for name, source_key in job.inputs.items()
    )
    return jobs_by_key


def _find_study(name: str, index: BundleIndex) -> Study | None:
    """Return the study that has the bundle's jobs under its name, or under a numbered one."""
    bundle_keys = {job.key for job in index.jobs}
    earlier_imports = BundleImport.objects.filter(study__name__startswith=name).values("study")
    candidates = Study.objects.filter(name=name) | Study.objects.filter(pk__in=earlier_imports)
    for study in candidates.order_by("pk"):
        if set(study.jobs.values_list("key", flat=True)) == bundle_keys:
            return study
    return None


def _create_study(name: str, index: BundleIndex, corpora: dict[str, Corpus], user: User) -> Study:
    sweep = dict(index.sweep)
    for setting, values in index.sweep.items():
        if setting.startswith(CORPUS_PREFIX):
            sweep[setting] = [corpora[item].name if item in corpora else item for item in values]
    config = Config.objects.create(
        name=find_unused_name(name, Config.objects.all()),
        version=1,
        type=index.type,
        stored_settings=json.dumps(index.settings),
        stored_sweep=json.dumps(sweep),
        owner=user,
    )
    study = Study.objects.create(
        name=find_unused_name(name, Study.objects.all()),
        type=index.type,
        config=config,
        revisions=index.revisions,
        precision=index.precision,
        stored_layout=serialize_layout(index.layout),
        graph=index.graph,
        halted=State.PAUSED,
        owner=user,
    )
    verdict_history.record_looks(study)
    return study


def _bind_corpora(study: Study, index: BundleIndex, corpora: dict[str, Corpus]) -> None:
    """Bind those of the bundle's corpora that are here, and that `study` does not have yet."""
    bound_fingerprints = set(study.corpora.values_list("fingerprint", flat=True))
    Binding.objects.bulk_create(
        Binding(study=study, role=role, corpus=corpora[corpus.name])
        for corpus in index.corpora
        if corpus.name in corpora and corpus.fingerprint not in bound_fingerprints
        for role in corpus.roles
    )


def _update_study(study: Study, index: BundleIndex, user: User) -> None:
    """Add the bundle's notes and excluded runs, and end the pause of a study that is now done."""
    if user.may_change(study):
        fill_empty_notes(study, StudyNotes.read_from(index))
        for key, reason in index.exclusions.items():
            Exclusion.objects.get_or_create(
                study=study, key=key, defaults={"reason": reason, "owner": user}
            )
    if not study.jobs.exclude(state=State.DONE).exists():
        study.halted = ""
        study.save(update_fields=["halted"])


def _store_inputs(index: BundleIndex, directory: Path) -> None:
    """Move the bundle's models and files into the input store, unless it has them."""
    settings.INPUT_STORE.mkdir(exist_ok=True)
    for entry_name in index.input_entries:
        source_directory = directory / bundle_format.get_input_directory(entry_name)
        stored_directory = settings.INPUT_STORE / entry_name
        if source_directory.is_dir() and not stored_directory.exists():
            source_directory.rename(stored_directory)
        if stored_directory.exists():
            os.utime(stored_directory)  # a clean-up spares a recent directory
