"""What a report shows, and from which jobs' scores. A study stores its layout at launch."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date

from pydantic import BaseModel

from ml_core.pipeline.variants import RowVariant, VariantValues, format_row_label

AVERAGE_COLUMN = "average"


class Run(BaseModel):
    """One job's contribution to a cell.

    Attributes:
        replicate: Identifies one draw of everything random in the row's pipeline.
        seed: Identifies a run within its replicate, such as a fine-tuning seed.
        point_index: The grid point's index in its grid.
        point: The grid point's label.
        source_keys: The runs that this one scores again. Excluding any of them excludes it.
        is_imported: Whether it scores predictions that were made outside Vokenlab.
    """

    key: str
    seed: int = 0
    replicate: int = 0
    point_index: int = 0
    point: str = ""
    source_keys: list[str] = []
    is_imported: bool = False

    @property
    def grid_point(self) -> tuple[int, str]:
        return self.point_index, self.point


class CellLayout(BaseModel):
    """One number of a table.

    `score`, `select`, `chance`, `caveat` and `p_value` are names among each job's scores.

    Attributes:
        select: The score whose mean selects the grid point; higher is better.
        selection_runs: If the grid point was selected once, the runs that selected it. `runs` are
            then all at that point. Otherwise `runs` cover the whole grid.
        predictions: The name of the per-example results in each job's output.
        caveat: A sentence that the table must show.
        p_value: For a number that is itself a comparison, the p-value that its job computed.
        scale: Cells with different values cannot be subtracted, as losses under two vocabularies.
        is_fine_tuned: Whether each run trains a checkpoint further, so that a finding about the
            checkpoint needs several runs.
    """

    row: str
    column: str
    score: str
    runs: list[Run]
    select: str | None = None
    selection_runs: list[Run] = []
    chance: str | None = None
    predictions: str | None = None
    caveat: str | None = None
    p_value: str | None = None
    scale: str = ""
    is_fine_tuned: bool = False


def serialize_cells(cells: Iterable[CellLayout]) -> str:
    """Return text that is equal for two rows exactly if their `cells` show the same scores."""
    return "\n".join(sorted(cell.model_dump_json(exclude={"row"}) for cell in cells))


class Published(BaseModel):
    """A paper's own results, which take part in no comparison."""

    source: str
    rows: dict[str, dict[str, tuple[float, float | None]]]  # row -> column -> (mean, sd)

    def select_columns(self, columns: Collection[str]) -> "Published | None":
        """Return the results in `columns`, or None if there are none."""
        rows = {}
        for row, results in self.rows.items():
            selected = {column: value for column, value in results.items() if column in columns}
            if selected:
                rows[row] = selected
        return Published(source=self.source, rows=rows) if rows else None


def parse_published_table(source: str, columns: list[str], rows: dict[str, str]) -> Published:
    """Parse `rows` that are written as in print, with `-` for no value: `77.5±0.25 39.2 -`."""
    parsed_rows: dict[str, dict[str, tuple[float, float | None]]] = {}
    for row, line in rows.items():
        parsed_rows[row] = {}
        for column, text in zip(columns, line.split(), strict=True):
            if text != "-":
                mean, _, sd = text.partition("±")
                parsed_rows[row][column] = (float(mean), float(sd) if sd else None)
    return Published(source=source, rows=parsed_rows)


class TableLayout(BaseModel):
    """One table of a report.

    Attributes:
        columns: (metric, split) by column, for columns that have their own.
        higher_is_better: None for a table that only describes.
        compares: Whether rows are compared with their baseline.
        baselines: By row, for rows whose baseline is not the study's.
        variants: By row, for rows that show an arm at particular values. See `add_variant_row`.
        average: Adds a column with the mean over columns, taken for each replicate first.
        generated: Whether the table is scored on generated data.
        cited: Numbers that the study's settings cite. Unlike `published`, they are always shown.
        primary_columns: The default primary comparisons are on the mean of these columns.
        is_exploratory: Whether the table can have no primary comparison, and is not pooled.
    """

    id: str
    title: str
    metric: str = ""
    split: str = ""
    columns: dict[str, tuple[str, str]] = {}
    cells: list[CellLayout] = []
    note: str = ""
    digits: int = 2
    higher_is_better: bool | None = True
    compares: bool = True
    baselines: dict[str, str] = {}
    variants: dict[str, RowVariant] = {}
    average: bool = False
    generated: bool = False
    published: Published | None = None
    cited: list[Published] = []
    primary_columns: list[str] = []
    is_exploratory: bool = False

    @property
    def has_comparisons(self) -> bool:
        return self.compares and self.higher_is_better is not None

    def get_rows(self) -> list[str]:
        return list(dict.fromkeys(cell.row for cell in self.cells))

    def get_columns(self, row: str | None = None) -> list[str]:
        """Return the columns of `row`, or of the whole table."""
        return list(dict.fromkeys(cell.column for cell in self.cells if row in (None, cell.row)))

    def list_row_cells(self, row: str) -> list[CellLayout]:
        return [cell for cell in self.cells if cell.row == row]

    def get_cell(self, row: str, column: str) -> CellLayout | None:
        return next((cell for cell in self.cells if (cell.row, cell.column) == (row, column)), None)

    def get_variant(self, row: str) -> RowVariant:
        """Return the arm and values of `row`. A row without a variant is an arm, with no values."""
        return self.variants.get(row) or RowVariant(arm=row)

    def find_rows(self, arm: str, values: VariantValues) -> list[str]:
        """Return the row that shows `arm` at `values`.

        If `arm` depends on settings that `values` lacks, return a row for each of their values.
        """
        variants = {
            row: variant
            for row, variant in self.variants.items()
            if variant.arm == arm and variant.is_compatible(values)
        }
        determined_rows = [row for row in variants if variants[row].values.keys() <= values.keys()]
        if determined_rows:
            return [max(determined_rows, key=lambda row: len(variants[row].values))]
        if any(cell.row == arm for cell in self.cells):
            return [arm]
        return list(variants)

    def list_arm_rows(self, arm: str) -> list[str]:
        return [row for row in self.get_rows() if self.get_variant(row).arm == arm]

    def add_variant_row(self, arm: str, values: VariantValues) -> str:
        """Register the row that shows `arm` at `values`, and return its label."""
        row = format_row_label(arm, values)
        if values:
            self.variants[row] = RowVariant(arm=arm, values=values)
        return row

    def set_column_metric(self, column: str, metric: str, split: str) -> None:
        """Set the metric and split of `column`, and of the table if all columns agree."""
        self.columns[column] = (metric, split)
        metrics, splits = zip(*self.columns.values(), strict=True)
        self.metric = metric if len(set(metrics)) == 1 else ""
        self.split = split if len(set(splits)) == 1 else ""

    def add_note(self, sentence: str) -> None:
        if sentence not in self.note:
            self.note = f"{self.note} {sentence}".strip()

    def add(self, cell: CellLayout) -> None:
        """Add `cell`, or add its runs to the existing cell of its row and column."""
        existing_cell = self.get_cell(cell.row, cell.column)
        if existing_cell is None:
            self.cells.append(cell)
        else:
            existing_cell.runs += cell.runs


class FigureLayout(BaseModel):
    """One figure of a report, drawn by the `FigureKind` whose name is `id`."""

    id: str
    title: str
    panels: dict[str, str]  # arm -> the key of the job that wrote the panel's data


class Trend(BaseModel):
    """How the difference between two arms changes with a setting: a weighted sum of rows.

    Attributes:
        declaration: The text after `over` in the `primary_comparisons` setting.
        description: The unit of the sum, such as "per doubling of vokens".
        weights: By row. A row that is the same at every value cancels, and is absent.
    """

    declaration: str
    description: str
    weights: dict[str, float]


class Contrast(BaseModel):
    """`row` minus `other`, on the mean of `columns` of one table.

    With `versus_columns` it is an interaction: that difference, minus the same difference on the
    mean of `versus_columns`. Without `other`, it is the test that a cell's job computed. With a
    `trend`, `row` and `other` are labels that omit the trend's setting, and need not be rows.
    """

    table: str
    row: str
    other: str = ""
    columns: list[str]
    versus_columns: list[str] = []
    trend: Trend | None = None

    def get_row_weights(self) -> dict[str, float]:
        """Return the weight of each row that the contrast reads."""
        if self.trend:
            return self.trend.weights
        return {self.row: 1, self.other: -1} if self.other else {self.row: 1}

    def __str__(self) -> str:
        """Return the contrast in the syntax of the `primary_comparisons` setting."""
        rows = f"{self.row} vs {self.other}" if self.other else self.row
        text = f"{self.table}: {rows} on {' + '.join(self.columns)}"
        if self.versus_columns:
            text += f" vs {' + '.join(self.versus_columns)}"
        if self.trend:
            text += f" over {self.trend.declaration}"
        return text


class DeclarationChange(BaseModel):
    """A launch that replaced the primary comparisons of an earlier launch."""

    day: date
    username: str
    previous_comparisons: list[Contrast]


class Layout(BaseModel):
    """A report's tables and figures, and the design of its verdict.

    Attributes:
        treatments: The grounded arms, which the verdict is about.
        controls: By treatment, the arms that remove its images and nothing else.
        primary_comparisons: The tested family. None if the study was launched without one, in
            which case the default applies.
        look_number: 1, plus the number of times that a verdict was seen on other replicates.
        replicate_description: What a replicate redraws: "the Vokenizer and pretraining".
        shared_randomness: By arm, a random step that its replicates have in common. Findings on
            such an arm are about checkpoints, however many replicates there are.
        limit: What the verdict cannot claim.
        curves: Keys of the jobs whose curves the study shows together.
        curve_variants: By key of `curves`. The curves of jobs with equal variants are averaged.
        outputs: Job keys by name, for the outputs that pages and exports open.
        output_values: By name in `outputs`, the swept values that the output was made at.
    """

    tables: list[TableLayout] = []
    figures: list[FigureLayout] = []
    treatments: list[str] = []
    baseline: str | None = None
    controls: dict[str, list[str]] = {}
    primary_comparisons: list[Contrast] | None = None
    declaration_changes: list[DeclarationChange] = []
    look_number: int = 1
    replicate_description: str = ""
    shared_randomness: dict[str, str] = {}
    limit: str = ""
    curves: list[str] = []
    curve_variants: dict[str, RowVariant] = {}
    outputs: dict[str, str] = {}
    output_values: dict[str, VariantValues] = {}

    def add_curves(self, key: str, arm: str, values: VariantValues | None = None) -> None:
        """Show the curves of the job `key`, as one replicate of `arm` at `values`."""
        self.curves.append(key)
        self.curve_variants[key] = RowVariant(arm=arm, values=values or {})

    def attach_published(self, results: Mapping[str, Published]) -> None:
        """Offer a paper's `results`, by table id, beside the tables that measure the same."""
        for table in self.tables:
            if table.id in results and not table.generated:
                columns = [*table.get_columns(), AVERAGE_COLUMN]
                table.published = results[table.id].select_columns(columns)

    def find_table(self, table_id: str) -> TableLayout | None:
        return next((table for table in self.tables if table.id == table_id), None)

    def table(self, table: TableLayout) -> TableLayout:
        """Return the table with the id of `table`, adding `table` if there is none."""
        existing_table = self.find_table(table.id)
        if existing_table is not None:
            return existing_table
        self.tables.append(table)
        return table

    def list_treatment_runs(self) -> list[Run]:
        return [
            run
            for table in self.tables
            for cell in table.cells
            if table.get_variant(cell.row).arm in self.treatments
            for run in cell.runs
        ]

    def get_baseline(self, table: TableLayout, row: str) -> str | None:
        """Return the row that `row` is compared with: its baseline, at its values."""
        if row in table.baselines or not table.variants or self.baseline is None:
            return table.baselines.get(row, self.baseline)
        baseline_rows = table.find_rows(self.baseline, table.get_variant(row).values)
        return baseline_rows[0] if baseline_rows else self.baseline

    def list_controls(self, table: TableLayout, row: str) -> list[str]:
        """Return the controls of `row` at its values. One that `table` lacks keeps its name."""
        variant = table.get_variant(row)
        return [
            control_row
            for control in self.controls.get(variant.arm, [])
            for control_row in table.find_rows(control, variant.values) or [control]
        ]
