"""Writing a study to a bundle."""

import csv
import hashlib
import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from graphlib import TopologicalSorter
from pathlib import Path, PurePosixPath
from typing import IO

from ml_core import registry
from ml_core.analysis.exports import FORMATS
from ml_core.analysis.predictions import Predictions
from ml_core.importing.corpus_archive import stream_corpus_archive
from ml_core.pipeline import input_store
from ml_core.pipeline.context import DIAGNOSTICS_FILE, METRICS_FILE, OUTPUT_DIRECTORY
from ml_core.pipeline.model_files import is_model_file
from ml_core.pipeline.model_references import (
    FileRef,
    ModelRef,
    find_references,
    resolve_relative_models,
)
from webapp.bundles import format as bundle_format
from webapp.bundles.format import BundledCorpus, BundledJob, BundledResult, BundleIndex
from webapp.bundles.outputs import get_output_digest
from webapp.core import checksums, home
from webapp.core.checksums import FileRecord
from webapp.corpora.downloads import format_corpus_readme
from webapp.corpora.models import Corpus
from webapp.jobs import integrity
from webapp.jobs.constants import LOG_FILE
from webapp.jobs.curves import read_curves
from webapp.jobs.models import Job, State
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.study_files import format_study_file

COPY_CHUNK_BYTES = 2**20
PREDICTIONS_PATTERN = Predictions.get_path(Path(), "*").name
COMPRESSED_SUFFIXES = (".csv", ".json", ".txt", ".yaml")


@dataclass(frozen=True)
class BundleContents:
    """What a bundle holds besides the study's settings and results."""

    corpora: bool = False
    models: bool = False
    outputs: bool = False


class _BundleWriter:
    """Adds files to `archive`, and records their sizes and checksums in `records`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.records: dict[str, FileRecord] = {}
        self._archive = archive

    def write_chunks(self, path: PurePosixPath | str, chunks: Iterable[bytes]) -> None:
        entry = zipfile.ZipInfo(str(path))
        if entry.filename.endswith(COMPRESSED_SUFFIXES):
            entry.compress_type = zipfile.ZIP_DEFLATED
        hasher = hashlib.sha256()
        with self._archive.open(entry, "w", force_zip64=True) as file:
            for chunk in chunks:
                hasher.update(chunk)
                file.write(chunk)
        self.records[entry.filename] = FileRecord(size=entry.file_size, sha256=hasher.hexdigest())

    def copy_file(self, path: PurePosixPath, source_path: Path) -> None:
        with source_path.open("rb") as file:
            self.write_chunks(path, iter(lambda: file.read(COPY_CHUNK_BYTES), b""))


def write_bundle(study: Study, file: IO[bytes], contents: BundleContents) -> None:
    """Write `study` to `file`, or raise a UserError if an output or an input is damaged."""
    jobs = _load_jobs_in_order(study)
    figure_keys = {key for figure in study.layout.figures for key in figure.panels.values()}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        writer = _BundleWriter(archive)
        bundled_jobs = [
            _write_job(writer, job, is_complete=contents.outputs or job.key in figure_keys)
            for job in jobs
        ]
        corpora = [
            _write_corpus(writer, study, corpus, is_included=contents.corpora)
            for corpus in study.corpora.distinct().order_by("pk")
        ]
        input_entries = _write_models(writer, jobs) if contents.models else []
        _write_summary(writer, study, contents)
        index = BundleIndex(
            name=study.name,
            type=study.type,
            hypothesis=study.hypothesis,
            conclusions=study.conclusions,
            settings=study.config.settings,
            sweep=study.config.sweep,
            revisions=study.revisions,
            precision=study.precision,
            layout=study.layout,
            graph=study.graph,
            jobs=bundled_jobs,
            exclusions=dict(study.exclusions.values_list("key", "reason")),
            corpora=corpora,
            input_entries=input_entries,
            files=writer.records,
        )
        archive.writestr(bundle_format.INDEX_FILE, index.model_dump_json())


def _load_jobs_in_order(study: Study) -> list[Job]:
    """Return the jobs of `study`, each after its inputs."""
    jobs = study.jobs.select_related("attempt").prefetch_related("inputs__source", "attempts")
    jobs_by_id = {job.pk: job for job in jobs.order_by("pk")}
    graph = {job.pk: [edge.source_id for edge in job.inputs.all()] for job in jobs_by_id.values()}
    return [jobs_by_id[job_id] for job_id in TopologicalSorter(graph).static_order()]


def _write_job(writer: _BundleWriter, job: Job, *, is_complete: bool) -> BundledJob:
    return BundledJob(
        key=job.key,
        stage=job.stage,
        version=job.version,
        label=job.label,
        settings=job.settings,
        corpora=job.corpora,
        inputs={edge.name: edge.source.key for edge in job.inputs.all()},
        queue=job.queue,
        gpus=job.gpus,
        work=job.work,
        result=_write_result(writer, job, is_complete) if job.state == State.DONE else None,
    )


def _write_result(writer: _BundleWriter, job: Job, is_complete: bool) -> BundledResult:
    """Write the curves and the log of `job`, and its output or else only its predictions."""
    attempt = job.attempt
    assert attempt
    directory = bundle_format.get_job_directory(job.key)
    all_names = [
        path.relative_to(attempt.output).as_posix()
        for path in checksums.list_data_files(attempt.output)
    ]
    names = [name for name in all_names if is_complete or fnmatch(name, PREDICTIONS_PATTERN)]
    # Without names, a file that is in the manifest and missing from the directory counts too.
    integrity.raise_for_damage(attempt, checksums.SIZES_ONLY)
    integrity.raise_for_damage(attempt, checksums.ALL_CHECKSUMS, names)
    for name in names:
        writer.copy_file(directory / OUTPUT_DIRECTORY / name, attempt.output / name)
    for file_name in (METRICS_FILE, DIAGNOSTICS_FILE):
        curves_text = _format_curves(job, file_name)
        if curves_text:
            writer.write_chunks(directory / file_name, [curves_text.encode()])
    if attempt.log_path.exists():
        writer.copy_file(directory / LOG_FILE, attempt.log_path)
    return BundledResult(
        scores=job.scores,
        seconds=job.seconds,
        hardware=attempt.hardware,
        code=attempt.code,
        gpus=attempt.gpus,
        output_digest=get_output_digest(attempt),
        is_complete=names == all_names and not attempt.is_partial,
    )


def _format_curves(job: Job, file_name: str) -> str:
    """Return the curves of all attempts at `job`, as one attempt would have written them."""
    buffer = io.StringIO()
    for name, curve in read_curves(job, file_name).items():
        points = zip(curve.steps.tolist(), curve.values.tolist(), strict=True)
        csv.writer(buffer).writerows((step, name, value) for step, value in points)
    return buffer.getvalue()


def _write_corpus(
    writer: _BundleWriter, study: Study, corpus: Corpus, *, is_included: bool
) -> BundledCorpus:
    if is_included:
        chunks = stream_corpus_archive(corpus.stored, format_corpus_readme(corpus))
        writer.write_chunks(bundle_format.get_corpus_path(corpus.fingerprint), chunks)
    roles = study.bindings.filter(corpus=corpus).order_by("pk").values_list("role", flat=True)
    swept_names = {swept.pk: name for name, swept in study.get_swept_corpora().items()}
    return BundledCorpus(
        name=swept_names.get(corpus.pk, corpus.name),
        kind=corpus.kind,
        fingerprint=corpus.fingerprint,
        roles=list(roles),
        description=corpus.description,
        source=corpus.source,
        license=corpus.license,
        is_included=is_included,
    )


def _write_models(writer: _BundleWriter, jobs: list[Job]) -> list[str]:
    """Write the pretrained models and the files, such as fonts, that `jobs` refer to."""
    job_settings = [
        registry.get_stage(job.stage).settings.parse_values(
            resolve_relative_models(job.settings, home.resolve_path(""))
        )
        for job in jobs
    ]
    paths_by_entry: dict[str, list[Path]] = {}
    for model in set(find_references(job_settings, ModelRef)):
        paths = [path for path in model.fetch_directory().iterdir() if is_model_file(path.name)]
        paths_by_entry[input_store.get_entry_name(model.revision)] = paths
    for file in set(find_references(job_settings, FileRef)):
        paths_by_entry[input_store.get_entry_name(file.sha256)] = [file.get_verified_path()]
    for entry_name, paths in sorted(paths_by_entry.items()):
        for path in sorted(paths):
            writer.copy_file(bundle_format.get_input_directory(entry_name) / path.name, path)
    return sorted(paths_by_entry)


def _write_summary(writer: _BundleWriter, study: Study, contents: BundleContents) -> None:
    """Write the two files that are for people, and that an import does not read."""

    def get_archive_path(fingerprint: str) -> str:
        return str(bundle_format.get_corpus_path(fingerprint))

    study_text = format_study_file(study, get_archive_path if contents.corpora else None)
    writer.write_chunks(bundle_format.STUDY_FILE, [study_text.encode()])
    tables = StudyResults(study).build_detailed_report(None).tables
    writer.write_chunks(bundle_format.RESULTS_FILE, [FORMATS["csv"].format_tables(tables).encode()])
