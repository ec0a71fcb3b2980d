"""The scores and reports of recently viewed studies, in this process's memory.

Nothing invalidates an entry. Each use first compares the database's current `ResultSources` with
those that the entry was built from, so changes by other processes need no notification.
"""

import hashlib
import json
import sys
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cachetools import LRUCache

from ml_core.analysis.study_data import StudyData
from ml_core.pipeline.scores import Scores
from webapp.jobs.models import Job, State
from webapp.jobs.queue import split_into_batches
from webapp.studies.models import Study, load_layout
from webapp.studies.output_reader import FileVersions

MAX_CACHED_JOBS = 60_000  # of all studies together
MAX_CACHED_REPORTS = 32  # of one study, which differ in their options

# A job's id, the id of its committed attempt, and its duration. An attempt's scores never change.
# The duration distinguishes two attempts that got one id, as after a restore of the database.
JobVersion = tuple[int, int | None, float]
JOB_VERSION_FIELDS = ("pk", "attempt", "seconds")


class FinishedJob(NamedTuple):
    key: str
    scores: Scores
    attempt_id: int
    directory: str
    has_manifest: bool


@dataclass
class ResultSources:
    """Everything in the database that a study's report is built from."""

    stored_layout: str
    job_versions: set[JobVersion]
    exclusions: dict[str, str]


class CachedReport(NamedTuple):
    """A report, pickled so that each reader gets its own copy, and the files behind it."""

    pickled_report: bytes
    file_versions: FileVersions


class CachedResults:
    """What is derived from one `ResultSources`. Threads share it, and must not modify it."""

    def __init__(
        self,
        stored_layout: str,
        jobs_by_version: dict[JobVersion, FinishedJob],
        exclusions: dict[str, str],
    ) -> None:
        self.sources = ResultSources(stored_layout, set(jobs_by_version), exclusions)
        self.jobs_by_version = jobs_by_version
        jobs = sorted(jobs_by_version.values(), key=lambda job: job.key)
        self.jobs_by_key = {job.key: job for job in jobs}
        self.scores = {job.key: job.scores for job in jobs}
        self.attempt_ids = [job.attempt_id for job in jobs]
        # Held while a report is built, so that simultaneous requests build it once.
        self.report_lock = threading.Lock()
        self.reports: LRUCache[Hashable, CachedReport] = LRUCache(MAX_CACHED_REPORTS)

    @cached_property
    def data(self) -> StudyData:
        """The study's data, without a resampler."""
        layout = load_layout(self.sources.stored_layout)
        return StudyData(layout, self.scores, exclusions=self.sources.exclusions)

    @cached_property
    def digest(self) -> str:
        sources = [self.sources.stored_layout, self.attempt_ids, self.sources.exclusions]
        return hashlib.sha256(json.dumps(sources).encode()).hexdigest()


def _count_cached_jobs(results: CachedResults) -> int:
    return min(1 + len(results.scores), MAX_CACHED_JOBS)


# A study's id with its creation time, since a restored database can give the id to another study.
StudyIdentity = Hashable

_results_by_study: LRUCache[StudyIdentity, CachedResults] = LRUCache(
    MAX_CACHED_JOBS, getsizeof=_count_cached_jobs
)
_cache_lock = threading.Lock()  # guards both dictionaries
_locks_by_study: defaultdict[StudyIdentity, threading.Lock] = defaultdict(threading.Lock)


def load_current_results(study: Study) -> CachedResults:
    """Return the results of `study`, reading only the scores of jobs that are new to the cache."""
    identity = (study.pk, study.created)
    with _cache_lock:
        study_lock = _locks_by_study[identity]
    with study_lock:
        sources = _query_sources(study)
        with _cache_lock:
            previous = _results_by_study.get(identity)
        if previous and previous.sources == sources:
            return previous

        previous_jobs = previous.jobs_by_version if previous else {}
        jobs_by_version = {
            version: job
            for version, job in previous_jobs.items()
            if version in sources.job_versions
        }
        new_versions = sources.job_versions.difference(previous_jobs)
        jobs_by_version |= _load_finished_jobs(job_id for job_id, *_ in new_versions)
        results = CachedResults(sources.stored_layout, jobs_by_version, sources.exclusions)
        with _cache_lock:
            _results_by_study[identity] = results
        return results


def _query_sources(study: Study) -> ResultSources:
    finished_jobs = Job.objects.filter(state=State.DONE, pk__in=study.select_job_ids())
    return ResultSources(
        stored_layout=study.stored_layout,
        job_versions=set(finished_jobs.values_list(*JOB_VERSION_FIELDS)),
        exclusions=dict(study.exclusions.order_by("key").values_list("key", "reason")),
    )


def _load_finished_jobs(job_ids: Iterable[int]) -> dict[JobVersion, FinishedJob]:
    """Return those of `job_ids` that are still done, each under the version that was read."""
    columns = ("state", "key", "scores", "attempt__directory", "attempt__has_manifest")
    jobs_by_version: dict[JobVersion, FinishedJob] = {}
    for batch in split_into_batches(job_ids):
        rows = Job.objects.filter(pk__in=batch).values_list(*JOB_VERSION_FIELDS, *columns)
        for job_id, attempt_id, seconds, state, key, scores, directory, has_manifest in rows:
            if state == State.DONE:
                jobs_by_version[job_id, attempt_id, seconds] = FinishedJob(
                    key=key,
                    scores={sys.intern(name): score for name, score in scores.items()},
                    attempt_id=attempt_id,
                    directory=directory,
                    has_manifest=has_manifest,
                )
    return jobs_by_version
