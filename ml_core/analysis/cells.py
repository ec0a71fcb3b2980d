"""From jobs' scores to one cell: selecting the grid point, then summarizing its runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from statistics import fmean, stdev

from ml_core.analysis.grid_selection import average_by_grid_point, select_grid_point
from ml_core.analysis.report import Cell
from ml_core.pipeline.layout import CellLayout, Run
from ml_core.pipeline.scores import COLLAPSED, Scores, format_score_name

JobScores = Mapping[str, Scores]  # by job key, for finished jobs
GridPoint = tuple[int, str]


def group_by_grid_point(runs: Iterable[Run]) -> dict[GridPoint, list[Run]]:
    runs_by_point = defaultdict(list)
    for run in runs:
        runs_by_point[run.grid_point].append(run)
    return runs_by_point


def _collect_selection_scores(
    layout: CellLayout, runs: Iterable[Run], scores: JobScores
) -> list[tuple[GridPoint, float]]:
    if layout.select is None:
        return []
    return [
        (run.grid_point, scores[run.key][layout.select])
        for run in runs
        if layout.select in scores.get(run.key, {})
    ]


def compute_selection_means(
    layout: CellLayout, runs: Iterable[Run], scores: JobScores
) -> dict[GridPoint, float]:
    """Return the mean selection score of each grid point at which one of `runs` has finished."""
    return average_by_grid_point(_collect_selection_scores(layout, runs, scores))


def select_cell_point(
    layout: CellLayout, scores: JobScores, excluded_keys: Collection[str] = ()
) -> GridPoint:
    """Return the grid point that a cell reports.

    Exclusions do not apply to `selection_runs`, whose choice later jobs have already used.
    """
    runs = layout.selection_runs or [run for run in layout.runs if run.key not in excluded_keys]
    selection_scores = _collect_selection_scores(layout, runs, scores)
    if not selection_scores:
        return layout.runs[0].grid_point
    return select_grid_point(selection_scores)


def is_collapsed(layout: CellLayout, run_scores: Scores) -> bool:
    return bool(run_scores.get(format_score_name(layout.predictions or "", COLLAPSED)))


class RunGroup:
    """What the cells with the runs and the selection score of `layout` have in common.

    A row's cells usually read different scores of one grid, which is thus traversed only once.
    """

    def __init__(
        self, layout: CellLayout, scores: JobScores, excluded_keys: Collection[str]
    ) -> None:
        self.layout = layout
        self.scores = scores
        self.excluded_runs = [run for run in layout.runs if run.key in excluded_keys]
        included_runs = [run for run in layout.runs if run.key not in excluded_keys]
        finished_runs = [run for run in included_runs if run.key in scores]
        self.missing_count = len(included_runs) - len(finished_runs)
        self.grid_point = select_cell_point(layout, scores, excluded_keys)
        self.counted_runs = finished_runs
        if not layout.selection_runs:
            self.counted_runs = [run for run in finished_runs if run.grid_point == self.grid_point]

    def is_shared_by(self, layout: CellLayout) -> bool:
        return (
            layout.select == self.layout.select
            and layout.runs == self.layout.runs
            and layout.selection_runs == self.layout.selection_runs
        )

    @cached_property
    def finished_scores(self) -> list[Scores]:
        """The scores of every finished run, at any grid point and including excluded runs."""
        return [self.scores[run.key] for run in self.layout.runs if run.key in self.scores]

    @cached_property
    def score_name_sets(self) -> list[set[str]]:
        """The distinct sets of names among `finished_scores`, of which there is usually one."""
        return [set(names) for names in set(map(tuple, self.finished_scores))]

    @cached_property
    def has_replicates(self) -> bool:
        return len({run.replicate for run in self.layout.runs}) > 1

    @cached_property
    def is_imported(self) -> bool:
        return any(run.is_imported for run in self.layout.runs)

    @cached_property
    def is_selection_changed(self) -> bool:
        """Whether another grid point would be selected without the exclusions."""
        if not self.excluded_runs:
            return False
        return self.grid_point != select_cell_point(self.layout, self.scores)

    def build_cell(self, layout: CellLayout, by_replicate: bool) -> Cell:
        """Summarize the score of `layout`, which shares this group, at the selected grid point."""
        _, point_label = self.grid_point
        cell = Cell(
            row=layout.row, column=layout.column, point=point_label, missing=self.missing_count
        )
        values_by_unit = defaultdict(list)
        for run in self.counted_runs:
            run_scores = self.scores[run.key]
            if layout.score not in run_scores:
                continue
            cell.runs.append(run)
            unit = run.replicate if by_replicate else run.seed
            values_by_unit[unit].append(float(run_scores[layout.score]))
            if is_collapsed(layout, run_scores):
                cell.collapsed.append(run.key)
        set_cell_values(cell, {unit: fmean(values) for unit, values in values_by_unit.items()})
        return cell


def assign_run_groups(
    cells: Iterable[CellLayout], scores: JobScores, excluded_keys: Collection[str]
) -> list[tuple[CellLayout, RunGroup]]:
    """Pair each of `cells` with its group, which is the previous cell's where possible."""
    pairs = []
    group = None
    for cell in cells:
        if group is None or not group.is_shared_by(cell):
            group = RunGroup(cell, scores, excluded_keys)
        pairs.append((cell, group))
    return pairs


def build_cell(
    layout: CellLayout, scores: JobScores, excluded_keys: Collection[str], by_replicate: bool
) -> Cell:
    """Summarize the runs at the selected grid point, without those in `excluded_keys`.

    With `by_replicate`, each replicate gives one value, the mean of its runs. Otherwise each seed
    gives one.
    """
    return RunGroup(layout, scores, excluded_keys).build_cell(layout, by_replicate)


def average_cells(cells: Sequence[Cell], column: str) -> Cell:
    """Return the mean of one row's `cells`, for each replicate or seed that all of them have."""
    average = Cell(row=cells[0].row, column=column, missing=sum(cell.missing for cell in cells))
    average.collapsed = list(dict.fromkeys(key for cell in cells for key in cell.collapsed))
    units = set.intersection(*(set(cell.values) for cell in cells))
    set_cell_values(average, {unit: fmean(cell.values[unit] for cell in cells) for unit in units})
    return average


def set_cell_values(cell: Cell, values: dict[int, float]) -> None:
    cell.values = dict(sorted(values.items()))
    cell.mean = fmean(values.values()) if values else None
    cell.sd = stdev(values.values()) if len(values) > 1 else None
