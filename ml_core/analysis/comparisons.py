"""Estimating a contrast between arms, with the variance that its scope requires.

The variants of one arm share each replicate's random draws, so they are paired: their weighted sum
is taken within each replicate, and only different arms count as independent samples.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby

import numpy as np

from ml_core.analysis.bootstrap import DRAW_COUNT, ResampledScores, Resampler
from ml_core.analysis.cells import JobScores
from ml_core.analysis.report import Cell, Scope
from ml_core.analysis.significance import (
    INTERVAL_ALPHA,
    Interval,
    VarianceComponent,
    combine_arm_variances,
)
from ml_core.pipeline.layout import CellLayout, Contrast, Layout, Run, TableLayout

MIN_METHOD_REPLICATES = 3
ABOVE_CHANCE_STANDARD_ERRORS = 2
MIN_VARIANCE = 1e-18  # less is rounding error

NEEDS_SEEDS = "it needs at least two fine-tuning seeds"
NEEDS_REPLICATES = "fewer than three of its replicates count"
NEEDS_PREDICTIONS = "its predictions cannot be read"
NEEDS_VARIATION = "it needs several runs whose scores differ"

Unit = tuple[int, int]  # (replicate, seed); the seed is 0 where a unit is a whole replicate
CellWeights = dict[tuple[str, str], float]  # by (row, column)


@dataclass
class CellSample:
    """The counted runs of one finished cell."""

    layout: CellLayout
    cell: Cell
    scores: JobScores
    resampler: Resampler | None

    @cached_property
    def has_selected_point(self) -> bool:
        """Whether the cell's grid point was selected among several, by their scores."""
        grid_points = {run.grid_point for run in self.layout.runs}
        return bool(self.layout.selection_runs) or len(grid_points) > 1

    @cached_property
    def resampled(self) -> ResampledScores | None:
        if self.layout.predictions is None or self.resampler is None:
            return None
        return self.resampler([run.key for run in self.cell.runs], self.layout.predictions)

    @cached_property
    def values(self) -> np.ndarray:
        """[runs, 1 + DRAW_COUNT]: each run's score, then its score under each bootstrap draw."""
        run_scores = np.array([[self.scores[run.key][self.layout.score]] for run in self.cell.runs])
        if self.resampled is None:
            return run_scores.repeat(1 + DRAW_COUNT, axis=1)
        return np.hstack([run_scores, self.resampled.draws])

    @cached_property
    def replicate_means(self) -> dict[Unit, np.ndarray]:
        return self._average_by_unit(by_seed=False)

    @cached_property
    def seed_means(self) -> dict[Unit, np.ndarray]:
        return self._average_by_unit(by_seed=True)

    def _average_by_unit(self, by_seed: bool) -> dict[Unit, np.ndarray]:
        """Return the mean of `values` for each replicate or, with `by_seed`, each of its seeds."""
        indices_by_unit = defaultdict(list)
        for index, run in enumerate(self.cell.runs):
            indices_by_unit[run.replicate, run.seed if by_seed else 0].append(index)
        return {unit: self.values[rows].mean(axis=0) for unit, rows in indices_by_unit.items()}


@dataclass
class ArmEstimate:
    """The mean over runs of one arm's weighted sum of columns.

    Attributes:
        draws: [DRAW_COUNT]: `mean` under each bootstrap draw.
        run_variance: The variance of `mean` over reruns; None if the scope has no such source.
        overlap_variance: The part of `run_variance` that the variance of `draws` also contains,
            because runs differ on single examples.
    """

    mean: float
    unit_count: int
    draws: np.ndarray
    run_variance: VarianceComponent | None = None
    overlap_variance: float = 0
    untested_reason: str = ""


@dataclass
class ContrastEstimate:
    """A difference between arms. It can be tested unless it has an `untested_reason`."""

    difference: float
    unit_count: int
    scope: Scope
    untested_reason: str
    run_variance: VarianceComponent | None = None
    test_set_variance: VarianceComponent | None = None
    bootstrap_interval: Interval | None = None

    @property
    def components(self) -> list[VarianceComponent]:
        return list(filter(None, [self.run_variance, self.test_set_variance]))

    @property
    def test_set_sd(self) -> float | None:
        return math.sqrt(self.test_set_variance.variance) if self.test_set_variance else None


def determine_scope(layout: Layout, runs_by_arm: Mapping[str, Sequence[Sequence[Run]]]) -> Scope:
    """Return METHOD if each arm has enough independent replicates, given its runs in each cell."""
    for arm, cell_runs in runs_by_arm.items():
        replicates = set.intersection(*({run.replicate for run in runs} for runs in cell_runs))
        is_imported = any(run.is_imported for runs in cell_runs for run in runs)
        if (
            is_imported
            or arm in layout.shared_randomness
            or len(replicates) < MIN_METHOD_REPLICATES
        ):
            return Scope.CHECKPOINTS
    return Scope.METHOD


def compute_cell_weights(table: TableLayout, contrast: Contrast) -> dict[str, CellWeights]:
    """Return the weight of each cell in `contrast`, by arm. The arm of its first row is first."""
    column_weights = {column: 1 / len(contrast.columns) for column in contrast.columns}
    for column in contrast.versus_columns:
        column_weights[column] = -1 / len(contrast.versus_columns)
    weights_by_arm: dict[str, CellWeights] = defaultdict(dict)
    for row, row_weight in contrast.get_row_weights().items():
        for column, column_weight in column_weights.items():
            weights_by_arm[table.get_variant(row).arm][row, column] = row_weight * column_weight
    return weights_by_arm


def list_planned_runs(table: TableLayout, contrast: Contrast) -> dict[str, list[list[Run]]]:
    """Return, for each arm of `contrast`, the runs of its cells in `table`.

    Adjacent cells with the same runs give one list.
    """
    runs_by_arm = {}
    for arm, weights in compute_cell_weights(table, contrast).items():
        cell_runs = [cell.runs for cell in table.cells if (cell.row, cell.column) in weights]
        runs_by_arm[arm] = [runs for runs, _ in groupby(cell_runs)]
    return runs_by_arm


def _combine_columns(
    samples: Sequence[CellSample], weights: Sequence[float], by_seed: bool
) -> dict[Unit, np.ndarray]:
    """Return the weighted sum over `samples`, for each unit that all of them have."""
    columns = [sample.seed_means if by_seed else sample.replicate_means for sample in samples]
    units = sorted(set.intersection(*(set(column) for column in columns)))
    return {unit: np.dot(weights, [column[unit] for column in columns]) for unit in units}


def estimate_arm(
    samples: Sequence[CellSample], weights: Sequence[float], scope: Scope
) -> ArmEstimate | None:
    """Estimate the sum of one arm's `samples` times `weights`; None if they share no run.

    For METHOD, reruns redraw whole replicates. For CHECKPOINTS they redraw only the seeds within
    each replicate. If fine-tuned checkpoints have one seed each, the variance between them stands
    in for that, as an upper bound.
    """
    if scope is Scope.CHECKPOINTS:
        values_by_replicate = defaultdict(list)
        for (replicate, _), values in _combine_columns(samples, weights, by_seed=True).items():
            values_by_replicate[replicate].append(values)
        strata = [np.array(values) for values in values_by_replicate.values()]
        if any(len(stratum) > 1 for stratum in strata):
            return _estimate_stratified_mean(strata)

    replicate_values = np.array(list(_combine_columns(samples, weights, by_seed=False).values()))
    if len(replicate_values) == 0:
        return None
    is_random = scope is Scope.METHOD or any(sample.layout.is_fine_tuned for sample in samples)
    if is_random and len(replicate_values) > 1:
        return _estimate_stratified_mean([replicate_values])
    mean_values = replicate_values.mean(axis=0)
    return ArmEstimate(
        mean=float(mean_values[0]),
        unit_count=len(replicate_values),
        draws=mean_values[1:],
        untested_reason=NEEDS_SEEDS if is_random else "",
    )


def _estimate_stratified_mean(strata: Sequence[np.ndarray]) -> ArmEstimate:
    """Average the means of `strata`, each [units, 1 + DRAW_COUNT], pooling variance within them."""
    mean_values = np.mean([stratum.mean(axis=0) for stratum in strata], axis=0)
    residuals = np.concatenate([stratum - stratum.mean(axis=0) for stratum in strata])
    degrees_of_freedom = len(residuals) - len(strata)
    scale = sum(1 / len(stratum) for stratum in strata) / len(strata) ** 2 / degrees_of_freedom
    return ArmEstimate(
        mean=float(mean_values[0]),
        unit_count=len(residuals),
        draws=mean_values[1:],
        run_variance=VarianceComponent(scale * np.sum(residuals[:, 0] ** 2), degrees_of_freedom),
        overlap_variance=scale * residuals[:, 1:].var(axis=1).sum(),
    )


def estimate_contrast(
    layout: Layout, contrast: Contrast, samples: Mapping[tuple[str, str], CellSample]
) -> ContrastEstimate | None:
    """Estimate `contrast` from `samples` by (row, column); None if its columns share no run."""
    table = layout.find_table(contrast.table)
    assert table is not None
    weights_by_arm = compute_cell_weights(table, contrast)
    samples_by_arm = {
        arm: [samples[cell] for cell in weights] for arm, weights in weights_by_arm.items()
    }
    all_samples = [sample for arm_samples in samples_by_arm.values() for sample in arm_samples]
    counted_runs = {
        arm: [sample.cell.runs for sample in arm_samples]
        for arm, arm_samples in samples_by_arm.items()
    }
    scope = determine_scope(layout, counted_runs)
    has_lost_replicates = determine_scope(layout, list_planned_runs(table, contrast)) is not scope
    if _grid_points_differ(table, all_samples):
        scope = Scope.CHECKPOINTS  # an arm's replicates share the outcome of one noisy selection
    arms = []
    for arm, weights in weights_by_arm.items():
        arm_estimate = estimate_arm(samples_by_arm[arm], list(weights.values()), scope)
        if arm_estimate is None:
            return None
        arms.append(arm_estimate)

    estimate = ContrastEstimate(
        difference=sum(arm.mean for arm in arms),
        unit_count=min(arm.unit_count for arm in arms),
        scope=scope,
        untested_reason=next((arm.untested_reason for arm in arms if arm.untested_reason), ""),
    )
    if has_lost_replicates:  # or an exclusion would drop the variance between replicates
        estimate.untested_reason = NEEDS_REPLICATES
    run_variances = [arm.run_variance for arm in arms if arm.run_variance]
    if run_variances:
        estimate.run_variance = combine_arm_variances(run_variances)
    _add_test_set_variance(estimate, arms, all_samples)
    total_variance = sum(component.variance for component in estimate.components)
    if total_variance < MIN_VARIANCE and not estimate.untested_reason:
        estimate.untested_reason = NEEDS_VARIATION
    return estimate


def _grid_points_differ(table: TableLayout, samples: Sequence[CellSample]) -> bool:
    """Return whether two cells of a column differ in grid point, unless a sweep set both."""
    for first, second in combinations(samples, 2):
        if first.cell.column != second.cell.column or first.cell.point == second.cell.point:
            continue
        first_variant = table.get_variant(first.cell.row)
        has_same_values = first_variant.is_compatible(table.get_variant(second.cell.row).values)
        if has_same_values or first.has_selected_point or second.has_selected_point:
            return True
    return False


def _add_test_set_variance(
    estimate: ContrastEstimate, arms: Sequence[ArmEstimate], samples: Sequence[CellSample]
) -> None:
    if any(sample.layout.predictions and sample.resampled is None for sample in samples):
        estimate.untested_reason = NEEDS_PREDICTIONS
        return
    group_count = min(
        (sample.resampled.group_count for sample in samples if sample.resampled), default=0
    )
    if group_count < 2:
        return
    draws = np.sum([arm.draws for arm in arms], axis=0)
    low, high = np.quantile(draws, [INTERVAL_ALPHA / 2, 1 - INTERVAL_ALPHA / 2])
    estimate.bootstrap_interval = (float(low), float(high))
    variance = max(0, draws.var() - sum(arm.overlap_variance for arm in arms))
    variance *= (group_count + 1) / (group_count - 1)  # the Bayesian bootstrap's bias
    estimate.test_set_variance = VarianceComponent(variance, group_count - 1)


def has_learned(
    samples: Sequence[CellSample], chance_scores: Mapping[str, float], scope: Scope, sign: int
) -> bool:
    """Return whether one row's `samples` are neither all collapsed nor, on average, at chance.

    `chance_scores` is by column. `sign` is 1 if higher scores are better, and otherwise -1.
    """
    if all(len(sample.cell.collapsed) == len(sample.cell.runs) for sample in samples):
        return False
    if any(sample.cell.column not in chance_scores for sample in samples):
        return True
    arm = estimate_arm(samples, [1 / len(samples)] * len(samples), scope)
    assert arm is not None
    chance = np.mean([chance_scores[sample.cell.column] for sample in samples])
    variance = arm.draws.var() + (arm.run_variance.variance if arm.run_variance else 0)
    return bool(sign * (arm.mean - chance) > ABOVE_CHANCE_STANDARD_ERRORS * np.sqrt(variance))
