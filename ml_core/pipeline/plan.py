"""Study types, which turn settings and corpora into a plan: a static graph of jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml_core.core.fields import Precision, PrecisionChoice
from ml_core.core.hardware import get_native_precision
from ml_core.corpora.store import Corpus
from ml_core.errors import UserError
from ml_core.pipeline.cited_rows import add_cited_rows
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.limits import validate_job_count, validate_limits, validate_sweep_job_count
from ml_core.pipeline.model_references import ModelResolver, PinnedModel
from ml_core.pipeline.peers import order_peer_inputs_first
from ml_core.pipeline.primary_comparisons import declare_primary_comparisons
from ml_core.pipeline.report_style import ReportStyle
from ml_core.pipeline.settings import Settings, merge_settings
from ml_core.pipeline.stage import JobSpec

REPLICATES_SETTING = "seeds"
MIN_EXTRAPOLATED_REPLICATES = 11  # extrapolating costs as much as planning five replicates


@dataclass
class Plan:
    """A study's jobs by key, in topological order, and the layout of its report."""

    jobs: dict[str, JobSpec] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)

    def add(self, job: JobSpec) -> str:
        """Add `job` and its transitive inputs, and return its key."""
        if job.key in self.jobs:
            return job.key
        for source in job.inputs.values():
            if isinstance(source, JobSpec):
                self.add(source)
        self.jobs[job.key] = job
        validate_job_count(len(self.jobs), "tasks")
        return job.key

    def publish_output(self, name: str, job: JobSpec) -> None:
        """Add `job`, and let pages and exports open its output as `name`."""
        self.layout.outputs[name] = self.add(job)


@dataclass(frozen=True)
class Role:
    """A named slot of a study, which takes a corpus of one of `kinds`.

    Attributes:
        advanced: Whether the launch form collapses the role while it has no corpus.
        title: The launch form's label. By default, it is derived from `name`.
        recommended: Whether the form preselects the only suitable corpus, as for a required role.
        min_language_count: The form preselects no corpus with fewer languages.
        section: The dotted path of the collection member, such as a task, that reads the corpus.
    """

    name: str
    kinds: tuple[str, ...]
    description: str
    required: bool = True
    advanced: bool = False
    title: str = ""
    recommended: bool = False
    min_language_count: int = 0
    section: str = ""


@dataclass(frozen=True)
class ModelExport:
    """Makes the published outputs named `prefix/...` downloadable, with a model card.

    Attributes:
        loading_example: Python code that loads the download from the path `DIRECTORY`.
        library_name: The library that the model card names to the Hugging Face Hub, if any.
        pipeline_tag: The task that the model card names to the Hub, if any.
    """

    prefix: str
    loading_example: str
    library_name: str = ""
    pipeline_tag: str = ""

    def adapt_to_output(self, output_directory: Path) -> "ModelExport":
        """Return the export of one output. A subclass's may depend on the output's files."""
        return self


@dataclass(frozen=True)
class ExplorerPage:
    """The interactive page of a study that publishes an output named `output_prefix...`."""

    route_name: str
    output_prefix: str


def _reject_study_outputs(study_name: str, prefix: str, field: str) -> dict[str, JobSpec]:
    raise UserError("Encoders of earlier studies need the Vokenlab app; give a directory.", field)


def _reject_named_model(name: str, field: str) -> dict[int, PinnedModel | JobSpec]:
    raise UserError("Named models need the Vokenlab app; give a Hub name or a directory.", field)


@dataclass(frozen=True)
class PlanContext:
    """Everything that a plan depends on besides its settings, fixed at launch.

    Attributes:
        corpora: By role name.
        get_auto_precision: Returns the precision that the setting `auto` stands for.
        find_study_outputs: Takes a study's name, an output prefix and the field to name in an
            error. Returns the jobs published under the prefix, by the rest of their names.
        find_named_model: Takes a model's name and the field to name in an error. Returns its
            replicates by number: pretrained models, or pretraining jobs.
    """

    corpora: Mapping[str, Corpus]
    resolver: ModelResolver = field(default_factory=ModelResolver)
    get_auto_precision: Callable[[], Precision] = get_native_precision
    find_study_outputs: Callable[[str, str, str], dict[str, JobSpec]] = _reject_study_outputs
    find_named_model: Callable[[str, str], dict[int, PinnedModel | JobSpec]] = _reject_named_model

    def resolve_precision(self, choice: PrecisionChoice) -> Precision:
        return self.get_auto_precision() if choice == "auto" else choice


@dataclass(frozen=True)
class StudyType:
    """A settings model, and a pure function from settings and corpora to a plan.

    Attributes:
        presets: Functions that return settings, by name. The first is the default.
        roles: Returns the roles of a study with the given settings.
        terms: Explanations of the type's arms and vocabulary, shown on its reports.
        matching_exemptions: Names of the settings in which two matched studies may differ.
        question: What a study of this type asks, in plain words, for the launch form.
        preset_descriptions: A sentence about each preset, for the launch form.
    """

    name: str
    title: str
    settings: type[Settings]
    presets: Mapping[str, Callable[[], Settings]]
    roles: Callable[[Any], list[Role]]
    build: Callable[[Any, PlanContext], Plan]
    terms: Mapping[str, str] = field(default_factory=dict)
    report_style: ReportStyle = field(default_factory=ReportStyle, kw_only=True)
    explorer_page: ExplorerPage | None = None
    model_exports: tuple[ModelExport, ...] = ()
    matching_exemptions: tuple[str, ...] = ("arms", "seeds", "micro_batch", "gpus")
    question: str = ""
    preset_descriptions: Mapping[str, str] = field(default_factory=dict)

    def configure(self, preset: str = "", overrides: dict[str, Any] | None = None) -> Settings:
        """Return the settings of `preset`, or else the defaults, updated with `overrides`."""
        if preset and preset not in self.presets:
            raise UserError(f"No such preset. Use: {', '.join(self.presets)}.", "preset")
        base_values = self.presets[preset]().model_dump() if preset else {}
        return self.settings.parse_values(merge_settings(base_values, overrides or {}))

    def plan(self, settings: Settings, context: PlanContext, variant_count: int = 1) -> Plan:
        """Return the study's plan, or raise a UserError that names the invalid field.

        Args:
            variant_count: The number of variants in the sweep that `settings` are a variant of.
        """
        validate_limits(settings)
        self._validate_corpora(self.roles(settings), context.corpora)
        self._validate_replicate_count(settings, context, variant_count)
        plan = self.build(settings, context)
        plan.jobs = order_peer_inputs_first(plan.jobs)
        validate_sweep_job_count(len(plan.jobs), variant_count)
        declare_primary_comparisons(plan.layout, settings)
        add_cited_rows(plan.layout, settings)
        return plan

    def _validate_replicate_count(
        self, settings: Settings, context: PlanContext, variant_count: int
    ) -> None:
        """Count the jobs of many replicates without building them.

        Every replicate after the second adds as many jobs as the third does.
        """
        seeds = getattr(settings, REPLICATES_SETTING, None)
        if not isinstance(seeds, list) or len(seeds) < MIN_EXTRAPOLATED_REPLICATES:
            return
        two_replicates = settings.model_copy(update={REPLICATES_SETTING: seeds[:2]})
        three_replicates = settings.model_copy(update={REPLICATES_SETTING: seeds[:3]})
        base_count = len(self.build(two_replicates, context).jobs)
        count_per_replicate = len(self.build(three_replicates, context).jobs) - base_count
        job_count = base_count + (len(seeds) - 2) * count_per_replicate
        validate_job_count(job_count, REPLICATES_SETTING)
        validate_sweep_job_count(job_count, variant_count)

    @staticmethod
    def _validate_corpora(roles: list[Role], corpora: Mapping[str, Corpus]) -> None:
        roles_by_name = {role.name: role for role in roles}
        for name, corpus in corpora.items():
            field = f"corpora.{name}"
            if name not in roles_by_name:
                raise UserError(f"No such role. Use: {', '.join(roles_by_name)}.", field)
            if corpus.kind not in roles_by_name[name].kinds:
                expected_kinds = " or ".join(roles_by_name[name].kinds)
                raise UserError(
                    f"This needs a {expected_kinds} corpus, not a {corpus.kind} one.", field
                )
        for role in roles:
            if role.required and role.name not in corpora:
                raise UserError("Choose a corpus.", f"corpora.{role.name}")
