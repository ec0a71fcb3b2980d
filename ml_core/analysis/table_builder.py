"""From one table's layout and its jobs' scores to its cells, notes and comparisons."""

from collections import defaultdict
from collections.abc import Sequence

from ml_core.analysis.cells import RunGroup, assign_run_groups, average_cells
from ml_core.analysis.comparisons import CellSample, estimate_contrast, has_learned
from ml_core.analysis.exports.formatting import format_number
from ml_core.analysis.labels import STUDY_SEPARATOR
from ml_core.analysis.report import Cell, Comparison, Outcome, Scope, Table
from ml_core.analysis.significance import INTERVAL_ALPHA, compute_margin, compute_p_value
from ml_core.analysis.study_data import StudyData
from ml_core.pipeline.layout import AVERAGE_COLUMN, CellLayout, Contrast, TableLayout

MAX_LISTED_COLUMNS = 4  # in the name of a column that is their mean


class TableBuilder:
    """Builds `table`, the one that `table_layout` describes."""

    def __init__(self, study: StudyData, table_layout: TableLayout) -> None:
        self.layout = study.layout
        self.table_layout = table_layout
        self.scores = study.scores
        self.exclusions = study.exclusions
        self.sign = -1 if table_layout.higher_is_better is False else 1
        self.run_groups = assign_run_groups(table_layout.cells, study.scores, study.exclusions)
        self.by_replicate = any(group.has_replicates for _, group in self.run_groups)
        self.samples: dict[tuple[str, str], CellSample] = {}
        for cell_layout, group in self.run_groups:
            cell = group.build_cell(cell_layout, self.by_replicate)
            self.samples[cell.row, cell.column] = CellSample(
                layout=cell_layout, cell=cell, scores=study.scores, resampler=study.resampler
            )
        self.table = Table(
            **table_layout.model_dump(include={"id", "title", "metric", "split", "digits"}),
            higher_is_better=table_layout.higher_is_better,
            rows=table_layout.get_rows(),
            variants=table_layout.variants,
            columns=table_layout.get_columns(),
            column_metrics=table_layout.columns,
            cells=[sample.cell for sample in self.samples.values()],
            notes=[table_layout.note] if table_layout.note else [],
            unit=self._describe_unit(),
            published=table_layout.published,
            cited=table_layout.cited,
        )
        # The stored columns that each of the table's columns is the mean of.
        self.source_columns = {column: [column] for column in self.table.columns}
        self.chance_by_row: dict[str, dict[str, float]] = defaultdict(dict)
        self._add_chance_scores_and_notes()
        if table_layout.variants:
            self._remove_varying_chance_scores()
        if table_layout.average:
            self._add_average_column()

    def _describe_unit(self) -> str:
        if not self.by_replicate:
            return "seeds"
        arms = [self.table_layout.get_variant(row).arm for row in self.table_layout.get_rows()]
        shared_steps = {
            arm: step for arm, step in self.layout.shared_randomness.items() if arm in arms
        }
        if any(STUDY_SEPARATOR in arm for arm in shared_steps):
            # In a comparison of studies, what one study's replicates share is not true of all.
            clauses = [f"those of {arm} share {step}" for arm, step in shared_steps.items()]
            return f"replicates ({'; '.join(clauses)})"
        for arm in arms:
            if arm in shared_steps:
                return f"replicates, which share {shared_steps[arm]}"
        if self.layout.replicate_description:
            return f"replicates, each of which redraws {self.layout.replicate_description}"
        return "replicates"

    def _add_chance_scores_and_notes(self) -> None:
        notes = []
        for cell, group in self.run_groups:
            for run_scores in reversed(group.finished_scores if cell.chance else []):
                if cell.chance in run_scores:
                    self.table.chance[cell.column] = run_scores[cell.chance]
                    self.chance_by_row[cell.row][cell.column] = run_scores[cell.chance]
                    break
            notes += self._list_run_notes(cell, group)
            if group.is_selection_changed:
                notes.append(
                    f"Exclusions changed the grid point of {cell.row}; a kept model ignores them."
                )
        self.table.notes += dict.fromkeys(notes)

    def _list_run_notes(self, cell: CellLayout, group: RunGroup) -> list[str]:
        has_score_notes = any(
            cell.caveat in names or cell.score not in names for names in group.score_name_sets
        )
        notes = []
        for run in cell.runs if has_score_notes else group.excluded_runs:
            run_scores = self.scores.get(run.key, {})
            if cell.caveat in run_scores:
                notes.append(f"{cell.column}: {run_scores[cell.caveat]}.")
            elif run.key in self.scores and cell.score not in run_scores:
                notes.append(f"{cell.column}: a finished job has no score {cell.score}.")
            if run.key in self.exclusions:
                unit = f"replicate {run.replicate}" if self.by_replicate else f"seed {run.seed}"
                run_label = ", ".join(filter(None, [cell.row, unit, run.point]))
                notes.append(f"Excluded ({run_label}): {self.exclusions[run.key]}")
        return notes

    def _remove_varying_chance_scores(self) -> None:
        """Replace a column's chance score by a note, if a swept setting changes it."""
        for column in list(self.table.chance):
            scores = [chance[column] for chance in self.chance_by_row.values() if column in chance]
            low = format_number(min(scores), self.table.digits)
            high = format_number(max(scores), self.table.digits)
            if low != high:
                del self.table.chance[column]
                self.table.notes.append(f"{column}: chance is from {low} to {high}, by row.")

    def _add_average_column(self) -> None:
        """Average the columns that every row has, so that the rows' averages are comparable.

        An imported row that lacks one of them has no average, and changes no other row's.
        """
        all_columns = self.table_layout.get_columns()
        imported_rows = {cell.row for cell, group in self.run_groups if group.is_imported}
        measured_rows = set(self.table.rows) - imported_rows
        shared_columns = [
            column
            for column in all_columns
            if all((row, column) in self.samples for row in measured_rows)
        ]
        if len(shared_columns) < 2:
            return
        self._add_mean_column(AVERAGE_COLUMN, shared_columns)
        if shared_columns != all_columns:
            self.table.notes.append(
                f"The average is over the columns that all rows have: {', '.join(shared_columns)}."
            )

    def _add_mean_column(self, name: str, columns: list[str]) -> None:
        self.source_columns[name] = columns
        self.table.averaged_columns[name] = columns
        self.table.columns.append(name)
        for row in self.table.rows:
            if all((row, column) in self.samples for column in columns):
                cells = [self.samples[row, column].cell for column in columns]
                self.table.cells.append(average_cells(cells, name))
        if all(column in self.table.chance for column in columns):
            chance_total = sum(self.table.chance[column] for column in columns)
            self.table.chance[name] = chance_total / len(columns)

    def ensure_column(self, columns: list[str]) -> str:
        """Return the name of the column that shows the mean of `columns`, adding it if needed."""
        for name, source_columns in self.source_columns.items():
            if set(source_columns) == set(columns):
                return name
        name = f"mean of {len(columns)}"
        if len(columns) <= MAX_LISTED_COLUMNS or name in self.source_columns:
            name = f"mean({', '.join(columns)})"
        else:
            self.table.notes.append(f"The {name} is over {', '.join(columns)}.")
        self._add_mean_column(name, columns)
        return name

    def _get_samples(self, contrast: Contrast) -> list[CellSample]:
        return [
            self.samples[row, column]
            for row in contrast.get_row_weights()
            for column in contrast.columns + contrast.versus_columns
        ]

    def is_finished(self, contrast: Contrast) -> bool:
        return not any(sample.cell.missing for sample in self._get_samples(contrast))

    def has_scores(self, contrast: Contrast) -> bool:
        """Return whether all cells of `contrast` are finished and have a number."""
        samples = self._get_samples(contrast)
        return self.is_finished(contrast) and all(sample.cell.runs for sample in samples)

    def add_comparison(self, contrast: Contrast, is_primary: bool) -> Comparison | None:
        """Add `contrast` to the table, unless one of its cells is unfinished or has no score.

        A primary comparison that could be significant is left INCONCLUSIVE, until Holm's
        correction over the whole report decides it.
        """
        column = self.ensure_column(contrast.columns)
        versus = self.ensure_column(contrast.versus_columns) if contrast.versus_columns else ""
        if not self.has_scores(contrast):
            return None
        samples = self._get_samples(contrast)
        if not contrast.other:
            return self._add_stored_test(samples[0])
        estimate = estimate_contrast(self.layout, contrast, self.samples)
        if estimate is None:
            return None
        comparison = Comparison(
            row=contrast.row,
            other=contrast.other,
            column=column,
            versus=versus,
            difference=estimate.difference,
            n=estimate.unit_count,
            scope=estimate.scope,
            is_primary=is_primary,
            bootstrap=estimate.bootstrap_interval,
            test_set_sd=estimate.test_set_sd,
            untested_reason=estimate.untested_reason,
        )
        if contrast.trend:
            comparison.trend = contrast.trend.description
            comparison.trend_rows = list(contrast.trend.weights)
        if not estimate.untested_reason:
            margin = compute_margin(estimate.components, INTERVAL_ALPHA)
            comparison.interval = (estimate.difference - margin, estimate.difference + margin)
        if not self._has_either_arm_learned(contrast, samples, estimate.scope):
            comparison.outcome = Outcome.NOTHING_LEARNED
        elif is_primary and estimate.untested_reason:
            comparison.outcome = Outcome.UNTESTED
        elif is_primary:
            comparison.outcome = Outcome.INCONCLUSIVE
            comparison.p = compute_p_value(estimate.difference, estimate.components)
        self.table.comparisons.append(comparison)
        return comparison

    def _has_either_arm_learned(
        self, contrast: Contrast, samples: Sequence[CellSample], scope: Scope
    ) -> bool:
        return any(
            has_learned(
                samples=[sample for sample in samples if sample.cell.row == row],
                chance_scores=self.table.chance | self.chance_by_row[row],
                scope=scope,
                sign=self.sign,
            )
            for row in contrast.get_row_weights()
        )

    def _add_stored_test(self, sample: CellSample) -> Comparison:
        """Add the primary comparison whose p-value a job computed over whole replicates."""
        assert sample.cell.mean is not None
        p_value = self.scores[sample.cell.runs[0].key].get(sample.layout.p_value or "")
        untested_reason = "it needs more replicates" if p_value is None else ""
        if self.exclusions:
            p_value = None
            untested_reason = "its job cannot omit the excluded runs"
        comparison = Comparison(
            row=sample.cell.row,
            other="",
            column=sample.cell.column,
            difference=sample.cell.mean,
            n=len({run.replicate for run in self.layout.list_treatment_runs()}),
            scope=Scope.METHOD,
            is_primary=True,
            p=p_value,
            outcome=Outcome.UNTESTED if p_value is None else Outcome.INCONCLUSIVE,
            untested_reason=untested_reason,
        )
        self.table.comparisons.append(comparison)
        return comparison

    def get_baseline(self, row: str, selected_baseline: str | None) -> str | None:
        """Return the baseline of `row`: the one that the reader selected, or else its own.

        A selected arm that has variants is taken at the values of `row`.
        """
        if selected_baseline is None or selected_baseline == self.layout.baseline:
            return self.layout.get_baseline(self.table_layout, row)
        rows = self.table_layout.find_rows(selected_baseline, self.table.get_variant(row).values)
        return rows[0] if len(rows) == 1 else selected_baseline

    def record_baselines(self, selected_baseline: str | None) -> None:
        """Store the baselines of a table with variants, whose plots show the differences."""
        if not (self.table.variants and self.table_layout.has_comparisons):
            return
        for row in self.table.rows:
            baseline = self.get_baseline(row, selected_baseline)
            if baseline and baseline != row and baseline in self.table.rows:
                self.table.baselines[row] = baseline

    def _group_finished_cells(self, selected_baseline: str | None) -> list[list[Cell]]:
        """Group the finished cells that have a column and a baseline in common."""
        groups = defaultdict(list)
        for cell in self.table.cells:
            if cell.mean is not None and not cell.missing:
                groups[cell.column, self.get_baseline(cell.row, selected_baseline)].append(cell)
        return list(groups.values())

    def mark_best_cells(self, selected_baseline: str | None) -> None:
        if self.table_layout.higher_is_better is None:
            return
        for cells in self._group_finished_cells(selected_baseline):
            signed_means = [self.sign * (cell.mean or 0) for cell in cells]
            for cell, signed_mean in zip(cells, signed_means, strict=True):
                cell.best = signed_mean == max(signed_means) and signed_mean > min(signed_means)

    def list_row_pairs(self, selected_baseline: str | None) -> list[tuple[Cell, Cell]]:
        """Pair each finished cell with its baseline, and each treatment with the other arms."""
        if not self.table_layout.has_comparisons:
            return []
        pairs = []
        for cells in self._group_finished_cells(selected_baseline):
            baseline = self.get_baseline(cells[0].row, selected_baseline)
            arm_cells = [cell for cell in cells if cell.row != baseline]
            pairs += [
                (cell, other) for cell in arm_cells for other in cells if other.row == baseline
            ]
            pairs += [
                (cell, other)
                for cell in arm_cells
                for other in arm_cells
                if self._is_treatment_and_rival(cell.row, other.row)
            ]
        return pairs

    def _is_treatment_and_rival(self, row: str, other_row: str) -> bool:
        """Return whether only `row` is a treatment, and both are at the same values."""
        variant = self.table.get_variant(row)
        other = self.table.get_variant(other_row)
        treatments = self.layout.treatments
        if variant.arm not in treatments or other.arm in treatments:
            return False
        return variant.is_compatible(other.values)

    def _shares_runs(self, row: str, other_row: str, column: str) -> bool:
        """Return whether both rows show a score of the same job in `column`."""
        for source_column in self.source_columns[column]:
            first = self.samples[row, source_column]
            second = self.samples[other_row, source_column]
            shared_keys = {run.key for run in first.cell.runs}
            shared_keys &= {run.key for run in second.cell.runs}
            if shared_keys and first.layout.score == second.layout.score:
                return True
        return False

    def add_exploratory_comparisons(self, selected_baseline: str | None) -> None:
        primary_keys = {
            (comparison.row, comparison.other, comparison.column)
            for comparison in self.table.comparisons
            if not comparison.is_interaction
        }
        for cell, other in self.list_row_pairs(selected_baseline):
            is_primary = (cell.row, other.row, cell.column) in primary_keys
            if not is_primary and not self._shares_runs(cell.row, other.row, cell.column):
                contrast = Contrast(
                    table=self.table.id,
                    row=cell.row,
                    other=other.row,
                    columns=self.source_columns[cell.column],
                )
                self.add_comparison(contrast, is_primary=False)
