"""From a layout and its jobs' scores to the report."""

from collections.abc import Collection, Sequence

from ml_core.analysis import marks, verdict
from ml_core.analysis.report import Comparison, Outcome, Report, Table
from ml_core.analysis.significance import adjust_holm, get_look_alpha
from ml_core.analysis.steps_to_baseline import build_steps_table, derive_steps_layout
from ml_core.analysis.study_data import StudyData
from ml_core.analysis.table_builder import TableBuilder
from ml_core.pipeline.primary_comparisons import get_primary_comparisons


def build_report(
    study: StudyData,
    *,
    baseline: str | None = None,
    explored_tables: Collection[str] | None = None,
    two_sd_marks: bool = False,
) -> Report:
    """Build the tables of `study`, and test its primary comparisons.

    Args:
        baseline: The row that exploratory comparisons use, if not the layout's.
        explored_tables: The ids of the tables that get exploratory comparisons; None for all.
            These read the predictions of every cell.
        two_sd_marks: Marks cells by the rule of Muraoka et al., and not by the findings.
    """
    layout = study.layout
    builders = {table.id: TableBuilder(study, table) for table in layout.tables}
    contrasts = get_primary_comparisons(layout)
    comparisons = [
        builders[contrast.table].add_comparison(contrast, is_primary=True) for contrast in contrasts
    ]
    signs = [builders[contrast.table].sign for contrast in contrasts]
    _decide_outcomes(comparisons, signs, get_look_alpha(layout.look_number))

    for table_id, builder in builders.items():
        if builder.table.comparisons:  # so far, only the primary ones
            warnings = verdict.list_design_warnings(layout)
            notes = " ".join(builder.table.notes)
            builder.table.notes += [warning for warning in warnings if warning not in notes]
        builder.record_baselines(baseline)
        builder.mark_best_cells(baseline)
        if two_sd_marks:
            baseline_pairs = [
                (cell, other)
                for cell, other in builder.list_row_pairs(baseline)
                if other.row == builder.get_baseline(cell.row, baseline)
            ]
            marks.mark_two_sd_leads(builder.table, baseline_pairs)
        else:
            marks.mark_findings(builder.table)
        if explored_tables is None or table_id in explored_tables:
            builder.add_exploratory_comparisons(baseline)
        builder.table.comparison_note = verdict.describe_comparisons(builder.table, layout)

    report = Report(
        tables=[table for builder in builders.values() for table in _list_tables(builder)],
        baseline=baseline or layout.baseline,
    )
    verdict.add_verdict(report, layout)
    for contrast, comparison in zip(contrasts, comparisons, strict=True):
        if comparison is None:
            report.pending_comparison_count += 1
            is_finished = builders[contrast.table].is_finished(contrast)
            reason = "No score to compare" if is_finished else "Unfinished"
            report.limits.append(f"{reason}: {contrast}.")
    return report


def _list_tables(builder: TableBuilder) -> list[Table]:
    """Return the table of `builder`, and then any that derives from it."""
    steps_layout = derive_steps_layout(builder.table_layout)
    if steps_layout is None:
        return [builder.table]
    return [builder.table, build_steps_table(builder.table, steps_layout)]


def _decide_outcomes(
    comparisons: Sequence[Comparison | None], signs: Sequence[int], alpha: float
) -> None:
    """Apply Holm's correction to the primary comparisons.

    One that has no p-value stays in the family with p = 1, so that a claim made while a study
    runs still holds when it ends.
    """
    p_values = [
        1.0 if comparison is None or comparison.p is None else comparison.p
        for comparison in comparisons
    ]
    for comparison, sign, adjusted in zip(comparisons, signs, adjust_holm(p_values), strict=True):
        if comparison is None or comparison.p is None:
            continue
        comparison.holm = adjusted
        if adjusted < alpha:
            is_gain = sign * comparison.difference > 0 or not comparison.other
            comparison.outcome = Outcome.BETTER if is_gain else Outcome.WORSE
