"""Several studies side by side, and pooled."""

import pytest

from ml_core.analysis.merging import merge_studies, pool_studies
from ml_core.analysis.report import Outcome, Scope
from ml_core.analysis.report_builder import build_report
from ml_core.errors import UserError
from tests.support.reports import create_study


def assign_distinct_keys(study, row="llm"):
    """Make the runs of `row` other jobs than those of another study with the same rows."""
    for cell in study.layout.tables[0].list_row_cells(row):
        for run in cell.runs:
            study.scores[f"other {run.key}"] = study.scores.pop(run.key)
            run.key = f"other {run.key}"


def test_merge_compares_only_columns_of_the_same_metric_and_split():
    studies = {
        name: create_study({"llm": {"en": [1, 2]}}, unit="seed", metric="F1", split=split)
        for name, split in (("a", "test"), ("b", "test"), ("c", "dev"))
    }
    assign_distinct_keys(studies["b"])
    (table,) = build_report(merge_studies(studies, None)).tables
    cells = [(cell.row, cell.column) for cell in table.cells]
    assert cells == [("a / llm", "en"), ("b / llm", "en"), ("c / llm", "en (c)")]
    (comparison,) = table.comparisons
    assert (comparison.row, comparison.other) == ("b / llm", "a / llm")
    assert comparison.outcome is Outcome.EXPLORATORY


def test_merge_shows_a_shared_baseline_once():
    studies = {
        name: create_study({"llm": {"en": [1, 2, 3]}, "vlm": {"en": scores}})
        for name, scores in (("a", [4, 5, 6]), ("b", [7, 8, 9]))
    }
    assign_distinct_keys(studies["b"], "vlm")
    (table,) = build_report(merge_studies(studies, None)).tables
    assert table.rows == ["a / llm", "a / vlm", "b / vlm"]
    assert table.notes == ["b / llm is the same runs as a / llm."]
    differences = {entry.rows_label: entry.difference for entry in table.comparisons}
    assert differences == {"a / vlm − a / llm": 3, "b / vlm − a / llm": 6}


def test_merge_does_not_test_a_row_against_some_of_its_runs():
    studies = {"a": select_replicates([0, 1, 2]), "b": select_replicates([0, 1, 2, 3])}
    (table,) = build_report(merge_studies(studies, None)).tables
    assert len(table.rows) == 4
    assert [entry.row for entry in table.comparisons] == ["a / vlm", "b / vlm"]


def test_merge_keeps_an_exclusion_within_its_study():
    studies = {name: create_study({"llm": {"en": [1, 3, 50]}}) for name in ("original", "clone")}
    studies["clone"].exclusions = {"llm en 2": "diverged"}
    (table,) = build_report(merge_studies(studies, None)).tables
    assert [cell.mean for cell in table.cells] == [18, 2]


def select_replicates(replicates):
    study = create_study({"llm": {"ur": [1, 2, 3, 2]}, "vlm": {"ur": [51, 52, 53, 52]}})
    for cell in study.layout.tables[0].cells:
        cell.runs = [run for run in cell.runs if run.replicate in replicates]
    return study


def test_pool_counts_a_shared_replicate_once_and_each_verdict_as_a_look():
    pooled = pool_studies([select_replicates([0, 1]), select_replicates([1, 2, 3])], None)
    ((_, comparison),) = build_report(pooled).primary_comparisons
    assert (comparison.n, comparison.scope, pooled.layout.look_number) == (4, Scope.METHOD, 3)


def test_pool_refuses_different_jobs_for_one_replicate():
    first = select_replicates([0, 1])
    second = select_replicates([1, 2])
    second.layout.tables[0].cells[0].runs[0].key = "another version"
    with pytest.raises(UserError, match="replicate 1 of llm is a different job"):
        pool_studies([first, second], None)


def test_merge_names_the_arm_whose_replicates_share_a_step():
    studies = {name: create_study({"vlm": {"en": [1, 2, 3]}}) for name in ("a", "b")}
    assign_distinct_keys(studies["b"], "vlm")
    studies["a"].layout.shared_randomness = {"vlm": "one Vokenizer"}
    (table,) = build_report(merge_studies(studies, None)).tables
    assert table.unit == "replicates (those of a / vlm share one Vokenizer)"
