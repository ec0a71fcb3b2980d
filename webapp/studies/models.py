"""Configs and studies."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachetools import LRUCache, cached
from django.db import models
from django.db.models import Count, Exists, OuterRef, Q
from django.urls import reverse

from ml_core import registry
from ml_core.analysis.study_notes import MAX_NOTE_LENGTH
from ml_core.errors import UserError
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.plan import StudyType
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stored_layouts import parse_layout
from ml_core.pipeline.sweeps.definition import Sweep, select_corpus_entries
from ml_core.pipeline.variants import VariantValues
from webapp.core.checksums import PAGE_CHECKSUM_BYTES
from webapp.corpora.models import Corpus, find_corpus_by_name
from webapp.jobs.integrity import require_intact_output
from webapp.jobs.models import UNFINISHED_STATES, Job, JobQuerySet, Priority, State

# A group of jobs is in the first of these states that any of its jobs is in, or else done.
STATE_PRECEDENCE = (State.RUNNING, State.FAILED, State.CANCELLED, State.PAUSED, State.QUEUED)
MAX_CACHED_LAYOUT_RUNS = 2_000_000  # a run counts once for each of its cells


class Config(models.Model):
    """One immutable version of named settings. Saving under an existing name adds a version."""

    name = models.CharField(max_length=100)
    version = models.IntegerField()
    type = models.CharField(max_length=40)
    stored_settings = models.TextField()  # JSON as text, because jsonb would reorder the tasks
    stored_sweep = models.TextField(default="{}")  # a `Sweep` as JSON
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "version"], name="one_version")]

    def __str__(self) -> str:
        return f"{self.name} v{self.version}"

    def get_absolute_url(self) -> str:
        return reverse("config", args=[self.pk])

    @cached_property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.stored_settings)

    @cached_property
    def sweep(self) -> Sweep:
        """The values that replace those of `settings`, and the swept corpora by name."""
        return json.loads(self.stored_sweep)

    def has_contents(self, settings: Settings, sweep: Sweep) -> bool:
        has_same_sweep = list(self.sweep.items()) == list(sweep.items())
        return has_same_sweep and self.settings == settings.model_dump(mode="json")

    def describe_contents(self) -> dict[str, Any]:
        """Return the settings, and any sweep under the key "sweep", for display."""
        return ({"sweep": self.sweep} if self.sweep else {}) | self.settings


@dataclass
class Progress:
    """The progress of a group of jobs.

    Attributes:
        counts: The number of jobs by state.
        halted: The state of a paused or cancelled study. It holds until all jobs are done, whatever
            another study does with the jobs that it shares.
    """

    counts: dict[str, int]
    halted: str = ""

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def done(self) -> int:
        return self.counts.get(State.DONE, 0)

    @property
    def state(self) -> str:
        for state in STATE_PRECEDENCE:
            if self.counts.get(state):
                return self.halted or state.value
        return State.DONE.value

    @property
    def is_active(self) -> bool:
        return self._has_jobs_in(State.RUNNING, State.QUEUED)

    @property
    def has_stopped_jobs(self) -> bool:
        return self._has_jobs_in(State.FAILED, State.CANCELLED, State.PAUSED)

    def _has_jobs_in(self, *states: State) -> bool:
        return any(self.counts.get(state) for state in states)


class Tag(models.Model):
    name = models.CharField(max_length=100, unique=True)

    def __str__(self) -> str:
        return self.name


def _count_cell_runs(layout: Layout) -> int:
    cells = [cell for table in layout.tables for cell in table.cells]
    return 1 + sum(len(cell.runs) + len(cell.selection_runs) for cell in cells)


@cached(LRUCache(MAX_CACHED_LAYOUT_RUNS, _count_cell_runs), condition=threading.Condition())
def load_layout(stored_layout: str) -> Layout:
    """Return the parsed `stored_layout`, which its readers share and must not modify."""
    return parse_layout(stored_layout)


class StudyQuerySet(models.QuerySet["Study"]):
    def annotate_job_counts(self) -> "StudyQuerySet":
        """Add `jobs_{state}` for each job state, so that `Study.progress` needs no query.

        `stored_layout` is deferred, because lists of studies do not read it.
        """
        job_counts = {
            f"jobs_{state}": Count("jobs", filter=Q(jobs__state=state)) for state in State.values
        }
        return self.annotate(**job_counts).defer("stored_layout")


class Study(models.Model):
    """A config that was launched on corpora."""

    name = models.CharField(max_length=100, unique=True)
    type = models.CharField(max_length=40)
    config = models.ForeignKey(Config, models.PROTECT, related_name="studies")
    hypothesis = models.TextField(blank=True, max_length=MAX_NOTE_LENGTH)  # Markdown
    conclusions = models.TextField(blank=True, max_length=MAX_NOTE_LENGTH)  # Markdown
    revisions = models.JSONField(default=dict)  # Hub commits by model name
    precision = models.CharField(max_length=4)  # the precision that `auto` stood for at launch
    stored_layout = models.TextField()  # see `ml_core.pipeline.stored_layouts`
    graph = models.JSONField(default=list)  # a `diagram.StageGraph`
    corpora = models.ManyToManyField("corpora.Corpus", through="Binding", related_name="studies")
    jobs = models.ManyToManyField(Job, related_name="studies")
    priority = models.IntegerField(choices=Priority, default=Priority.NORMAL)
    halted = models.CharField(max_length=10, blank=True)  # "paused", "cancelled" or empty
    archived = models.BooleanField(default=False)
    tags = models.ManyToManyField(Tag)
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    objects = StudyQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.pk])

    @cached_property
    def layout(self) -> Layout:
        return load_layout(self.stored_layout)

    @cached_property
    def progress(self) -> Progress:
        if hasattr(self, "jobs_done"):  # set by `annotate_job_counts`
            job_counts = {state: getattr(self, f"jobs_{state}") for state in State.values}
        else:
            job_counts = count_jobs_by_state([self.pk])[self.pk]
        return Progress(job_counts, self.halted)

    def select_job_ids(self) -> models.QuerySet[Any]:
        """Return a subquery of the study's job ids, which reads no job's row."""
        return Study.jobs.through.objects.filter(study=self.pk).values("job")

    def filter_unfinished_jobs(self, *states: str) -> JobQuerySet:
        """Return the study's jobs in `states`. The query reads no job in another state."""
        membership = self.select_job_ids().filter(job=OuterRef("pk"))
        return Job.objects.filter(Exists(membership), state__in=states)

    @property
    def is_resumable(self) -> bool:
        is_unfinished = self.progress.state != State.DONE
        return self.progress.has_stopped_jobs or (bool(self.halted) and is_unfinished)

    @property
    def is_cancellable(self) -> bool:
        if self.halted:
            return self.progress.state == State.PAUSED
        return self.progress.is_active

    def get_study_type(self) -> StudyType | None:
        """Return the study's type, or None if the plug-in that defined it is not loaded."""
        return registry.get_study_types().get(self.type)

    def get_explorer_url(self) -> str | None:
        """Return the URL of the type's explorer page, if the study has the outputs for it."""
        study_type = self.get_study_type()
        if study_type is None or study_type.explorer_page is None:
            return None
        if not self.get_output_keys(study_type.explorer_page.output_prefix):
            return None
        return reverse(study_type.explorer_page.route_name, args=[self.pk])

    def get_corpora_by_role(self, variant: VariantValues | None = None) -> dict[str, Corpus]:
        """Return the corpora. A swept role has its corpus in `variant`, or else its first."""
        bindings = self.bindings.exclude(role="").select_related("corpus").order_by("pk")
        corpora = {binding.role: binding.corpus for binding in bindings}
        for role, name in select_corpus_entries(variant or {}).items():
            swept_corpus = find_corpus_by_name(name, self.corpora.all())
            if swept_corpus:
                corpora[role] = swept_corpus
            else:  # the study was imported without it, or with it under another name
                corpora.pop(role, None)
        return corpora

    def get_swept_corpora(self) -> dict[str, Corpus]:
        """Return the study's corpora that its sweep names, by that name: it may be a former one."""
        corpora = {}
        for names in select_corpus_entries(self.config.sweep).values():
            for name in names:
                corpus = find_corpus_by_name(name, self.corpora.all())
                if corpus:
                    corpora[name] = corpus
        return corpora

    def get_corpus(self, role: str, variant: VariantValues | None = None) -> Corpus:
        """Return the corpus of `role`, or raise a UserError if a bundle left it out."""
        corpus = self.get_corpora_by_role(variant).get(role)
        if corpus is None:
            raise UserError(f"{self.name} was imported without its {role} corpus.")
        return corpus

    def get_output_keys(self, prefix: str) -> dict[str, str]:
        """Return the job keys of the outputs under `prefix`, by the rest of their names."""
        return {
            name.removeprefix(prefix): key
            for name, key in self.layout.outputs.items()
            if name.startswith(prefix)
        }

    def get_finished_job(self, name: str) -> Job:
        """Return the job of the output `name`, or raise a UserError if its files are not ready."""
        if name not in self.layout.outputs:
            message = f"{self.name} has no output named {name}."
            variant_names = [key for key in self.layout.outputs if key.startswith(f"{name} (")]
            if variant_names:
                message += f" Its sweep has: {'; '.join(variant_names)}."
            raise UserError(message)
        job = Job.objects.select_related("attempt").get(key=self.layout.outputs[name])
        if job.state != State.DONE:
            raise UserError(f"This needs the job “{job.label}”, which is {job.state}.")
        assert job.attempt
        require_intact_output(job.attempt, PAGE_CHECKSUM_BYTES)
        return job


def count_jobs_by_state(study_ids: list[int]) -> dict[int, dict[str, int]]:
    """Return the job counts by study id, then by state, in one query that reads only indexes."""
    memberships = Study.jobs.through.objects.filter(study__in=study_ids).order_by()
    job_counts = {
        state.value: Count("job", filter=Q(job__in=Job.objects.filter(state=state).values("pk")))
        for state in UNFINISHED_STATES
    }
    counts_by_study: dict[int, dict[str, int]] = defaultdict(dict)
    rows: Iterable[Any] = memberships.values("study").annotate(total=Count("job"), **job_counts)
    for row in rows:
        counts = {state: row[state] for state in job_counts}
        counts[State.DONE] = row["total"] - sum(counts.values())
        counts_by_study[row["study"]] = {state: count for state, count in counts.items() if count}
    return counts_by_study


def attach_progress(studies: Iterable[Study]) -> None:
    """Set `progress` on all of `studies` at once."""
    studies_by_id = {study.pk: study for study in studies}
    job_counts = count_jobs_by_state(list(studies_by_id))
    for study_id, study in studies_by_id.items():
        study.progress = Progress(job_counts[study_id], study.halted)


class Binding(models.Model):
    """A corpus that a study reads.

    `role` is empty for an input of another study's encoder, and for a swept role's later corpora.
    """

    study = models.ForeignKey(Study, models.CASCADE, related_name="bindings")
    role = models.CharField(max_length=60, blank=True)
    corpus = models.ForeignKey("corpora.Corpus", models.PROTECT)

    def __str__(self) -> str:
        return f"{self.role}: {self.corpus}"


class RecordedLook(models.Model):
    """A launched primary comparison: the JSON of an `ml_core.analysis.looks.Look`.

    It outlives its study, since a clone shares that study's jobs and has seen their results.
    """

    table = models.CharField(max_length=100, db_index=True)
    stored_look = models.TextField()

    def __str__(self) -> str:
        return self.table
