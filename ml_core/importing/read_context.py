"""The interface between the importer and a reader: a `ReadContext` in, `Row`s out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, BinaryIO

from ml_core.corpora.store import FileReport
from ml_core.errors import UserError
from ml_core.importing.source import Source

NO_LINE_NUMBER = 0  # for records of a format without lines, such as nested JSON


@dataclass(slots=True)
class Row:
    """A row to store.

    Attributes:
        values: One value for each column of the corpus kind.
        language: None for the language of the file.
        split: None for the split of the file.
        sentence_id: In a parallel corpus, the id that the row has in every language.
    """

    values: tuple[Any, ...]
    language: str | None = None
    split: str | None = None
    sentence_id: str | None = None


Rows = Iterator[Row]


class SkipReason(StrEnum):
    """Why a row is not stored. The values are the keys of `FileReport.skipped`."""

    BLANK_LINE = "blank line"
    COMMENT = "comment"
    ABOVE_TABLE = "above the table"
    REPEATED_HEADER = "repeated header"
    EMPTY_TEXT = "empty text"
    EMPTY_CAPTION = "empty caption"
    NO_LABEL = "no label"
    NO_ANSWER = "no answer"
    ANSWER_NOT_IN_PASSAGE = "answer not in the passage"
    EMPTY_WORD = "empty or whitespace word"
    NON_WORD_NODE = "multi-word or empty node"
    MISSING_IMAGE = "missing image"
    BROKEN_IMAGE = "broken image"
    OVERSIZED_IMAGE = "oversized image"
    EMPTY_IN_A_LANGUAGE = "empty in one of the languages"


class FileSkipReason(StrEnum):
    """Why a file is not read. The values are those of `FileReport.skip_reason`."""

    OPTION = "skipped in `files`"
    HIDDEN = "hidden or temporary"
    NOT_REGULAR = "not a regular file"
    IMAGE = "images, which are stored only if a row refers to them"
    DOCUMENTATION = "documentation"
    AUXILIARY = "an auxiliary file of a known data set"
    UNKNOWN_FORMAT = "not a known data format"
    UNRECOGNIZED_LAYOUT = "not a table of this kind"
    BESIDE_MANIFEST = "beside a manifest or shards"
    OTHER_DIRECTORY = "in a subdirectory that adds no language"
    IMAGE_LIST = "a list of image names"
    CANDIDATE_LIST = "a list of candidates, which is stored with its relation's items"
    REPEATED = "an earlier source reads the same file in the same way"
    NO_GOLD_LABELS = "no gold labels"


class UnrecognizedLayoutError(UserError):
    """A file has neither the header nor the cells of any layout of its kind."""


class UnlabelledError(UserError):
    """A file of evaluation data has no gold labels."""


@dataclass
class ReadContext:
    """The state of reading one file or one split of a Hub data set.

    Attributes:
        report: Where readers record the layout and columns that they detected.
        allowed_directories: No file outside these is opened. None allows any file.
        language: The language of rows that specify none.
        split: The split of rows that specify none.
        skip_if_unlabelled: Whether the source has other files or splits, so that the import
            continues if this one has no gold labels.
        skip_if_unrecognized: Whether the file may be auxiliary, so that the import continues if
            its layout is not recognized.
        dataset: The `datasets.IterableDataset` of a Hub split, or None for a file.
        open_file: The file most recently opened for reading. Its offset measures progress.
        has_image_urls: Whether any row refers to its image by URL.
        rows_per_record: How many `Row`s each source row gives, as one for each language does.
        sentence_ids: The `Row.sentence_id` of each imported row that has one, by part name.
    """

    source: Source
    path: Path
    report: FileReport
    allowed_directories: Sequence[Path] | None = None
    language: str | None = None
    split: str | None = None
    skip_if_unlabelled: bool = False
    skip_if_unrecognized: bool = False
    dataset: Any = None
    open_file: BinaryIO | None = None
    has_image_urls: bool = False
    rows_per_record: int = 1
    sentence_ids: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    skip_counts: Counter[SkipReason] = field(default_factory=Counter)

    @property
    def is_hub_split(self) -> bool:
        return self.dataset is not None

    def copy_for_inspection(self) -> "ReadContext":
        """Return a copy with which the file can be read without adding to this context's report."""
        return replace(self, report=FileReport(name=self.report.name), skip_counts=Counter())

    def format_message(self, message: str, line_number: int = NO_LINE_NUMBER) -> str:
        """Prefix `message` with the file name and `line_number`."""
        if line_number == NO_LINE_NUMBER:
            return f"{self.report.name}: {message}"
        return f"{self.report.name}, line {line_number}: {message}"

    def create_error(self, message: str, line_number: int = NO_LINE_NUMBER) -> UserError:
        return UserError(self.format_message(message, line_number))

    def create_unlabelled_error(self, cause: str) -> UnlabelledError:
        return UnlabelledError(
            f"{self.report.name} has no gold labels and cannot be scored: {cause}."
        )

    def record_skipped_row(self, reason: SkipReason, row_count: int = 1) -> None:
        self.skip_counts[reason] += row_count
        self.report.skipped[reason.value] = self.skip_counts[reason]

    def record_correction(self, description: str) -> None:
        self.report.notes[description] = self.report.notes.get(description, 0) + 1


@dataclass
class OpenedSource:
    """The files or Hub splits of a source that are read, and the reports of those that are not."""

    contexts: list[ReadContext]
    skipped_reports: list[FileReport] = field(default_factory=list)

    @property
    def reports(self) -> list[FileReport]:
        return [context.report for context in self.contexts] + self.skipped_reports
