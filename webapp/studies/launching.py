"""Planning and launching a study: the one implementation behind pages, API and commands."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from django.db.models import QuerySet

from ml_core import registry
from ml_core.analysis.power import DetectableEffect
from ml_core.core.fields import Precision
from ml_core.core.hardware import get_native_precision
from ml_core.errors import UserError
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.limits import validate_limits
from ml_core.pipeline.model_references import ModelResolver
from ml_core.pipeline.plan import Plan, PlanContext
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stored_layouts import serialize_layout
from ml_core.pipeline.sweeps.definition import (
    CORPUS_PREFIX,
    Sweep,
    count_variants,
    format_sweep_field,
    resolve_sweep,
    select_corpus_entries,
)
from ml_core.pipeline.sweeps.planning import plan_sweep
from webapp.accounts.access import require_owner
from webapp.accounts.models import User
from webapp.core.names import clean_name, find_unused_name, validate_new_name
from webapp.corpora.models import Corpus, find_corpus_by_name, get_allowed_directories
from webapp.jobs import queue
from webapp.jobs.estimates import Estimate, estimate_duration
from webapp.jobs.locking import lock_job_graph
from webapp.jobs.models import Priority, Worker
from webapp.outside.lookup import ModelLookup
from webapp.studies import control, verdict_history
from webapp.studies.diagram import build_stage_graph
from webapp.studies.models import Binding, Config, Study, load_layout
from webapp.studies.output_references import find_input_corpora


def get_worker_precision() -> Precision:
    """Return bf16 only if every live GPU worker has it. With no worker, return this host's."""
    gpu_workers = Worker.objects.filter_alive().filter(queue="gpu", allocation=None)
    precisions = set(gpu_workers.values_list("precision", flat=True))
    if not precisions:
        return get_native_precision()
    return "bf16" if precisions == {"bf16"} else "fp32"


@dataclass
class StageCount:
    stage: str
    job_count: int
    done_count: int


@dataclass
class PlanSummary:
    """The cost and the power of a plan. `estimate` covers only the jobs that are not done."""

    sweep: Sweep
    variant_count: int
    job_count: int
    done_count: int
    estimate: Estimate
    look_number: int
    detectable_effects: list[DetectableEffect]
    stage_counts: list[StageCount]
    layout: Layout


def _find_swept_corpus(name: str, role: str) -> Corpus:
    corpus = find_corpus_by_name(name, Corpus.objects.all())
    if corpus is None:
        raise UserError(f"No corpus is named {name}.", format_sweep_field(CORPUS_PREFIX + role))
    return corpus


@dataclass
class StudyRequest:
    """A study before it is launched.

    Attributes:
        type: The study type's name.
        corpora: By role name.
        revisions: Hub commits by model name. Planning adds those that are missing.
        precision: The precision that the setting `auto` stands for.
        allow_any_directory: Permits local models outside the allowed directories. It is for the
            command line, whose user can read those files anyway.
        inherited_study: The study whose `model:` and `study:` references keep their meaning.
        sweep: Its values replace those of `settings` and `corpora`. It names corpora as registered.
        swept_corpora: The corpora that `sweep` names, by role.
    """

    type: str
    settings: Settings
    corpora: Mapping[str, Corpus]
    revisions: dict[str, str] = field(default_factory=dict)
    precision: Precision = field(default_factory=get_worker_precision)
    allow_any_directory: bool = False
    inherited_study: Study | None = None
    sweep: Sweep = field(default_factory=dict)
    swept_corpora: dict[str, list[Corpus]] = field(init=False)

    def __post_init__(self) -> None:
        self.sweep = resolve_sweep(self.settings, self.sweep)
        self.swept_corpora = {
            role: [_find_swept_corpus(name, role) for name in names]
            for role, names in select_corpus_entries(self.sweep).items()
        }
        first_corpora = {role: corpora[0] for role, corpora in self.swept_corpora.items()}
        self.corpora = {**self.corpora, **first_corpora}

    def list_corpora(self) -> list[tuple[str, Corpus]]:
        """Return (role, corpus) for the corpora of every variant."""
        swept_corpora = [
            (role, corpus) for role, corpora in self.swept_corpora.items() for corpus in corpora[1:]
        ]
        return [*self.corpora.items(), *swept_corpora]

    def inherit_from(self, study: Study) -> None:
        """Use the revisions and precision of `study`, so that its finished jobs are reused."""
        self.inherited_study = study
        self.revisions = study.revisions | self.revisions
        self.precision = "bf16" if study.precision == "bf16" else "fp32"

    @cached_property
    def model_lookup(self) -> ModelLookup:
        allowed_directories = None if self.allow_any_directory else get_allowed_directories()
        return ModelLookup(ModelResolver(self.revisions, allowed_directories), self.inherited_study)

    @cached_property
    def plan(self) -> Plan:
        context = PlanContext(
            corpora={role: corpus.stored for role, corpus in self.corpora.items()},
            resolver=self.model_lookup.resolver,
            get_auto_precision=lambda: self.precision,
            find_study_outputs=self.model_lookup.find_study_outputs,
            find_named_model=self.model_lookup.find_named_model,
        )
        return plan_sweep(
            registry.get_study_type(self.type),
            self.settings,
            context,
            sweep=self.sweep,
            corpora_by_name={
                name: corpus.stored
                for role, names in select_corpus_entries(self.sweep).items()
                for name, corpus in zip(names, self.swept_corpora[role], strict=True)
            },
        )

    def summarize_plan(self, study: Study | None = None) -> PlanSummary:
        """Summarize a launch as a new study, or in place of `study`."""
        layout = self.plan.layout
        layout.look_number = verdict_history.count_looks(layout, study)
        done_keys = queue.find_done_keys(self.plan.jobs)
        remaining_work = [
            (job.stage.name, job.work)
            for key, job in self.plan.jobs.items()
            if key not in done_keys
        ]
        job_counts = Counter(job.stage.name for job in self.plan.jobs.values())
        done_counts = Counter(self.plan.jobs[key].stage.name for key in done_keys)
        return PlanSummary(
            sweep=self.sweep,
            variant_count=count_variants(self.sweep),
            job_count=len(self.plan.jobs),
            done_count=len(done_keys),
            estimate=estimate_duration(remaining_work),
            look_number=layout.look_number,
            detectable_effects=verdict_history.estimate_effects(layout, self.type),
            stage_counts=[
                StageCount(stage, count, done_counts[stage]) for stage, count in job_counts.items()
            ],
            layout=layout,
        )


def filter_reserved_configs(type_name: str, user: User) -> QuerySet[Config]:
    """Return the first version of each config to which `user` cannot add one of `type_name`."""
    return Config.objects.filter(version=1).exclude(owner=user, type=type_name)


def _validate_config_name(name: str, type_name: str, user: User) -> None:
    reserved_config = filter_reserved_configs(type_name, user).filter(name=name).first()
    if reserved_config is None:
        return
    if reserved_config.owner != user:
        reason = f"belongs to {reserved_config.owner}"
    else:
        reason = f"is of type {reserved_config.type}, not {type_name}"
    raise UserError(f"The config {name} {reason}. Choose another name.", "name")


@lock_job_graph()  # two requests would otherwise add the same version
def save_config(
    name: str, type_name: str, settings: Settings, user: User, sweep: Sweep | None = None
) -> Config:
    """Return the latest version of the config `name` if it is unchanged, else add a version.

    Only the owner of a config's first version can add one, and only of the same type.
    """
    name = clean_name(name)
    validate_limits(settings)
    sweep = resolve_sweep(settings, sweep or {})
    latest = Config.objects.filter(name=name).order_by("version").last()
    if latest and latest.type == type_name and latest.has_contents(settings, sweep):
        return latest
    _validate_config_name(name, type_name, user)
    return Config.objects.create(
        name=name,
        version=latest.version + 1 if latest else 1,
        type=type_name,
        stored_settings=json.dumps(settings.model_dump(mode="json")),
        stored_sweep=json.dumps(sweep),
        owner=user,
    )


def launch_study(
    name: str,
    study_request: StudyRequest,
    user: User,
    study: Study | None = None,
    config: Config | None = None,
    priority: int = Priority.NORMAL,
    retried_stage: str | None = None,
) -> Study:
    """Store a study and enqueue its jobs.

    Args:
        study: An existing study whose settings and jobs are replaced. If None, one is created.
        config: Becomes the study's config if it has the requested settings and sweep. Otherwise
            they are saved for the study's owner as a config called `name`, or `name-2` if that
            name is reserved.
        retried_stage: If set, the stopped, failed and damaged jobs of other stages stay so.
    """
    if study is None:
        study = Study(owner=user)
    else:
        require_owner(user, study)
    # Planning may query the Hub, so it must not run inside the transaction.
    plan = study_request.plan
    settings = study_request.settings
    stage_graph = build_stage_graph(plan)
    current_keys = queue.find_current_keys(plan.jobs)
    equivalent_json = _find_equivalent_layout_json(study, plan.layout)

    with lock_job_graph():
        _refresh_after_planning(study, study_request)
        study.name = validate_new_name(name, Study.objects.exclude(pk=study.pk))
        if config is None or not config.has_contents(settings, study_request.sweep):
            reserved_configs = filter_reserved_configs(study_request.type, study.owner)
            config = save_config(
                find_unused_name(study.name, reserved_configs),
                type_name=study_request.type,
                settings=settings,
                user=study.owner,
                sweep=study_request.sweep,
            )
        study.config = config
        study.type = study_request.type
        study.revisions = study_request.revisions
        study.precision = study_request.precision
        verdict_history.apply_history(plan.layout, study, user)
        study.stored_layout = _select_layout_json(plan.layout, equivalent_json)
        study.layout = plan.layout  # replaces the cached property's value
        study.graph = stage_graph
        study.priority = priority
        study.halted = ""
        study.save()
        verdict_history.record_looks(study)

        _replace_bindings(study, study_request)
        study_request.model_lookup.record_uses(study)
        job_ids = queue.enqueue_jobs(
            plan.jobs, study.owner, priority, study_id=study.pk, current_keys=current_keys
        )
        control.replace_jobs(study, job_ids)
        retried_jobs = study.jobs.filter(stage=retried_stage) if retried_stage else study.jobs.all()
        queue.retry_jobs(retried_jobs)
    return study


def _get_history_fields(layout: Layout) -> dict[str, object]:
    """Return the fields that `verdict_history.apply_history` sets, under the write lock."""
    return {"look_number": layout.look_number, "declaration_changes": layout.declaration_changes}


def _find_equivalent_layout_json(study: Study, layout: Layout) -> str | None:
    """Return `study.stored_layout` if it parses to `layout`, except for the history fields."""
    if study.pk is None:
        return None
    previous_layout = load_layout(study.stored_layout)
    is_equal = previous_layout == layout.model_copy(update=_get_history_fields(previous_layout))
    return study.stored_layout if is_equal else None


def _select_layout_json(layout: Layout, equivalent_json: str | None) -> str:
    """Keep `equivalent_json` if it has the history of `layout`: snapshot digests hash the text."""
    history_fields = _get_history_fields(layout)
    if equivalent_json and _get_history_fields(load_layout(equivalent_json)) == history_fields:
        return equivalent_json
    return serialize_layout(layout)


def _refresh_after_planning(study: Study, study_request: StudyRequest) -> None:
    """Reload `study`, or raise a UserError if another request has deleted it or a corpus."""
    if study.pk is not None:
        try:
            study.refresh_from_db()
        except Study.DoesNotExist as error:
            raise UserError(f"{study.name} has been deleted, so it cannot be edited.") from error
    for role, corpus in study_request.list_corpora():
        if not Corpus.objects.filter(pk=corpus.pk).exists():
            raise UserError(f"{corpus.name} has been deleted.", f"corpora.{role}")


def _replace_bindings(study: Study, study_request: StudyRequest) -> None:
    """Bind every corpus that the plan reads to `study`, which protects it from deletion."""
    role_corpus_ids = [corpus.pk for corpus in study_request.corpora.values()]
    swept_corpus_ids = [corpus.pk for _, corpus in study_request.list_corpora()]
    # The inputs of another study's encoder, and the corpora of a swept role after its first.
    input_corpora = find_input_corpora(study_request.plan.jobs.values())
    indirect_corpora = (input_corpora | Corpus.objects.filter(pk__in=swept_corpus_ids)).exclude(
        pk__in=role_corpus_ids
    )

    bindings = [
        Binding(study=study, role=role, corpus=corpus)
        for role, corpus in study_request.corpora.items()
    ]
    bindings += [Binding(study=study, role="", corpus=corpus) for corpus in indirect_corpora]
    study.bindings.all().delete()
    Binding.objects.bulk_create(bindings)
