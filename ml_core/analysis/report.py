"""A study's tables and verdict, as they are shown, exported and frozen.

Snapshots store these models as JSON, so their field names never change.
"""

from enum import StrEnum

from pydantic import BaseModel

from ml_core.analysis.significance import Interval
from ml_core.pipeline.layout import Published, Run
from ml_core.pipeline.variants import RowVariant

REPORT_FORMAT = 2


def format_quoted_row(row: str, source: str) -> str:
    return f"{row}, as published by {source}"


class Scope(StrEnum):
    """What a finding is about."""

    METHOD = "method"  # any model that the arm's pipeline would train
    CHECKPOINTS = "checkpoints"  # only the models that were trained


class Outcome(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"
    NOTHING_LEARNED = "nothing-learned"  # both arms are at chance, or collapsed
    UNTESTED = "untested"  # a source of variance could not be estimated
    EXPLORATORY = "exploratory"  # not a primary comparison


class Cell(BaseModel):
    """One number of a table.

    Attributes:
        values: By replicate if the table has several, or else by seed.
        runs: The runs behind `values`.
        point: The label of the selected grid point.
        missing: The number of jobs that have not finished.
        collapsed: The keys of the runs that gave one prediction for every example.
        status: Display text for why a finished cell has no `mean`: "not reached".
    """

    row: str
    column: str
    mean: float | None = None
    sd: float | None = None
    values: dict[int, float] = {}
    runs: list[Run] = []
    point: str = ""
    missing: int = 0
    best: bool = False
    mark: str = ""
    collapsed: list[str] = []
    status: str = ""

    @property
    def n(self) -> int:
        return len(self.values)


class Comparison(BaseModel):
    """`row` minus `other` in `column` or, for an interaction, that minus the same in `versus`.

    Attributes:
        n: The smaller of the arms' numbers of replicates, or of runs for checkpoints.
        interval: The 95% interval, over runs and test examples together.
        bootstrap: The 95% interval over test examples alone.
        test_set_sd: The part of the difference's standard error that the test set causes.
        p: For a primary comparison, the two-sided p-value.
        holm: `p`, adjusted over the report's primary comparisons.
        untested_reason: Why there is no `interval`.
        trend: If `difference` is a change of the gain with a swept setting, its unit.
        trend_rows: The rows that the trend reads.
    """

    row: str
    other: str
    column: str
    versus: str = ""
    difference: float
    n: int
    scope: Scope | None = None
    is_primary: bool = False
    interval: Interval | None = None
    bootstrap: Interval | None = None
    test_set_sd: float | None = None
    p: float | None = None
    holm: float | None = None
    outcome: Outcome = Outcome.EXPLORATORY
    untested_reason: str = ""
    trend: str = ""
    trend_rows: list[str] = []

    @property
    def is_interaction(self) -> bool:
        """Whether `difference` is between gains, and not between two cells."""
        return bool(self.versus or self.trend)

    @property
    def is_claim(self) -> bool:
        return self.outcome in (Outcome.BETTER, Outcome.WORSE)

    @property
    def rows_label(self) -> str:
        label = f"{self.row} − {self.other}" if self.other else self.row
        return f"{label}, {self.trend}" if self.trend else label

    @property
    def columns_label(self) -> str:
        return f"{self.column} vs {self.versus}" if self.versus else self.column


class Table(BaseModel):
    """One table of a report.

    Attributes:
        column_metrics: (metric, split) by column.
        averaged_columns: By the name of a mean column, the columns that it is the mean of.
        variants: By row, for rows that show an arm at particular values.
        baselines: By row, in a table that has `variants` and compares its rows.
        unit: Display text for what a cell's `n` counts.
        mark_notes: Sentences that explain the cells' marks.
        comparison_note: Sentences that explain how `comparisons` were computed.
        plots_tokens: Whether scores by step are plotted against the tokens that were trained on.
        row_labels: Display text by row or arm. Exports of data keep the ids.
        column_labels: Display text by column.
        is_diagnostic: Whether the table only supports the main tables, and is shown collapsed.
    """

    id: str
    title: str
    metric: str = ""
    split: str = ""
    digits: int = 2
    higher_is_better: bool | None = None
    rows: list[str]
    variants: dict[str, RowVariant] = {}
    baselines: dict[str, str] = {}
    columns: list[str]
    column_metrics: dict[str, tuple[str, str]] = {}
    averaged_columns: dict[str, list[str]] = {}
    cells: list[Cell]
    chance: dict[str, float] = {}
    comparisons: list[Comparison] = []
    notes: list[str] = []
    unit: str = "seeds"
    mark_notes: list[str] = []
    comparison_note: str = ""
    published: Published | None = None
    shows_published: bool = False
    plots_tokens: bool = False
    cited: list[Published] = []
    row_labels: dict[str, str] = {}
    column_labels: dict[str, str] = {}
    is_diagnostic: bool = False

    @property
    def quoted_rows(self) -> list[tuple[str, dict[str, tuple[float, float | None]]]]:
        """The label and the (mean, sd) by column of each cited row, and of shown published ones."""
        sources = [*self.cited, self.published if self.shows_published else None]
        return [
            (format_quoted_row(row, published.source), results)
            for published in filter(None, sources)
            for row, results in published.rows.items()
        ]

    @property
    def complete(self) -> bool:
        return not any(cell.missing for cell in self.cells)

    @property
    def grid(self) -> list[tuple[str, list[Cell | None]]]:
        return [(row, [self.cell(row, column) for column in self.columns]) for row in self.rows]

    @property
    def has_sds(self) -> bool:
        return any(cell.sd is not None for cell in self.cells)

    @property
    def has_token_counts(self) -> bool:
        token_counts = [variant.token_count for variant in self.variants.values()]
        return bool(token_counts) and None not in token_counts

    def get_row_label(self, row: str) -> str:
        return self.row_labels.get(row, row)

    def get_column_label(self, column: str) -> str:
        return self.column_labels.get(column, column)

    def get_variant(self, row: str) -> RowVariant:
        return self.variants.get(row) or RowVariant(arm=row)

    def list_baseline_choices(self) -> list[str]:
        """Return the arms, each of which is taken at a row's own values, and then the variants."""
        arms = [self.get_variant(row).arm for row in self.rows]
        return list(dict.fromkeys(arms + self.rows))

    def cell(self, row: str, column: str) -> Cell | None:
        return next((cell for cell in self.cells if (cell.row, cell.column) == (row, column)), None)


class Finding(BaseModel):
    """The primary comparisons of `row` with `other`, as one sentence each."""

    row: str
    other: str
    sentences: list[str]
    scope_description: str = ""


class Gain(BaseModel):
    """A supported finding that `row` is better than its baseline, with the tests of its controls.

    Attributes:
        scope: METHOD only if each of the row's comparisons in `column` is about the method.
        controls: The rows that remove the images of `row`, including any that the study lacks.
        control_outcomes: By control, for those that have a primary comparison in `column`.
    """

    table: str
    column: str
    row: str
    baseline: str
    scope: Scope
    controls: list[str]
    control_outcomes: dict[str, Outcome]

    @property
    def unbeaten_controls(self) -> list[str]:
        outcomes = self.control_outcomes
        return [control for control in self.controls if outcomes.get(control) is not Outcome.BETTER]


class Report(BaseModel):
    """A study's results.

    Attributes:
        conclusions: Whether each gain can be attributed to the images.
        method_note: How the findings were tested.
        limits: What the findings cannot claim.
        pending_comparison_count: The number of primary comparisons that have no scores yet.
        has_labels: Whether `apply_report_style` has set the labels and the next three fields.
        legend: The description of each arm, by its label.
        languages: The name of each language that heads a row or a column, by its code.
        paper: The citation that numbers of equations, sections and tables refer to.
        is_generated: Whether any of the study's corpora is generated sample data.
        question: What a study of this type asks.
    """

    format: int = REPORT_FORMAT
    tables: list[Table]
    baseline: str | None = None
    conclusions: list[str] = []
    findings: list[Finding] = []
    method_note: str = ""
    limits: list[str] = []
    gains: list[Gain] = []
    pending_comparison_count: int = 0
    has_labels: bool = False
    legend: dict[str, str] = {}
    languages: dict[str, str] = {}
    paper: str = ""
    is_generated: bool = False
    question: str = ""

    @property
    def complete(self) -> bool:
        return all(table.complete for table in self.tables)

    @property
    def primary_comparisons(self) -> list[tuple[Table, Comparison]]:
        return [
            (table, comparison)
            for table in self.tables
            for comparison in table.comparisons
            if comparison.is_primary
        ]

    @property
    def main_tables(self) -> list[Table]:
        return [table for table in self.tables if not table.is_diagnostic]

    @property
    def diagnostic_tables(self) -> list[Table]:
        return [table for table in self.tables if table.is_diagnostic]

    def get_row_label(self, row: str) -> str:
        labels = (table.row_labels[row] for table in self.tables if row in table.row_labels)
        return next(labels, row)

    def table(self, table_id: str) -> Table | None:
        return next((table for table in self.tables if table.id == table_id), None)
