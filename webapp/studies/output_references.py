"""Resolving a reference to an earlier study's outputs into job specifications for a new plan."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from django.conf import settings
from django.db.models import QuerySet

from ml_core import registry
from ml_core.corpora import store
from ml_core.errors import UserError
from ml_core.outside.references import PRETRAINED_MODEL_PREFIX
from ml_core.pipeline.stage import JobSpec
from webapp.corpora.models import Corpus, find_corpus
from webapp.jobs.models import Job
from webapp.jobs.queue import split_into_batches
from webapp.studies.models import Study

Name = TypeVar("Name")


def get_study(study_name: str, field: str) -> Study:
    study = Study.objects.filter(name=study_name).first()
    if study is None:
        raise UserError(f"There is no study named {study_name}.", field)
    return study


def load_study_outputs(study: Study, prefix: str, field: str) -> dict[str, JobSpec]:
    """Return the jobs that `study` published under `prefix`, by the rest of their names.

    Raises:
        UserError: For `field`, if the prefix does not exist.
    """
    output_keys = study.get_output_keys(prefix)
    if not output_keys:
        model_names = study.get_output_keys(PRETRAINED_MODEL_PREFIX)
        arms = sorted({model_name.partition("/")[0] for model_name in model_names})
        raise UserError(
            f"{study.name} has no such pretrained arm. It has: {', '.join(arms) or 'none'}.", field
        )
    ids_by_key = dict(Job.objects.filter(key__in=output_keys.values()).values_list("key", "pk"))
    return load_job_specs({name: ids_by_key[key] for name, key in output_keys.items()})


def load_job_specs(job_ids: Mapping[Name, int]) -> dict[Name, JobSpec]:
    """Rebuild the `JobSpec` of each of the stored jobs `job_ids`, with its transitive inputs."""
    loader = _JobSpecLoader(job_ids.values())
    return {name: loader.load(job_id) for name, job_id in job_ids.items()}


def find_input_corpora(jobs: Iterable[JobSpec]) -> QuerySet[Corpus]:
    """Return the registered corpora that are direct inputs of `jobs`."""
    input_directories = {
        source.directory
        for job in jobs
        for source in job.inputs.values()
        if isinstance(source, store.Corpus)
    }
    relative_paths = [str(directory.relative_to(settings.HOME)) for directory in input_directories]
    return Corpus.objects.filter(directory__in=relative_paths)


class _JobSpecLoader:
    """Reads the jobs `root_ids` and their transitive inputs, a level of the graph at a time."""

    def __init__(self, root_ids: Iterable[int]) -> None:
        self._jobs_by_id: dict[int, Job] = {}
        self._specs_by_id: dict[int, JobSpec] = {}
        pending_ids = set(root_ids)
        while pending_ids:
            source_ids: set[int] = set()
            for batch in split_into_batches(pending_ids):
                for job in Job.objects.filter(pk__in=batch).prefetch_related("inputs"):
                    self._jobs_by_id[job.pk] = job
                    source_ids.update(job_input.source_id for job_input in job.inputs.all())
            pending_ids = source_ids - self._jobs_by_id.keys()

    def load(self, job_id: int) -> JobSpec:
        if job_id not in self._specs_by_id:
            self._specs_by_id[job_id] = self._build_spec(self._jobs_by_id[job_id])
        return self._specs_by_id[job_id]

    def _build_spec(self, job: Job) -> JobSpec:
        stage = registry.get_stage(job.stage)
        inputs: dict[str, JobSpec | store.Corpus] = {}
        for job_input in job.inputs.all():
            inputs[job_input.name] = self.load(job_input.source_id)
        for input_name, corpus_reference in job.corpora.items():
            inputs[input_name] = find_corpus(corpus_reference)
        return JobSpec(
            stage=stage,
            label=job.label,
            settings=stage.settings.parse_values(job.settings),
            inputs=inputs,
            work=job.work,
            gpus=job.gpus,
            stored_key=job.key,  # stays valid even if the stage's version has changed since
        )
