"""The evaluation study type."""

from ml_core.evaluation.planning import build_plan, get_roles
from ml_core.evaluation.presets import build_paper_preset, build_small_preset
from ml_core.evaluation.settings import EvaluationSettings
from ml_core.finetuning.planning import FINE_TUNED_MODEL_EXPORT
from ml_core.pipeline.plan import StudyType
from ml_core.pipeline.report_style import ReportStyle

TERMS = {
    "task": "Fine-tuning on one language, then scoring on each, here or after vokenization.",
    "XNLI, NLI": "Inference: does a premise entail a hypothesis, contradict it, or neither?",
    "NER": "Named entity recognition: finding the names of people, locations and organisations.",
    "TyDiQA": "Finding a question's answer in a passage.",
    "GLUE": "Eight English tasks on sentences and sentence pairs.",
    "F1": "The harmonic mean of precision and recall, in percent.",
    "MCC": "Matthews' correlation between predictions and labels, times 100.",
}

EVALUATION = StudyType(
    name="evaluation",
    title="Any encoders on any tasks",
    question="How do existing models compare on my tasks?",
    settings=EvaluationSettings,
    presets={"small": build_small_preset, "paper": build_paper_preset},
    preset_descriptions={
        "small": "One learning rate, two epochs and three seeds for each task.",
        "paper": "The grids and seeds of Muraoka et al. (2023), which need GPUs.",
    },
    roles=get_roles,
    build=build_plan,
    terms=TERMS,
    model_exports=(FINE_TUNED_MODEL_EXPORT,),
    report_style=ReportStyle(diagnostic_tables=("token-coverage",)),
    matching_exemptions=("seeds", "umap", "micro_batch", "keep_model"),
)
