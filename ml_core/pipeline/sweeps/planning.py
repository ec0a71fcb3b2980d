"""Planning a sweep: each variant as a study of its own, and then their jobs as one plan."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from ml_core.corpora.store import Corpus
from ml_core.errors import UserError
from ml_core.pipeline.cited_rows import add_cited_rows
from ml_core.pipeline.limits import validate_projected_job_count
from ml_core.pipeline.peers import order_peer_inputs_first
from ml_core.pipeline.plan import Plan, PlanContext, StudyType
from ml_core.pipeline.primary_comparisons import StudySettings, declare_primary_comparisons
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import JobSpec
from ml_core.pipeline.sweeps.definition import (
    Sweep,
    apply_variant,
    format_sweep_field,
    list_variants,
    name_variant_in_errors,
    resolve_sweep,
    select_corpus_entries,
)
from ml_core.pipeline.sweeps.layouts import merge_layouts
from ml_core.pipeline.variants import VariantValues, format_row_label, format_value


class _JobCounter:
    """Counts a sweep's distinct jobs, so that an oversized sweep fails before it is fully planned.

    Variants that differ from the first one in the same settings form a group. A variant that is
    not planned yet is projected to add as few jobs as any planned variant of its group.
    """

    def __init__(self, variants: Sequence[VariantValues]) -> None:
        self._job_keys: set[str] = set()
        self._added_counts: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._remaining_groups = [
            tuple(name for name in values if values[name] != variants[0][name])
            for values in variants
        ]

    def add_plan(self, plan: Plan) -> None:
        """Add the plan of the next variant."""
        group = self._remaining_groups.pop(0)
        self._added_counts[group].append(len(plan.jobs.keys() - self._job_keys))
        self._job_keys.update(plan.jobs)

    def project_job_count(self) -> int:
        """Return the projected count, which is exact after the last variant."""
        counts = (min(self._added_counts[group], default=0) for group in self._remaining_groups)
        return len(self._job_keys) + sum(counts)


def plan_sweep(
    study_type: StudyType,
    settings: Settings,
    context: PlanContext,
    *,
    sweep: Sweep,
    corpora_by_name: Mapping[str, Corpus],
) -> Plan:
    """Return the plan of a study at every variant of `sweep`, which may be empty.

    Args:
        corpora_by_name: The corpora that `sweep` names.
    """
    if not sweep:
        return study_type.plan(settings, context)
    sweep = resolve_sweep(settings, sweep)
    variants = list_variants(sweep)
    shared_settings = _remove_report_settings(settings)
    plans = []
    job_counter = _JobCounter(variants)
    for values in variants:
        corpus_names = select_corpus_entries(values)
        corpora = {role: corpora_by_name[name] for role, name in corpus_names.items()}
        variant_context = replace(context, corpora={**context.corpora, **corpora})
        with name_variant_in_errors(values):
            variant_settings = apply_variant(shared_settings, values)
            plans.append(study_type.plan(variant_settings, variant_context, len(variants)))
        job_counter.add_plan(plans[-1])
        validate_projected_job_count(job_counter.project_job_count())
    _validate_distinct_values(sweep, variants, plans)

    layout = merge_layouts(variants, [plan.layout for plan in plans])
    declare_primary_comparisons(layout, settings)
    add_cited_rows(layout, settings)
    return Plan(jobs=order_peer_inputs_first(_merge_jobs(variants, plans)), layout=layout)


def _remove_report_settings(settings: Settings) -> Settings:
    """Reset the settings that name rows and columns, which only the merged tables all have."""
    if not isinstance(settings, StudySettings):
        return settings
    return settings.model_copy(update=StudySettings().model_dump())


def _validate_distinct_values(
    sweep: Sweep, variants: Sequence[VariantValues], plans: Sequence[Plan]
) -> None:
    """Raise a UserError if two values of a setting plan the same jobs in all their variants."""
    for name in sweep:
        keys_by_label = defaultdict(list)
        for values, plan in zip(variants, plans, strict=True):
            keys_by_label[format_value(values[name])].append(plan.jobs.keys())
        for first, second in combinations(keys_by_label, 2):
            if keys_by_label[first] == keys_by_label[second]:
                raise UserError(
                    f"The values {first} and {second} of {name} give the same jobs, so they "
                    "would give the same results.",
                    format_sweep_field(name),
                )


def _merge_jobs(variants: Sequence[VariantValues], plans: Sequence[Plan]) -> dict[str, JobSpec]:
    """Return each job once, labeled with the values that all variants with that job have."""
    jobs: dict[str, JobSpec] = {}
    common_values: dict[str, VariantValues] = {}
    for values, plan in zip(variants, plans, strict=True):
        for key, job in plan.jobs.items():
            jobs.setdefault(key, job)
            common_values[key] = {
                name: value
                for name, value in common_values.get(key, values).items()
                if value == values[name]
            }
    return {
        key: replace(job, label=format_row_label(job.label, common_values[key], variants[0]))
        for key, job in jobs.items()
    }
