"""The layout of a bundle's zip, and the schema of its index."""

import hashlib
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ml_core.analysis.study_notes import Note
from ml_core.core.fields import Precision
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.limits import MAX_JOBS
from webapp.core.checksums import ChecksumManifest, FileRecord
from webapp.studies.diagram import StageGraph

FORMAT_VERSION = 1
INDEX_FILE = "bundle.json"
STUDY_FILE = "study.yaml"
RESULTS_FILE = "results.csv"

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # PostgreSQL rejects NUL
ShortText = Annotated[Text, Field(max_length=200)]
Count = Annotated[int, Field(ge=0, lt=2**31)]


def get_job_directory(key: str) -> PurePosixPath:
    """Return the directory of a job's curves, log and output."""
    return PurePosixPath("jobs", key)


def get_corpus_path(fingerprint: str) -> PurePosixPath:
    """Return the path of a corpus's own download: see `ml_core.importing.corpus_archive`."""
    return PurePosixPath("corpora", f"{fingerprint}.zip")


def get_input_directory(entry_name: str) -> PurePosixPath:
    """Return the directory of a model or a file: see `ml_core.pipeline.input_store`."""
    return PurePosixPath("models", entry_name)


def compute_output_digest(manifest: ChecksumManifest) -> str:
    """Return a hash that is equal for two outputs only if all their files are."""
    records = sorted((name, record.sha256) for name, record in manifest.files.items())
    return hashlib.sha256(repr(records).encode()).hexdigest()


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class BundledResult(_Record):
    """The committed attempt of a job.

    Attributes:
        output_digest: Of the complete output, even if the bundle has only part of it.
        is_complete: Whether the bundle has the whole output, or only what reports read.
    """

    scores: dict[str, Any]
    seconds: float
    hardware: ShortText
    code: ShortText
    gpus: Annotated[float, Field(ge=0, lt=2**31)]
    output_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    is_complete: bool


class CorpusReference(_Record):
    key: Key
    selection: list[Text] | None


class BundledJob(_Record):
    """A job, whose `inputs` are the keys of earlier jobs. It has a `result` if it is done."""

    key: Key
    stage: Annotated[Text, Field(max_length=60)]
    version: Count
    label: Text
    settings: dict[str, Any]
    corpora: dict[Text, CorpusReference]
    inputs: dict[Annotated[Text, Field(max_length=100)], Key]
    queue: Literal["gpu", "cpu"]
    gpus: Annotated[Count, Field(gt=0)]
    work: float
    result: BundledResult | None


class BundledCorpus(_Record):
    """A corpus that the study reads. Its rows are in the bundle if `is_included`."""

    name: Text
    kind: Text
    fingerprint: Key
    roles: list[Annotated[Text, Field(max_length=60)]]
    description: Text
    source: Annotated[Text, Field(max_length=1000)]
    license: ShortText
    is_included: bool


class BundleIndex(_Record):
    """The content of `INDEX_FILE`.

    Attributes:
        jobs: In topological order.
        exclusions: The reason for excluding each run, by its job's key.
        input_entries: The included models and files, by their name in an input store.
        files: Every other entry of the zip, by path.
    """

    format: int = FORMAT_VERSION
    name: Text
    type: Annotated[Text, Field(max_length=40)]
    hypothesis: Note = ""
    conclusions: Note = ""
    settings: dict[str, Any]
    sweep: dict[str, list[Any]]
    revisions: dict[Text, Text]
    precision: Precision
    layout: Layout
    graph: StageGraph
    jobs: Annotated[list[BundledJob], Field(max_length=MAX_JOBS)]
    exclusions: dict[Key, Text]
    corpora: list[BundledCorpus]
    input_entries: list[Key]
    files: dict[str, FileRecord]
