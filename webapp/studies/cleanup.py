"""Removing outputs and uploaded models that no study, snapshot or named model refers to."""

import glob
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cachetools.func import ttl_cache
from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from webapp.bundles.models import BundleImport
from webapp.core import disk, home, trash
from webapp.corpora.models import Corpus, Draft
from webapp.identity.verification import verify_home_id
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Attempt, Job, JobInput, State
from webapp.jobs.queue import split_into_batches
from webapp.outside import uploads
from webapp.studies.models import Study

# The minimum age of an orphaned directory. A newer one may belong to an uncommitted row.
STRAY_SECONDS = 24 * 3600
ORPHAN_SEARCH_SECONDS = 600  # how long the Storage page reuses a search for orphaned directories
ORPHAN_PATTERNS = (
    "corpora/*",
    "uploads/*",
    "scratch/*",
    "jobs/*/*",
    f"{settings.INPUT_STORE.name}/*",
)


@dataclass
class CleanupSummary:
    """How many jobs and bytes a clean-up removed, or would remove.

    Attributes:
        uses_trash: Whether the files go to the trash. If not, they are deleted.
    """

    jobs: int
    bytes: int
    uses_trash: bool

    def describe_destination(self) -> str:
        if self.uses_trash:
            return f"The files stay in the trash for {settings.TRASH_DAYS:g} days."
        return "The files are deleted at once, because the disk is full or the trash is disabled."


def _find_orphaned_paths() -> list[Path]:
    """Return the paths that no database row refers to: those of killed processes or a restore."""
    referenced_paths = set(Corpus.objects.values_list("directory", flat=True))
    referenced_paths |= set(Attempt.objects.values_list("directory", flat=True))
    referenced_paths |= {f"uploads/{pk}" for pk in Draft.objects.values_list("pk", flat=True)}
    for entry_names in BundleImport.objects.exclude(study=None).values_list(
        "input_entries", flat=True
    ):
        referenced_paths |= {f"{settings.INPUT_STORE.name}/{name}" for name in entry_names}

    orphaned_paths = []
    for pattern in ORPHAN_PATTERNS:
        for relative_path in glob.iglob(pattern, root_dir=settings.HOME):  # noqa: PTH207
            if relative_path in referenced_paths:
                continue
            path = home.resolve_path(relative_path)
            with suppress(FileNotFoundError):  # temporary files are deleted concurrently
                if time.time() - path.stat().st_mtime > STRAY_SECONDS:
                    orphaned_paths.append(path)
    return orphaned_paths


@ttl_cache(maxsize=1, ttl=ORPHAN_SEARCH_SECONDS)
def _get_cached_orphaned_paths(home_directory: Path) -> list[Path]:
    """Repeat the search only now and then. `home_directory` is the cache key."""
    return _find_orphaned_paths()


def _list_imported_uploads() -> list[Path]:
    """Return the upload directories of the drafts that have become corpora."""
    return [draft.uploads for draft in Draft.objects.exclude(corpus=None).only("pk")]


def delete_expired_files() -> None:
    """Delete the trash and the imported uploads after `settings.TRASH_DAYS`, or on a full disk."""
    verify_home_id()
    trash.purge_trash()
    is_disk_full = disk.is_disk_full()
    for directory in _list_imported_uploads():
        if is_disk_full or trash.has_expired(directory):
            trash.delete_path(directory)


def _find_unreachable_job_ids() -> set[int]:
    """Return the jobs that are neither roots nor transitive inputs of a root.

    The roots are the jobs of studies, snapshots, models and pending imports, and the running jobs.
    """
    membership = Study.jobs.through.objects.filter(job=OuterRef("pk"))
    jobs_without_study = Job.objects.exclude(Exists(membership))
    other_roots = jobs_without_study.filter(
        Q(attempts__snapshots__isnull=False)
        | Q(replicates__isnull=False)
        | Q(draft__isnull=False, draft__corpus=None)
        | Q(state=State.RUNNING)
    )
    unreachable_ids = set(
        jobs_without_study.exclude(pk__in=other_roots.values("pk")).values_list("pk", flat=True)
    )

    # Only edges that lead to a job which is not a root can change the result.
    source_ids_by_job: defaultdict[int, set[int]] = defaultdict(set)
    for batch in split_into_batches(unreachable_ids):
        edges = JobInput.objects.filter(source__in=batch).values_list("job", "source")
        for job_id, source_id in edges:
            source_ids_by_job[job_id].add(source_id)

    stack = [job_id for job_id in source_ids_by_job if job_id not in unreachable_ids]
    while stack:
        reached_ids = source_ids_by_job[stack.pop()] & unreachable_ids
        unreachable_ids -= reached_ids
        stack.extend(reached_ids)
    return unreachable_ids


def _lock_unfinished_jobs_without_study() -> None:
    """Keep workers, which do not take the job graph lock, from claiming a job being deleted."""
    study_job_ids = Job.objects.filter(studies__isnull=False).values("pk")
    jobs = Job.objects.exclude(state=State.DONE).exclude(pk__in=study_job_ids)
    list(jobs.select_for_update().values_list("pk"))


def _find_removable_items(reuse_search: bool = False) -> tuple[set[int], list[Path]]:
    """Return the ids of the unreachable jobs, and every path that a clean-up removes."""
    verify_home_id()
    job_ids = _find_unreachable_job_ids()
    if reuse_search:
        orphaned_paths = _get_cached_orphaned_paths(settings.HOME)
    else:
        orphaned_paths = _find_orphaned_paths()
    paths = orphaned_paths + _list_imported_uploads()
    for batch in split_into_batches(job_ids):
        paths += [attempt.path for attempt in Attempt.objects.filter(job__in=batch)]
    return job_ids, paths


def _measure_paths(paths: list[Path]) -> int:
    return sum(home.get_directory_size(path) for path in paths)


@disk.retry_with_reserve
def clean_up(dry_run: bool, reuse_search: bool = False) -> CleanupSummary:
    """Remove unreachable jobs, their outputs and orphaned paths. With `dry_run`, only count.

    With `reuse_search`, a dry run may miss paths orphaned in the last `ORPHAN_SEARCH_SECONDS`.
    """
    if not dry_run:
        verify_home_id()
        trash.purge_trash()
    uses_trash = trash.is_trash_usable()
    if dry_run:
        job_ids, paths = _find_removable_items(reuse_search)
        paths += uploads.list_unused_uploads()
        return CleanupSummary(jobs=len(job_ids), bytes=_measure_paths(paths), uses_trash=uses_trash)

    is_disk_full = disk.is_disk_full()
    with lock_job_graph():
        _lock_unfinished_jobs_without_study()
        job_ids, paths = _find_removable_items()
        # Inside the lock, because adding an equal model would reuse the directory.
        byte_count = uploads.remove_unused_uploads()
        if is_disk_full:
            # Deleting the rows needs space. If it fails, a launch recomputes the missing outputs.
            byte_count += _measure_paths(paths)
            for path in paths:
                trash.delete_path(path)
        for batch in split_into_batches(job_ids):
            Job.objects.filter(pk__in=batch).delete()
    if not is_disk_full:
        byte_count += _measure_paths(paths)
        trash.move_to_trash(paths)
    return CleanupSummary(jobs=len(job_ids), bytes=byte_count, uses_trash=uses_trash)
