"""Adding tasks to a plan: which runs select a grid point, and which are reported."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ml_core.analysis.metrics import METRICS
from ml_core.core.fields import Precision
from ml_core.corpora.store import Corpus
from ml_core.encoders.coverage_report import add_coverage_rows
from ml_core.encoders.sources import EncoderSource, group_by_row
from ml_core.errors import UserError
from ml_core.finetuning import report
from ml_core.finetuning.jobs import SELECTION_SEED, GridRun, TaskJobFactory
from ml_core.finetuning.kinds import LINEAR_PROBE, TASK_KINDS
from ml_core.finetuning.labels import (
    get_training_labels,
    resolve_metric,
    resolve_positive_label,
    validate_labels,
)
from ml_core.finetuning.outputs import HEAD_FILE
from ml_core.finetuning.protocol import (
    TRAIN_ROLE_SUFFIX,
    TaskProtocol,
    build_monolingual_protocol,
    build_protocols,
    select_zero_shot_parts,
)
from ml_core.finetuning.settings import TaskSettings
from ml_core.finetuning.validation import validate_task
from ml_core.finetuning.zero_shot_planning import ZERO_SHOT_PLANNERS
from ml_core.pipeline.layout import Run, TableLayout
from ml_core.pipeline.limits import validate_job_count
from ml_core.pipeline.plan import ModelExport, Plan, PlanContext, Role
from ml_core.pipeline.stage import JobSpec

FINE_TUNED_MODEL_EXPORT = ModelExport(
    prefix="fine-tuned",
    loading_example=(
        "from safetensors.torch import load_file\n"
        "from transformers import AutoModel\n\n"
        "encoder = AutoModel.from_pretrained(DIRECTORY)\n"
        f'head = load_file(f"{{DIRECTORY}}/{HEAD_FILE}")'
    ),
    library_name="transformers",
)
RESERVED_ROLE_NAMES = ("captions", "text", "parallel", "held-out-text")


def get_task_roles(tasks: Mapping[str, TaskSettings]) -> list[Role]:
    """Return optional roles for each task: its corpus and, if it may train, a training corpus."""
    corpus_kinds = tuple(dict.fromkeys(kind.corpus_kind for kind in TASK_KINDS.values()))
    train_role_names = {name + TRAIN_ROLE_SUFFIX for name in tasks}
    roles = []
    for name, task in tasks.items():
        if name in RESERVED_ROLE_NAMES or name in train_role_names:
            raise UserError(f"{name} is the name of another role. Rename the task.", "tasks")
        is_zero_shot = task.kind in ZERO_SHOT_PLANNERS
        scored_role = Role(
            name=name,
            kinds=(task.kind,) if is_zero_shot else (*corpus_kinds, *ZERO_SHOT_PLANNERS),
            description="Leave empty to skip this task.",
            title=name,
            section=f"tasks.{name}",
            required=False,
            advanced=bool(task.table),
        )
        train_role = Role(
            name=name + TRAIN_ROLE_SUFFIX,
            kinds=corpus_kinds,
            description=f"Choose one only if {name}'s train split is a separate corpus.",
            title="Separate training corpus",
            section=f"tasks.{name}",
            required=False,
            advanced=True,
        )
        roles += [scored_role] if is_zero_shot else [scored_role, train_role]
    return roles


def add_tasks(
    plan: Plan,
    context: PlanContext,
    tasks: Mapping[str, TaskSettings],
    encoders: Sequence[EncoderSource],
    precision: Precision,
    selecting_rows: Collection[str] = (),
) -> None:
    """Add the jobs and the table of each task that has a corpus in `context`.

    If a grid is searched once, `selecting_rows` select one point for all rows. Matched arms need
    that: with a point of its own, an arm's replicates would all share that point's luck. Without
    `selecting_rows`, each row selects its own.
    """
    report.validate_table_ids(plan.layout, tasks)
    _validate_run_count(plan, context, tasks=tasks, encoders=encoders)
    for name, task in tasks.items():
        corpus = context.corpora.get(name)
        train_corpus = context.corpora.get(name + TRAIN_ROLE_SUFFIX)
        if corpus is None:
            if train_corpus:
                raise UserError("Choose the corpus to score on.", f"corpora.{name}")
            continue
        task_encoders = _filter_encoders(encoders, task.rows, f"tasks.{name}.rows")
        validate_task(name, task, corpus=corpus, train_corpus=train_corpus, encoders=task_encoders)
        table = report.add_task_table(plan.layout, task_name=name, task=task, corpus=corpus)
        if corpus.kind in ZERO_SHOT_PLANNERS:
            zero_shot_planner = ZERO_SHOT_PLANNERS[corpus.kind](
                plan=plan,
                table=table,
                task_name=name,
                task=task,
                corpus=corpus,
                precision=precision,
            )
            zero_shot_planner.add_encoders(task_encoders)
            continue

        protocols = build_protocols(
            task_name=name, task=task, corpus=corpus, train_corpus=train_corpus
        )
        languages = [language for protocol in protocols for language in protocol.languages]
        for protocol in protocols:
            planner = _TaskPlanner(
                plan=plan,
                table=table,
                task_name=name,
                job_title=name,
                task=task,
                corpus=corpus,
                protocol=protocol,
                task_languages=languages,
                precision=precision,
            )
            planner.add_encoders(task_encoders, selecting_rows)
        train_languages = protocols[0].train.get_languages() if protocols[0].train else []
        for note in report.describe_training(name, task, train_languages):
            table.add_note(note)
        report.set_primary_columns(table, tasks)


def _count_runs(task: TaskSettings, encoders: Sequence[EncoderSource]) -> int:
    """Return the number of fine-tuning jobs of `encoders`, without creating them."""
    if not any(task.epochs) or task.kind == LINEAR_PROBE:
        return len(encoders)
    point_count = task.count_grid_points()
    run_count = len(encoders) * len(task.seeds)
    if point_count > 1 and task.grid_search == "once":
        return point_count * len(group_by_row(encoders)) + run_count
    return point_count * run_count


def _validate_run_count(
    plan: Plan,
    context: PlanContext,
    *,
    tasks: Mapping[str, TaskSettings],
    encoders: Sequence[EncoderSource],
) -> None:
    """Count the fine-tuning jobs of all `tasks` before those of the first are created."""
    job_count = len(plan.jobs)
    for name, task in tasks.items():
        corpus = context.corpora.get(name)
        if corpus is not None and corpus.kind not in ZERO_SHOT_PLANNERS:
            task_encoders = _filter_encoders(encoders, task.rows, f"tasks.{name}.rows")
            job_count += _count_runs(task, task_encoders)
            validate_job_count(job_count, f"tasks.{name}")


def list_scored_languages(context: PlanContext, name: str, task: TaskSettings) -> list[str]:
    """Return the languages that the task `name`, which has a corpus in `context`, is scored on."""
    corpus = context.corpora[name]
    if corpus.kind in ZERO_SHOT_PLANNERS:
        return [part.language for part in select_zero_shot_parts(name, task, corpus)]
    train_corpus = context.corpora.get(name + TRAIN_ROLE_SUFFIX)
    protocols = build_protocols(task_name=name, task=task, corpus=corpus, train_corpus=train_corpus)
    return [language for protocol in protocols for language in protocol.languages]


def add_monolingual_task(
    plan: Plan,
    context: PlanContext,
    tasks: Mapping[str, TaskSettings],
    encoders: Sequence[EncoderSource],
    precision: Precision,
    language: str,
) -> TableLayout:
    """Add the monolingual experiment in `language`, and return its table."""
    name = _find_monolingual_task(tasks, context.corpora)
    task = tasks[name].model_copy(update={"keep_model": False})
    corpus = context.corpora[name]
    validate_task(name, task, corpus=corpus, train_corpus=None, encoders=encoders)
    table = report.add_monolingual_table(plan.layout, name, corpus)
    planner = _TaskPlanner(
        plan=plan,
        table=table,
        task_name=name,
        job_title=table.id,
        task=task,
        corpus=corpus,
        protocol=build_monolingual_protocol(task, corpus, language),
        task_languages=[language],
        precision=precision,
    )
    planner.add_encoders(encoders)
    return table


def _filter_encoders(
    encoders: Sequence[EncoderSource], rows: list[str], field: str
) -> list[EncoderSource]:
    """Return the encoders of `rows`, or all of them if `rows` is empty."""
    available_rows = list(dict.fromkeys(encoder.row for encoder in encoders))
    for row in rows:
        if row not in available_rows:
            raise UserError(f"{row} is not among {', '.join(available_rows)}.", field)
    return [encoder for encoder in encoders if not rows or encoder.row in rows]


def _find_monolingual_task(tasks: Mapping[str, TaskSettings], corpora: Mapping[str, Corpus]) -> str:
    """Return the name of the first classification task that does not share its table."""
    for name, task in tasks.items():
        if name in corpora and corpora[name].kind == "classification" and not task.table:
            return name
    raise UserError("The monolingual experiment needs a corpus such as XNLI.", "monolingual")


@dataclass
class _TaskPlanner:
    """Adds one task's jobs to `plan` and its cells to `table`, a row at a time.

    Attributes:
        job_title: The start of each job's label.
        task_languages: All that the task scores. With a model for each, `protocol` has only one.
    """

    plan: Plan
    table: TableLayout
    task_name: str
    job_title: str
    task: TaskSettings
    corpus: Corpus
    protocol: TaskProtocol
    task_languages: list[str]
    precision: Precision

    def __post_init__(self) -> None:
        self.field = f"tasks.{self.task_name}"
        labels = get_training_labels(self.protocol)
        self.metric = resolve_metric(
            task_name=self.task_name, task=self.task, corpus_kind=self.corpus.kind, labels=labels
        )
        validate_labels(self.protocol, self.metric, f"corpora.{self.task_name}")
        positive_label = ""
        if self.metric == "f1":
            positive_label = resolve_positive_label(self.task, labels, self.field)
        title_parts = [self.job_title]
        if self.protocol.languages != self.task_languages:
            title_parts += self.protocol.languages
        self.factory = TaskJobFactory(
            title=", ".join(title_parts),
            task=self.task,
            corpus=self.corpus,
            protocol=self.protocol,
            precision=self.precision,
            metric=self.metric,
            positive_label=positive_label,
        )
        self.has_grid = self.protocol.train is not None and len(self.factory.grid_points) > 1
        self.columns = report.name_columns(self.task_name, self.task, self.task_languages)
        # All languages have one selection score, unless each is selected on its own.
        self.languages_by_score: dict[str, list[str]] = {}
        for language in self.protocol.languages:
            score = report.format_selection_score(self.task, language, self.metric)
            self.languages_by_score.setdefault(score, []).append(language)

    def add_encoders(
        self, encoders: Sequence[EncoderSource], selecting_rows: Collection[str] = ()
    ) -> None:
        """Add the jobs of `encoders`, and the cells that show them."""
        if self.task.keep_model and self.protocol.train is None:
            raise UserError(
                "With epochs 0, there is no fine-tuned model to keep.", f"{self.field}.keep_model"
            )
        validate_job_count(len(self.plan.jobs) + _count_runs(self.task, encoders), self.field)
        add_coverage_rows(
            self.plan,
            title=self.job_title,
            languages=self.protocol.languages,
            encoders=encoders,
            create_job=self.factory.create_coverage_job,
        )
        replicates_by_row = group_by_row(encoders)
        selecting_encoders = [
            replicates[0] for row, replicates in replicates_by_row.items() if row in selecting_rows
        ]
        for row, replicates in replicates_by_row.items():
            if self.task.kind == LINEAR_PROBE:
                self._add_probe_row(row, replicates)
            elif self.has_grid and self.task.grid_search == "once":
                shares_point = selecting_encoders and not replicates[0].is_extra
                self._add_row_at_selected_point(
                    row, replicates, selecting_encoders if shares_point else replicates[:1]
                )
            else:
                self._add_row_with_full_grid(row, replicates)

    def _add_probe_row(self, row: str, replicates: list[EncoderSource]) -> None:
        runs = [
            Run(key=self.plan.add(self.factory.create_probe(encoder)), replicate=encoder.replicate)
            for encoder in replicates
        ]
        self._add_cells(row, self.protocol.languages, runs=runs, selection_runs=[])

    def _add_row_at_selected_point(
        self, row: str, replicates: list[EncoderSource], selecting_encoders: list[EncoderSource]
    ) -> None:
        """Run the grid on `selecting_encoders`, and every replicate and seed at its best point."""
        grid_runs = self._add_grid_runs(selecting_encoders, [SELECTION_SEED])
        selecting_label = " and ".join(encoder.row for encoder in selecting_encoders)
        selection_runs = [grid_run.run for grid_run in grid_runs]
        for score, languages in self.languages_by_score.items():
            selection = self.factory.create_selection_job(selecting_label, grid_runs, score)
            runs = [
                Run(
                    key=self.plan.add(self.factory.create_selected_run(encoder, seed, selection)),
                    seed=seed,
                    replicate=encoder.replicate,
                )
                for encoder in replicates
                for seed in self.task.seeds
            ]
            self._add_cells(row, languages, runs=runs, selection_runs=selection_runs)
            if self.task.keep_model:
                self._add_kept_models(replicates, selection, languages)

    def _add_row_with_full_grid(self, row: str, replicates: list[EncoderSource]) -> None:
        """Run every grid point for every replicate and seed. The report selects the point."""
        seeds = self.task.seeds if self.protocol.train else [0]  # scoring alone is deterministic
        grid_runs = self._add_grid_runs(replicates, seeds)
        runs = [grid_run.run for grid_run in grid_runs]
        self._add_cells(row, self.protocol.languages, runs=runs, selection_runs=[])
        if not self.task.keep_model:
            return
        # A kept-model job that selects for itself reads one replicate's held-out scores.
        if self.has_grid and (len(replicates) > 1 or self.task.select_on == "scored"):
            for score, languages in self.languages_by_score.items():
                selection = self.factory.create_selection_job(row, grid_runs, score)
                self._add_kept_models(replicates, selection, languages)
        else:
            self._add_kept_models(replicates, None, self.protocol.languages)

    def _add_grid_runs(self, encoders: list[EncoderSource], seeds: list[int]) -> list[GridRun]:
        grid_runs = []
        for encoder in encoders:
            for grid_run in self.factory.create_grid_runs(encoder, seeds):
                self.plan.add(grid_run.job)
                grid_runs.append(grid_run)
        return grid_runs

    def _add_cells(
        self, row: str, languages: list[str], *, runs: list[Run], selection_runs: list[Run]
    ) -> None:
        for language in languages:
            column = self.columns[language]
            cell = report.build_cell_layout(
                row=row,
                column=column,
                language=language,
                metric=self.metric,
                runs=runs,
                selection_runs=selection_runs,
                task=self.task,
            )
            self.table.add(cell)
            self.table.set_column_metric(
                column, METRICS[self.metric].title, self.protocol.split_description
            )
        self.table.generated |= self.corpus.manifest.generated
        if self.task.select_on == "scored":
            self.table.add_note(report.SELECTION_LEAK_NOTE)

    def _add_kept_models(
        self, replicates: list[EncoderSource], selection: JobSpec | None, languages: list[str]
    ) -> None:
        """Publish each replicate's model, at the grid point of the columns of `languages`."""
        model_name = self.task_name
        if languages != self.task_languages:
            model_name = "-".join([self.task_name, *languages])
        for encoder in replicates:
            self.plan.publish_output(
                f"{FINE_TUNED_MODEL_EXPORT.prefix}/{encoder.row}/{encoder.replicate}/{model_name}",
                self.factory.create_kept_model(encoder, selection),
            )
