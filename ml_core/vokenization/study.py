"""The vokenization study type: does predicting images help a language model transfer?"""

from dataclasses import replace
from itertools import chain

from ml_core.encoders.sources import EncoderSource
from ml_core.errors import UserError
from ml_core.finetuning.planning import (
    FINE_TUNED_MODEL_EXPORT,
    add_monolingual_task,
    add_tasks,
    get_task_roles,
)
from ml_core.outside.imported_rows import add_imported_rows, find_task_columns, get_imported_roles
from ml_core.outside.references import mark_shared_labels, note_extra_rows, resolve_extra_rows
from ml_core.pipeline.layout import TableLayout
from ml_core.pipeline.plan import ExplorerPage, ModelExport, Plan, PlanContext, Role, StudyType
from ml_core.pipeline.report_style import ReportStyle
from ml_core.representations.planning import PARALLEL_ROLE, add_representation_jobs
from ml_core.vokenization import endpoints, presets, report  # noqa: F401 (defines the endpoints)
from ml_core.vokenization.arms import ArmTerms, get_arm_titles
from ml_core.vokenization.contamination_report import add_contamination
from ml_core.vokenization.model_export import PRETRAINED_MODEL_EXPORT
from ml_core.vokenization.planning.captions import CaptionPlanner
from ml_core.vokenization.planning.comparisons import assign_baselines, configure_verdict
from ml_core.vokenization.planning.held_out_text import HELD_OUT_TEXT_ROLE
from ml_core.vokenization.planning.inputs import StudyInputs, resolve_study_inputs
from ml_core.vokenization.planning.labelers import ArmLabelers
from ml_core.vokenization.planning.pretraining import PretrainingPlanner
from ml_core.vokenization.planning.tasks import resolve_task_languages
from ml_core.vokenization.planning.teacher import TeacherPlanner
from ml_core.vokenization.pretraining_evaluation import (
    CHECKPOINT_OUTPUT_PREFIX,
    add_pretraining_evaluation,
)
from ml_core.vokenization.published import PUBLISHED_TABLES
from ml_core.vokenization.settings import VokenizationSettings

CHECKPOINT_EXPORT = replace(PRETRAINED_MODEL_EXPORT, prefix=CHECKPOINT_OUTPUT_PREFIX)
VOKENIZER_EXPORT = ModelExport(
    prefix="vokenizer",
    loading_example="from ml_core.vokenization.vokenizer import Vokenizer\n\n"
    "vokenizer = Vokenizer(DIRECTORY)\n"
    'tokens = vokenizer.vokenize("A small white dog")',
)

TERMS = {
    "llm-sw, vlm-sw": "An arm that was pretrained on one language alone, here Swahili.",
    "voken": "The image that best matches a token in its sentence.",
    "next-token loss": "A decoder's language-modeling loss. A position also predicts the next "
    "token's voken, which a bidirectional teacher chose and which therefore carries later words. "
    "A voken is only a target: it is in no input, and in no reported perplexity.",
    "Vokenizer": "The model that retrieves vokens. It is trained on captions.",
    "datastore": "The fixed set of images that vokens are retrieved from.",
    "hub": "An image that is assigned to very many tokens.",
    "mean reciprocal rank (MRR)": "How similar two languages' most frequent vokens are: the mean "
    "of 1 / rank, in the source language, of the other language's most frequent ones.",
    "types / tokens": "The number of distinct words, or subwords, divided by their total number.",
    "clean subset": "The scored examples that have no passage in the pretraining text.",
    "entropy": "How evenly a language uses the datastore. Each bit doubles the effective number "
    "of vokens.",
    "Eq. 11, Table 6": "Such numbers refer to the paper by Muraoka et al. (2023).",
}


def get_roles(settings: VokenizationSettings) -> list[Role]:
    return [
        Role(
            name="captions",
            kinds=("captions",),
            description="They train the Vokenizer and some arms, and provide the voken images.",
            required=False,
            title="Images with captions",
            recommended=True,
        ),
        Role(
            name="text",
            kinds=("text",),
            description="The language models are pretrained on this text.",
            title="Pretraining text",
        ),
        PARALLEL_ROLE,
        HELD_OUT_TEXT_ROLE,
        *get_task_roles(settings.tasks),
        *get_imported_roles(settings.tasks, settings.imported_rows),
    ]


def build_plan(settings: VokenizationSettings, context: PlanContext) -> Plan:
    _validate_schedule(settings)
    inputs = resolve_study_inputs(settings, context)
    teacher = TeacherPlanner(inputs)
    labelers = ArmLabelers(CaptionPlanner(inputs, teacher))
    pretraining = PretrainingPlanner(inputs, teacher, labelers)

    plan = Plan()
    configure_verdict(plan.layout, inputs, labelers)
    _add_vokenizers(plan, settings, labelers)

    encoders = [
        pretraining.plan_encoder(arm, seed) for arm in inputs.arms for seed in settings.seeds
    ]
    _publish_encoders(plan, encoders)
    monolingual_encoders = {}
    for language in settings.monolingual:
        monolingual_encoders[language] = _plan_monolingual_encoders(pretraining, language)
        _publish_encoders(plan, monolingual_encoders[language])

    arm_rows = {encoder.row for encoder in chain(encoders, *monolingual_encoders.values())}
    extra_encoders = resolve_extra_rows(settings.extra_rows, context, arm_rows)
    mark_shared_labels(plan.layout, extra_encoders)

    first_evaluation_table = len(plan.layout.tables)
    _add_evaluation(plan, inputs, encoders + extra_encoders)
    note_extra_rows(plan.layout, extra_encoders)
    for language, language_encoders in monolingual_encoders.items():
        _add_monolingual_evaluation(
            plan, inputs, encoders=language_encoders + encoders, language=language
        )
    _note_untrained_positions(plan.layout.tables[first_evaluation_table:], pretraining)

    searched_tokens = dict(pretraining.untrimmed_tokens)
    if any(arm.reads_captions for arm in inputs.arms):
        searched_tokens["captions"] = pretraining.caption_tokens
    add_contamination(plan, inputs, searched_tokens)
    add_imported_rows(
        plan,
        context,
        names=settings.imported_rows,
        columns_by_task=find_task_columns(plan, settings.tasks),
    )
    add_pretraining_evaluation(
        plan,
        pretraining,
        encoders=encoders,
        monolingual_encoders=monolingual_encoders,
        add_evaluation=_add_evaluation,
    )
    report.add_text_statistics(plan, inputs, pretraining.untrimmed_tokens)
    report.add_tokenizer_statistics(plan, pretraining)
    report.add_label_statistics(plan, inputs, labelers)
    assign_baselines(plan.layout, inputs)
    if not context.corpora["text"].manifest.generated:
        plan.layout.attach_published(PUBLISHED_TABLES)
    return plan


def _validate_schedule(settings: VokenizationSettings) -> None:
    pretraining = settings.pretraining
    if pretraining.warmup_steps >= pretraining.steps:
        raise UserError(
            f"warmup_steps ({pretraining.warmup_steps}) must be less than steps "
            f"({pretraining.steps}).",
            "pretraining.warmup_steps",
        )


def _add_vokenizers(plan: Plan, settings: VokenizationSettings, labelers: ArmLabelers) -> None:
    """Add the selected arms' retrieval scores, and the explorer outputs of the first replicate."""
    vokenizers = labelers.list_vokenizers()
    report.add_vokenizer_retrieval(plan, vokenizers)
    for vokenizer in vokenizers:
        if vokenizer.replicate != settings.seeds[0]:
            continue
        plan.publish_output(f"vokenizer/{vokenizer.arm}", vokenizer.plan_labeler())
        plan.publish_output(f"lookups/{vokenizer.arm}", vokenizer.plan_lookups())
        if settings.umap:
            plan.publish_output(f"map/{vokenizer.arm}", vokenizer.plan_datastore_map())


def _note_untrained_positions(tables: list[TableLayout], pretraining: PretrainingPlanner) -> None:
    """Add a note to each of `tables` that compares arms, if `max_length` exceeds `block_size`."""
    architecture = pretraining.initial_model.architecture
    block_size = pretraining.inputs.settings.pretraining.block_size
    if architecture is None or architecture.max_length == block_size:
        return
    note = (
        f"The models accept inputs of up to {architecture.max_length} tokens, but positions past "
        f"{block_size} were never pretrained."
    )
    for table in tables:
        if table.has_comparisons:
            table.note = f"{table.note} {note}".strip()


def _plan_monolingual_encoders(
    pretraining: PretrainingPlanner, language: str
) -> list[EncoderSource]:
    settings = pretraining.inputs.settings
    languages = pretraining.inputs.languages
    if language not in languages:
        raise UserError(
            f"{language} is not among the pretraining languages ({', '.join(languages)}).",
            "monolingual",
        )
    arms = pretraining.inputs.monolingual_arms
    return [
        pretraining.plan_encoder(arm, seed, language) for arm in arms for seed in settings.seeds
    ]


def _publish_encoders(plan: Plan, encoders: list[EncoderSource]) -> None:
    """Add the pretraining jobs of `encoders`, and publish their models and loss curves."""
    for encoder in encoders:
        assert encoder.job
        plan.publish_output(f"model/{encoder.row}/{encoder.replicate}", encoder.job)
        plan.layout.add_curves(encoder.job.key, encoder.row)


def _add_evaluation(plan: Plan, inputs: StudyInputs, encoders: list[EncoderSource]) -> None:
    """Add sentence retrieval, UMAP (Figure 3) and fine-tuning (Tables 2 to 5)."""
    settings = inputs.settings
    add_representation_jobs(
        plan,
        inputs.context,
        encoders=encoders,
        languages=inputs.languages,
        source=settings.source_language,
        precision=inputs.precision,
        umap=settings.umap,
    )
    tasks = resolve_task_languages(inputs)
    add_tasks(
        plan,
        inputs.context,
        tasks=tasks,
        encoders=encoders,
        precision=inputs.precision,
        selecting_rows=[arm.name for arm in inputs.main_arms],
    )


def _add_monolingual_evaluation(
    plan: Plan, inputs: StudyInputs, *, encoders: list[EncoderSource], language: str
) -> None:
    """Add Table 6's column `language`."""
    add_monolingual_task(
        plan,
        inputs.context,
        tasks=inputs.settings.tasks,
        encoders=encoders,
        precision=inputs.precision,
        language=language,
    )


VOKENIZATION = StudyType(
    name="vokenization",
    title="A visually supervised LM against its text-only baseline",
    question="Does predicting images during pretraining help a language model in my languages?",
    settings=VokenizationSettings,
    presets={"small": presets.build_small_preset, "paper": presets.build_paper_preset},
    preset_descriptions={
        "small": "A two-layer model that trains on two CPU cores, with control arms.",
        "paper": "The settings of Muraoka et al. (2023), which need GPUs.",
    },
    roles=get_roles,
    build=build_plan,
    terms=ArmTerms(TERMS),
    explorer_page=ExplorerPage(route_name="explore", output_prefix="vokenizer/"),
    report_style=ReportStyle(
        get_arm_titles=get_arm_titles,
        diagnostic_tables=(
            "*-clean",
            "contamination",
            "contamination-too-short",
            "held-out-sentences",
            "lexical-diversity",
            "subword-overlap",
            "token-coverage",
            "tokenizer",
            "voken-accuracy",
            "voken-accuracy-by-step",
            "voken-mrr",
            "voken-use",
            "vokenizer-held-out",
            "vokenizer-retrieval",
        ),
        paper="Muraoka et al. (2023)",
    ),
    model_exports=(
        PRETRAINED_MODEL_EXPORT,
        CHECKPOINT_EXPORT,
        FINE_TUNED_MODEL_EXPORT,
        VOKENIZER_EXPORT,
    ),
    matching_exemptions=(
        "arms",
        "seeds",
        "umap",
        "micro_batch",
        "gpus",
        "cache_gb",
        "keep_model",
        "every",
        "log_scale",
    ),
)
