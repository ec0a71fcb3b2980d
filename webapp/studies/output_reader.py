"""Reading the files of a study's finished jobs for a page, without failing on a damaged one."""

import os
import threading
import zipfile
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache, cached
from django.conf import settings

from ml_core.analysis.bootstrap import ResampledScores, create_file_resampler
from ml_core.analysis.predictions import Predictions
from ml_core.pipeline.context import OUTPUT_DIRECTORY
from webapp.core.checksums import CHECKSUM_FILE, PAGE_CHECKSUM_BYTES
from webapp.identity.verification import HomeMismatchError
from webapp.jobs import integrity
from webapp.jobs.models import Attempt

T = TypeVar("T")

FILE_FORMAT_ERRORS = (OSError, ValueError, EOFError, zipfile.BadZipFile)
MAX_CACHED_PREDICTION_BYTES = 64 * 2**20

# A file's inode, size and change time, or None if it cannot be accessed.
FileVersion = tuple[int, int, int] | None
FileVersions = dict[str, FileVersion]  # by absolute path


def _read_file_version(path: str) -> FileVersion:
    try:
        status = os.stat(path)  # noqa: PTH116 (creating a Path takes longer than the system call)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def are_files_unchanged(file_versions: FileVersions) -> bool:
    return all(_read_file_version(path) == version for path, version in file_versions.items())


class _DamagedFileError(Exception):
    """Its argument describes the damage."""


@lru_cache(maxsize=16_384)
def _require_intact_file(
    directory: str, has_manifest: bool, file_name: str, versions: tuple[FileVersion, ...]
) -> None:
    """Check a file once for its own and its manifest's `versions`. A failure is not cached."""
    attempt = Attempt(directory=directory, has_manifest=has_manifest)
    damage = integrity.find_output_damage(attempt, PAGE_CHECKSUM_BYTES, [file_name])
    if damage:
        raise _DamagedFileError(damage)


def _count_cached_bytes(predictions: Predictions) -> int:
    return predictions.table.nbytes


@cached(LRUCache(MAX_CACHED_PREDICTION_BYTES, _count_cached_bytes), lock=threading.Lock())
def _load_predictions_version(directory: Path, name: str, version: FileVersion) -> Predictions:
    """Load a file once for each `version`, which only extends the cache key."""
    return Predictions.load(directory, name)


def _load_predictions(directory: Path, name: str) -> Predictions:
    version = _read_file_version(str(Predictions.get_path(directory, name)))
    return _load_predictions_version(directory, name, version)


class OutputReader:
    """Checks each output before it is read. A damaged one is recorded, and read as None.

    Args:
        get_attempt: Returns the committed attempt of a job key.

    Attributes:
        file_versions: The versions of the files that `resample_predictions` has depended on.
        has_failed_reads: Whether `resample_predictions` has returned None.
    """

    def __init__(self, get_attempt: Callable[[str], Attempt]) -> None:
        self.file_versions: FileVersions = {}
        self.has_failed_reads = False
        self._get_attempt = cache(get_attempt)
        self._damage_by_attempt_id: dict[int, str] = {}
        self._home_error: HomeMismatchError | None = None
        self._resample_files = create_file_resampler(cache(lambda key: get_attempt(key).output))

    def read_output(
        self, key: str, read_files: Callable[[Path], T], file_names: Collection[str] | None = None
    ) -> T | None:
        """Return `read_files` of the output directory of `key`, if its `file_names` are intact."""
        if not self._check_files(key, file_names):
            return None
        attempt = self._get_attempt(key)
        try:
            return read_files(attempt.output)
        except FILE_FORMAT_ERRORS as error:
            if attempt.has_manifest:
                raise  # the files are as the stage wrote them
            subject = ", ".join(file_names or ["a file"])
            self._record_damage(attempt, f"{subject} cannot be read ({type(error).__name__})")
            return None

    def load_predictions(self, key: str, name: str) -> Predictions | None:
        """Return the predictions `name` of the job `key`, or None if they are damaged."""
        load_file = partial(_load_predictions, name=name)
        return self.read_output(key, load_file, [_get_predictions_file_name(name)])

    def resample_predictions(self, keys: Sequence[str], name: str) -> ResampledScores | None:
        """Implement `ml_core.analysis.bootstrap.Resampler`."""
        file_name = _get_predictions_file_name(name)
        damaged_keys = [key for key in keys if not self._check_and_track_file(key, file_name)]
        if damaged_keys:
            self.has_failed_reads = True
            return None
        resampled = self._resample_files(keys, name)
        if resampled is None:
            self.has_failed_reads = True
            for key in keys:
                if not self._get_attempt(key).has_manifest:
                    self.load_predictions(key, name)  # records the one that is unreadable
        return resampled

    def raise_for_damage(self) -> None:
        """Raise a UserError if any output that was read so far is damaged."""
        if self._home_error:
            raise self._home_error
        for attempt_id, damage in self._damage_by_attempt_id.items():
            raise integrity.DamagedOutputError(Attempt.objects.get(pk=attempt_id).job.label, damage)

    def _check_and_track_file(self, key: str, file_name: str) -> bool:
        attempt = self._get_attempt(key)
        directory = f"{settings.HOME}/{attempt.directory}/{OUTPUT_DIRECTORY}"
        paths = [f"{directory}/{file_name}", f"{directory}/{CHECKSUM_FILE}"]
        versions = tuple(map(_read_file_version, paths))
        for path, version in zip(paths, versions, strict=True):
            self.file_versions.setdefault(path, version)
        if None in versions:
            return self._check_files(key, [file_name])
        try:
            _require_intact_file(attempt.directory, attempt.has_manifest, file_name, versions)
        except _DamagedFileError as error:
            self._record_damage(attempt, str(error))
            return False
        return True

    def _check_files(self, key: str, file_names: Collection[str] | None) -> bool:
        attempt = self._get_attempt(key)
        damage = integrity.find_output_damage(attempt, PAGE_CHECKSUM_BYTES, file_names)
        if damage:
            self._record_damage(attempt, damage)
        return not damage

    def _record_damage(self, attempt: Attempt, damage: str) -> None:
        if attempt.pk in self._damage_by_attempt_id:
            return
        self._damage_by_attempt_id[attempt.pk] = damage
        try:
            integrity.record_damage(attempt.pk, damage)
        except HomeMismatchError as error:
            self._home_error = error


def _get_predictions_file_name(name: str) -> str:
    return Predictions.get_path(Path(), name).name
