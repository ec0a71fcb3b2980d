"""Adding rows of imported predictions to the tables of a plan's fine-tuned tasks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ml_core.corpora.store import Corpus, Part
from ml_core.errors import UserError
from ml_core.finetuning.data import Example, list_labels
from ml_core.finetuning.settings import RunSettings, TaskSettings
from ml_core.outside import matching
from ml_core.outside.matching import Sample
from ml_core.outside.settings import ImportedRunSettings, PredictionRules
from ml_core.outside.stages import IMPORTED_PREDICTIONS
from ml_core.pipeline.layout import CellLayout, Run, TableLayout
from ml_core.pipeline.plan import Plan, PlanContext, Role
from ml_core.pipeline.stage import JobSpec

FIELD = "imported_rows"
PREDICTIONS_KIND = "predictions"
MAX_ROLE_LENGTH = 60
IMPORTED_NOTE = (
    "An imported row scores predictions that were made outside Vokenlab, so its findings are "
    "about those checkpoints."
)


def format_imported_role(task_name: str, name: str) -> str:
    return f"{task_name}.{name}"


def format_imported_row(name: str) -> str:
    """Return the row's label, which marks it as imported wherever it is shown."""
    return f"{name} (imported)"


def get_imported_roles(task_names: Iterable[str], names: Sequence[str]) -> list[Role]:
    """Return an optional role for the predictions of each of the rows `names` on each task."""
    roles = []
    for task_name in task_names:
        for name in names:
            role_name = format_imported_role(task_name, name)
            if len(role_name) > MAX_ROLE_LENGTH:
                raise UserError(
                    f"{role_name} has over {MAX_ROLE_LENGTH} characters. Shorten {name}.", FIELD
                )
            role = Role(
                name=role_name,
                kinds=(PREDICTIONS_KIND,),
                description=f"This corpus has the predictions of {name} on {task_name}.",
                title=f"Predictions of {name}",
                section=f"tasks.{task_name}",
                required=False,
                advanced=True,
            )
            roles.append(role)
    return roles


@dataclass(frozen=True)
class TaskColumn:
    """A column of a task, with the `job` and `settings` of one fine-tuning run in its `cell`."""

    table: TableLayout
    cell: CellLayout
    job: JobSpec
    settings: RunSettings

    @property
    def language(self) -> str:
        assert self.cell.predictions
        return self.cell.predictions

    @property
    def corpus(self) -> Corpus:
        """The scored corpus, or the training corpus if the scored examples are held out of it."""
        corpus = self.job.inputs.get("scored") or self.job.inputs["train"]
        assert isinstance(corpus, Corpus)
        return corpus

    @property
    def part(self) -> Part:
        return next(part for part in self.corpus.parts if part.language == self.language)

    def build_rules(self) -> PredictionRules:
        corpora = [source for source in self.job.inputs.values() if isinstance(source, Corpus)]
        labels = {label for corpus in corpora for label in list_labels(corpus)}
        return PredictionRules(
            metric=self.settings.metric,
            positive_label=self.settings.positive_label,
            kind=self.settings.kind,
            labels=sorted(labels),
            scored_share=self.settings.recipe.scored_share,
        )


def find_task_columns(plan: Plan, tasks: Mapping[str, TaskSettings]) -> dict[str, list[TaskColumn]]:
    """Return the fine-tuned columns of each of `tasks` in `plan`."""
    columns_by_task = {}
    for name, task in tasks.items():
        table = plan.layout.find_table(task.table or name)
        columns: dict[str, TaskColumn] = {}
        for cell in table.cells if table else []:
            assert table is not None
            job = plan.jobs[cell.runs[0].key]
            # In a shared table, a column's name is its task's, followed by any language.
            is_of_task = not task.table or cell.column.partition(" ")[0] == name
            if is_of_task and cell.predictions and isinstance(job.settings, RunSettings):
                columns.setdefault(cell.column, TaskColumn(table, cell, job, job.settings))
        columns_by_task[name] = list(columns.values())
    return columns_by_task


def add_imported_rows(
    plan: Plan,
    context: PlanContext,
    *,
    names: Sequence[str],
    columns_by_task: Mapping[str, Sequence[TaskColumn]],
) -> None:
    """Check the predictions of each of the rows `names`, and add their jobs and cells."""
    for name in names:
        roles = {task: format_imported_role(task, name) for task in columns_by_task}
        if not any(role in context.corpora for role in roles.values()):
            example_role = format_imported_role("TASK", name)
            raise UserError(f"Choose the predictions of {name}, in a role {example_role}.", FIELD)
        for task_name, role in roles.items():
            if role not in context.corpora:
                continue
            try:
                _add_task_predictions(
                    plan,
                    row=format_imported_row(name),
                    task_name=task_name,
                    columns=columns_by_task[task_name],
                    predictions=context.corpora[role],
                )
            except UserError as error:
                raise UserError(str(error), f"corpora.{role}") from error


def _add_task_predictions(
    plan: Plan, *, row: str, task_name: str, columns: Sequence[TaskColumn], predictions: Corpus
) -> None:
    if not columns:
        raise UserError(f"{task_name} is not a fine-tuned task of this study, or has no corpus.")
    table = columns[0].table
    parts_by_language = matching.assign_parts(predictions, [column.part for column in columns])
    columns = [column for column in columns if column.language in parts_by_language]
    samples = _validate_predictions(predictions, parts_by_language, columns)

    # As with the study's own runs, one job scores all the languages that one model predicted.
    columns_by_corpus = defaultdict(list)
    for column in columns:
        columns_by_corpus[column.corpus.key].append(column)
    for group in columns_by_corpus.values():
        scored = group[0].corpus.select(column.part for column in group)
        selected = predictions.select(parts_by_language[column.language] for column in group)
        rules = group[0].build_rules()
        runs = []
        for sample in samples:
            job = IMPORTED_PREDICTIONS(
                f"{task_name}, {row}, {matching.describe_sample(sample)}",
                ImportedRunSettings(**dict(rules), **sample._asdict()),
                predictions=selected,
                scored=scored,
            )
            runs.append(Run(key=plan.add(job), is_imported=True, **sample._asdict()))
        for column in group:
            cell = CellLayout(
                row=row,
                runs=list(runs),
                is_fine_tuned=len(runs) > 1,  # so that the variance between the runs counts
                **column.cell.model_dump(include={"column", "score", "chance", "predictions"}),
            )
            table.add(cell)

    table.add_note(IMPORTED_NOTE)
    unused_parts = [part for part in predictions.parts if part not in parts_by_language.values()]
    if unused_parts:
        table.add_note(
            f"{row} also has predictions for {matching.describe_parts(unused_parts)}, which "
            f"{task_name} does not score."
        )


def _validate_predictions(
    predictions: Corpus, parts_by_language: Mapping[str, Part], columns: Sequence[TaskColumn]
) -> list[Sample]:
    """Check every language, and return the samples, which all languages must have."""
    samples_by_language = {
        column.language: _check_part(
            predictions=_StoredPart.locate(predictions, parts_by_language[column.language]),
            scored=_StoredPart.locate(column.corpus, column.part),
            rules_json=column.build_rules().model_dump_json(),
        )
        for column in columns
    }
    all_samples = sorted(frozenset().union(*samples_by_language.values()))
    for language, samples in samples_by_language.items():
        for sample in all_samples:
            if sample not in samples:
                raise UserError(
                    f"{language} has no predictions for {matching.describe_sample(sample)}, "
                    "which another language has."
                )
    return all_samples


@dataclass(frozen=True)
class _StoredPart:
    """A hashable reference to one part of a corpus."""

    directory: Path
    name: str
    fingerprint: str

    @classmethod
    def locate(cls, corpus: Corpus, part: Part) -> "_StoredPart":
        return cls(corpus.directory, part.name, part.fingerprint)

    def open_corpus(self) -> Corpus:
        return Corpus.open(self.directory, [self.name])


# Cached because the launch page plans again after every change, and a sweep for every variant.
@lru_cache(maxsize=1024)
def _check_part(
    *, predictions: _StoredPart, scored: _StoredPart, rules_json: str
) -> frozenset[Sample]:
    rules = PredictionRules.model_validate_json(rules_json)
    predictions_corpus = predictions.open_corpus()
    corpus = scored.open_corpus()
    (part,) = corpus.parts
    examples = matching.load_scored_examples(
        corpus, part, scored_share=rules.scored_share, get_texts=_get_group_text
    )
    predictions_by_sample = matching.match_predictions(
        predictions_corpus.table(predictions_corpus.parts[0]),
        examples,
        corpus_kind=corpus.kind,
        rules=rules,
        language=part.language,
    )
    return frozenset(predictions_by_sample)


def _get_group_text(example: Example) -> tuple[str]:
    """Return the first of the built-in task kinds' `texts`, whose classes would import torch."""
    if "words" in example:
        return (" ".join(example["words"]),)
    return (example["context"] if "context" in example else example["text"],)
