"""Adding evaluation on held-out text, and evaluation during pretraining, to a study's plan.

A checkpoint is scored by the same jobs as a final model, so pretraining evaluates nothing itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain

from ml_core.encoders.sources import EncoderSource
from ml_core.errors import UserError
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.limits import validate_job_count
from ml_core.pipeline.plan import Plan
from ml_core.pipeline.step_tables import add_step_tables
from ml_core.representations.planning import PARALLEL_ROLE
from ml_core.vokenization import evaluation_stages
from ml_core.vokenization.held_out_report import add_held_out_scores, add_sentence_counts
from ml_core.vokenization.planning.comparisons import assign_baselines
from ml_core.vokenization.planning.held_out_text import HeldOutTextPlanner
from ml_core.vokenization.planning.inputs import StudyInputs
from ml_core.vokenization.planning.pretraining import PretrainingPlanner

CHECKPOINT_OUTPUT_PREFIX = "checkpoint"

# Adds sentence retrieval and the tasks of the inputs to a plan, for the encoders.
AddEvaluation = Callable[[Plan, StudyInputs, list[EncoderSource]], None]


def add_pretraining_evaluation(
    plan: Plan,
    pretraining: PretrainingPlanner,
    *,
    encoders: list[EncoderSource],
    monolingual_encoders: Mapping[str, list[EncoderSource]],
    add_evaluation: AddEvaluation,
) -> None:
    """Add the held-out tables of the final models, and a table by step for each kind of score.

    Monolingual models are scored only on held-out text.
    """
    inputs = pretraining.inputs
    checkpoint_inputs = _select_checkpoint_inputs(inputs)
    held_out = HeldOutTextPlanner(pretraining)
    final_models = [*encoders, *chain.from_iterable(monolingual_encoders.values())]
    if held_out.is_enabled:
        add_held_out_scores(plan, held_out, final_models=final_models, models=final_models)

    if inputs.retained_steps:
        schedule = inputs.settings.pretraining
        models_by_step = {
            step: [_publish_checkpoint(plan, model, step) for model in final_models]
            for step in inputs.retained_steps
        }
        models_by_step[schedule.steps] = final_models
        plans_by_step = {}
        for step, models in models_by_step.items():
            step_plan = Plan(layout=Layout(baseline=plan.layout.baseline))
            if held_out.is_enabled:
                add_held_out_scores(step_plan, held_out, final_models=final_models, models=models)
            add_evaluation(step_plan, checkpoint_inputs, models[: len(encoders)])
            assign_baselines(step_plan.layout, inputs)
            plans_by_step[step] = step_plan
            if len(plans_by_step) == 2:
                _validate_checkpoint_job_count(plan, inputs, *plans_by_step.values())
        add_step_tables(plan, plans_by_step, schedule.count_tokens() // schedule.steps)

    if held_out.is_enabled:
        add_sentence_counts(plan, held_out)


def _validate_checkpoint_job_count(
    plan: Plan, inputs: StudyInputs, first_step_plan: Plan, second_step_plan: Plan
) -> None:
    """Count the jobs of all checkpoints, each of which adds as many as the second does."""
    job_keys = plan.jobs.keys() | first_step_plan.jobs.keys()
    count_per_step = len(second_step_plan.jobs.keys() - job_keys)
    job_count = len(job_keys) + (len(inputs.retained_steps) - 1) * count_per_step
    field = "checkpoints.every" if inputs.settings.checkpoints.every else "checkpoints.log_scale"
    validate_job_count(job_count, field)


def _publish_checkpoint(plan: Plan, model: EncoderSource, step: int) -> EncoderSource:
    """Return `model` as it was after `step`, which can also be downloaded."""
    label = f"{model.label}, step {step}"
    job = evaluation_stages.CHECKPOINT(
        f"Checkpoint, {label}",
        evaluation_stages.CheckpointJobSettings(step=step),
        pretraining=model.job,
    )
    plan.publish_output(f"{CHECKPOINT_OUTPUT_PREFIX}/{model.row}/{model.replicate}/{step}", job)
    return replace(model, job=job, label=label)


def _select_checkpoint_inputs(inputs: StudyInputs) -> StudyInputs:
    """Return `inputs` with only the tasks and the corpora that checkpoints are scored on."""
    settings = inputs.settings
    corpora = dict(inputs.context.corpora)
    if settings.checkpoints.tasks and not inputs.retained_steps:
        raise UserError(
            "There is no checkpoint to run these tasks on. Set every or log_scale.",
            "checkpoints.tasks",
        )
    available_tasks = [name for name in settings.tasks if name in corpora]
    for name in settings.checkpoints.tasks:
        if name not in available_tasks:
            raise UserError(
                f"{name} is not among the tasks that have a corpus: "
                f"{', '.join(available_tasks) or 'none'}.",
                "checkpoints.tasks",
            )
    if not settings.checkpoints.sentence_retrieval:
        corpora.pop(PARALLEL_ROLE.name, None)
    tasks = {name: settings.tasks[name] for name in settings.checkpoints.tasks}
    return replace(
        inputs,
        settings=settings.model_copy(update={"tasks": tasks, "umap": False}),
        context=replace(inputs.context, corpora=corpora),
    )
