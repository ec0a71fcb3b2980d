"""Importing sources into a stored corpus. A check or preview imports into a temporary directory."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from ml_core.core.languages import UNDETERMINED_LANGUAGE
from ml_core.corpora.store import Corpus, FileReport, Manifest, Part, format_part_name
from ml_core.corpora.writer import PartWriter, write_manifest
from ml_core.errors import UserError
from ml_core.importing.corpus_archive import find_corpus_archive, import_corpus_archive
from ml_core.importing.empty_sentences import remove_empty_sentences
from ml_core.importing.file_sources import open_file_source
from ml_core.importing.file_types import describe_unsupported_format
from ml_core.importing.hub import open_hub_source
from ml_core.importing.image_store import ImageStore
from ml_core.importing.kinds import CORPUS_KINDS
from ml_core.importing.read_context import (
    FileSkipReason,
    OpenedSource,
    ReadContext,
    Rows,
    UnlabelledError,
    UnrecognizedLayoutError,
)
from ml_core.importing.repeated_files import skip_repeated_files
from ml_core.importing.source import Source
from ml_core.importing.validation import validate_parallel_parts, validate_scored_labels
from ml_core.pipeline.context import StageStopped
from ml_core.pipeline.saved_state import StateCheckpoints

MAX_PARTS = 1000
MAX_QUOTED_FILES = 5  # in an error message
DEFAULT_SPLIT = "train"
SPLIT_ORDER = {"train": 0, "dev": 1, "test": 2}
PROGRESS_INTERVAL_ROWS = 2048

ProgressCallback = Callable[[int, int], None]  # called with the completed and the total work
ErrorCallback = Callable[[UserError], None]
PartKey = tuple[str, str]  # the language and the split


def import_corpus(
    kind: str,
    sources: Sequence[Source | str | Path],
    directory: Path | str,
    *,
    allowed_directories: Sequence[Path] | None = None,
    require_language: bool = True,
    preview_rows: int | None = None,
    generated: bool = False,
    on_progress: ProgressCallback | None = None,
    on_error: ErrorCallback | None = None,
    checkpoints: StateCheckpoints | None = None,
) -> Corpus:
    """Read `sources`, and store them as one corpus.

    Args:
        kind: A key of `CORPUS_KINDS`.
        directory: The output directory. It must be new or empty, and is removed on failure.
        allowed_directories: No file outside these is opened. None allows any file.
        require_language: If False, rows of an unknown language are stored under `und`.
        preview_rows: If set, only this many rows of each file are read.
        generated: Whether to mark the corpus as synthetic sample data.
        on_error: If set, it receives each error in a file or in the rows as a whole, and the
            import continues. After an error, the result is only good for a preview.
        checkpoints: Of the attempt whose output is `directory`. With them, an interrupted import
            of images resumes: see `ml_core.importing.restored_images`.
    """
    if kind not in CORPUS_KINDS:
        raise UserError(f"{kind} is not a corpus kind. Use: {', '.join(CORPUS_KINDS)}.", "kind")
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise UserError(f"{directory} is not empty.")
    try:
        archive_path = find_corpus_archive(sources, allowed_directories)
        if archive_path:
            return import_corpus_archive(
                archive_path, kind=kind, directory=directory, preview_rows=preview_rows
            )
        with ExitStack() as exit_stack:
            temporary_directory = exit_stack.enter_context(
                tempfile.TemporaryDirectory(dir=directory)
            )
            opened_sources = _open_sources(
                sources,
                kind=kind,
                temporary_directory=Path(temporary_directory),
                allowed_directories=allowed_directories,
            )
            contexts = [context for source in opened_sources for context in source.contexts]
            importer = _CorpusImporter(
                kind=kind,
                directory=directory,
                exit_stack=exit_stack,
                require_language=require_language,
                preview_rows=preview_rows,
                on_progress=on_progress,
                on_error=on_error,
                checkpoints=checkpoints,
            )
            manifest = importer.import_files(contexts)
        manifest.files = [report for source in opened_sources for report in source.reports]
        manifest.generated = generated
        try:
            _finish_parts(Corpus(directory, manifest), contexts, is_preview=bool(preview_rows))
        except UserError as error:
            if on_error is None:
                raise
            on_error(error)
        write_manifest(directory, manifest)
    except BaseException as error:
        is_resumable = isinstance(error, StageStopped) and checkpoints and checkpoints.saved
        if not is_resumable:
            shutil.rmtree(directory)
        raise
    return Corpus(directory, manifest)


def _open_sources(
    sources: Sequence[Source | str | Path],
    *,
    kind: str,
    temporary_directory: Path,
    allowed_directories: Sequence[Path] | None,
) -> list[OpenedSource]:
    opened_sources = []
    for source_index, source in enumerate(sources):
        if not isinstance(source, Source):
            source = Source(path=str(source))
        if source.hub:
            opened_source = OpenedSource(open_hub_source(source, allowed_directories))
        else:
            opened_source = open_file_source(
                source,
                kind=kind,
                temporary_directory=temporary_directory,
                allowed_directories=allowed_directories,
            )
        for report in opened_source.reports:
            report.source_index = source_index
        opened_sources.append(opened_source)
    skip_repeated_files(opened_sources)
    return opened_sources


def _finish_parts(corpus: Corpus, contexts: list[ReadContext], *, is_preview: bool) -> None:
    """Validate the written parts together, and remove a parallel corpus's empty rows."""
    reports = corpus.manifest.files
    if any(report.error for report in reports):
        return
    if not corpus.manifest.parts:
        raise _create_no_parts_error(reports)
    if is_preview and any(report.is_truncated for report in reports):
        return
    validate_scored_labels(corpus, contexts)
    if corpus.kind == "parallel":
        validate_parallel_parts(corpus, contexts)
        # `corpus` caches its parts, so it is not used after this.
        corpus.manifest.parts = remove_empty_sentences(corpus, contexts)


def _create_no_parts_error(reports: list[FileReport]) -> UserError:
    if any(report.skip_reason == FileSkipReason.NO_GOLD_LABELS for report in reports):
        return UnlabelledError("None of the files has gold labels, so none can be scored.")
    examples = [f"{report.name} ({report.skip_reason})" for report in reports[:MAX_QUOTED_FILES]]
    return UserError(
        f"The source contains no data files. Skipped: {', '.join(examples) or 'none'}."
    )


class _ProgressTracker:
    """Reports progress over several files, in bytes for a file and in rows for a Hub split."""

    def __init__(self, contexts: list[ReadContext], on_progress: ProgressCallback | None) -> None:
        self._on_progress = on_progress
        self._file_sizes = [self._estimate_size(context) for context in contexts]
        self._total_size = sum(self._file_sizes)
        self._file_index = 0
        self._completed_size = 0

    @staticmethod
    def _estimate_size(context: ReadContext) -> int:
        if context.is_hub_split:
            return context.source.limit or 1
        return context.path.stat().st_size

    def report_progress(self, context: ReadContext, row_index: int) -> None:
        if self._on_progress is None:
            return
        file = context.open_file
        offset = file.tell() if file and not file.closed else row_index
        file_size = self._file_sizes[self._file_index]
        self._on_progress(self._completed_size + min(offset, file_size), self._total_size)

    def finish_file(self) -> None:
        self._completed_size += self._file_sizes[self._file_index]
        self._file_index += 1


class _CorpusImporter:
    """Routes the rows of each file to their part's writer. `exit_stack` closes the writers."""

    def __init__(
        self,
        *,
        kind: str,
        directory: Path,
        exit_stack: ExitStack,
        require_language: bool,
        preview_rows: int | None,
        on_progress: ProgressCallback | None,
        on_error: ErrorCallback | None,
        checkpoints: StateCheckpoints | None,
    ) -> None:
        self._kind_name = kind
        self._kind = CORPUS_KINDS[kind]
        self._directory = directory
        self._exit_stack = exit_stack
        self._require_language = require_language and self._kind.requires_language
        self._preview_rows = preview_rows
        self._on_progress = on_progress
        self._on_error = on_error
        self._writers: dict[PartKey, PartWriter] = {}
        self._image_store: ImageStore | None = None
        if self._kind.has_images:
            image_store = ImageStore(directory, checkpoints)
            self._image_store = exit_stack.enter_context(closing(image_store))

    def import_files(self, contexts: list[ReadContext]) -> Manifest:
        progress = _ProgressTracker(contexts, self._on_progress)
        for context in contexts:
            try:
                self._import_file(context, progress)
            except UserError as error:
                if self._on_error is None:
                    raise
                context.report.error = str(error)
                self._on_error(error)
            context.report.language = context.language or ""
            context.report.split = context.split or DEFAULT_SPLIT
            progress.finish_file()
        return self._build_manifest()

    def _import_file(self, context: ReadContext, progress: _ProgressTracker) -> None:
        format_error = describe_unsupported_format(context.path, context.source.encoding)
        if format_error:
            raise context.create_error(format_error)
        try:
            self._write_rows(context, self._read_rows(context), progress)
        except UnlabelledError:
            # The test file of a published data set often has no labels. It is only reported.
            has_stored_rows = bool(context.report.parts)
            if has_stored_rows or not context.skip_if_unlabelled:
                raise
            context.report.mark_skipped(FileSkipReason.NO_GOLD_LABELS)
        except UnrecognizedLayoutError:
            if not context.skip_if_unrecognized:
                raise
            context.report.mark_skipped(FileSkipReason.UNRECOGNIZED_LAYOUT)

    def _read_rows(self, context: ReadContext) -> Rows:
        row_limits = [limit for limit in (context.source.limit, self._preview_rows) if limit]
        rows = self._kind.load_reader()(context)
        if row_limits:
            limit_rows = _limit_image_records if self._image_store else _limit_rows
            rows = limit_rows(context, rows, min(row_limits))
        if self._image_store:
            return self._image_store.store_images(context, rows)
        return rows

    def _write_rows(self, context: ReadContext, rows: Rows, progress: _ProgressTracker) -> None:
        row_counts: Counter[PartKey] = Counter()
        label_counts: Counter[str] = Counter()
        try:
            for row_index, row in enumerate(rows):
                language = row.language or context.language or self._get_default_language(context)
                split = row.split or context.split or DEFAULT_SPLIT
                part_key = (language, split)
                if part_key not in self._writers:
                    self._writers[part_key] = self._open_writer(context, language, split)
                writer = self._writers[part_key]
                writer.append(row.values)
                row_counts[part_key] += 1
                if row.sentence_id is not None:
                    context.sentence_ids[format_part_name(language, split)].append(row.sentence_id)
                if self._kind.label_column:
                    label_counts.update(writer.get_labels(row.values))
                if row_index % PROGRESS_INTERVAL_ROWS == 0:
                    progress.report_progress(context, row_index)
        except UnicodeEncodeError as error:
            raise context.create_error("a text contains an unpaired surrogate.") from error
        finally:
            context.report.labels = dict(sorted(label_counts.items()))
            for (language, split), row_count in row_counts.items():
                context.report.parts[format_part_name(language, split)] = row_count
        if not row_counts and not context.report.skip_reason:
            raise _create_no_rows_error(context)

    def _get_default_language(self, context: ReadContext) -> str:
        if self._require_language:
            raise context.create_error(
                "neither its name nor a column gives the language. Set `language`."
            )
        return UNDETERMINED_LANGUAGE

    def _open_writer(self, context: ReadContext, language: str, split: str) -> PartWriter:
        if len(self._writers) >= MAX_PARTS:
            raise context.create_error(
                f"more than {MAX_PARTS} combinations of language and split. Check `columns`."
            )
        writer = PartWriter(
            self._directory,
            language=language,
            split=split,
            columns=self._kind.columns,
            label_column=self._kind.label_column,
        )
        return self._exit_stack.enter_context(closing(writer))

    def _build_manifest(self) -> Manifest:
        parts = [writer.finish_part() for writer in self._writers.values()]
        manifest = Manifest(
            kind=self._kind_name,
            parts=sorted(parts, key=_get_part_sort_key),
        )
        if self._image_store:
            manifest.images = self._image_store.image_count
            manifest.images_fingerprint = self._image_store.fingerprint
        return manifest


def _limit_rows(context: ReadContext, rows: Rows, limit: int) -> Rows:
    for row_number, row in enumerate(rows, start=1):
        yield row
        if row_number == limit * context.rows_per_record:
            context.report.is_truncated = True
            return


def _limit_image_records(context: ReadContext, rows: Rows, limit: int) -> Rows:
    """Yield the rows of the first `limit` records. A record's captions share one reference."""
    record_count = 0
    previous_image = None
    for row in rows:
        if row.values[0] is not previous_image:
            if record_count == limit:
                context.report.is_truncated = True
                return
            record_count += 1
            previous_image = row.values[0]
        yield row


def _get_part_sort_key(part: Part) -> tuple[str, int, str]:
    return part.language, SPLIT_ORDER.get(part.split, len(SPLIT_ORDER)), part.split


def _create_no_rows_error(context: ReadContext) -> UserError:
    if not context.skip_counts:
        return context.create_error("no usable rows.")
    skipped = ", ".join(f"{count} {reason}" for reason, count in context.skip_counts.items())
    return context.create_error(f"no usable rows (skipped: {skipped}).")
