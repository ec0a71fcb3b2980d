"""A report's main finding and its comparisons in plain sentences, and its labels for people."""

import pytest

from ml_core.analysis.forest import build_forest_panels
from ml_core.analysis.headline import describe_attribution, describe_headline, describe_result
from ml_core.analysis.labels import apply_report_style
from ml_core.analysis.report_builder import build_report
from ml_core.analysis.score_chart import build_score_charts
from ml_core.pipeline.report_style import ReportStyle
from tests.support.reports import create_scores, create_study

STYLE = ReportStyle(
    get_arm_titles=lambda: {"llm": "Text only", "vlm": "Vokens"}, diagnostic_tables=("t",)
)


def create_controlled_study(llm, vlm, control, **options):
    means = {"llm": llm, "vlm": vlm, "control": control}
    values = {row: {"ur": create_scores(mean, 1, 5)} for row, mean in means.items()}
    study = create_study(values, **options)
    study.layout.controls = {"vlm": ["control"]}
    return study


def build_labeled_report(study, languages=("sw", "ur")):
    report = build_report(study)
    apply_report_style(report, STYLE, terms={"llm": "The baseline."}, languages=languages)
    return report


@pytest.mark.parametrize(
    ("control_mean", "expected_ending"),
    [
        (11, "and beats its control, so the images contribute."),
        (19.9, "but is not shown to beat its control, so the gain cannot be attributed"),
        (30, "but is worse than its control, so the gain cannot be attributed"),
    ],
)
def test_headline_states_a_gain_with_the_outcome_of_its_control(control_mean, expected_ending):
    headline = describe_headline(
        build_labeled_report(create_controlled_study(10, 20, control_mean))
    )
    opening = "Vokens (vlm) is better than Text only (llm) by 10.00 on T (Urdu), "
    assert headline.startswith(opening + expected_ending)


def test_headline_attributes_nothing_while_a_control_is_unfinished():
    study = create_controlled_study(10, 20, 11)
    del study.scores["control ur 0"]
    assert describe_headline(build_report(study)).endswith(
        "but no control shows that the images are the cause; "
        "other primary comparisons: 1 with no result yet."
    )


def test_headline_limits_a_finding_to_its_checkpoints():
    headline = describe_headline(build_report(create_controlled_study(10, 20, 11, unit="seed")))
    assert "for these checkpoints only" in headline
    assert "images contribute" not in headline


def test_headline_of_a_null_result_is_inconclusive():
    assert describe_headline(build_report(create_controlled_study(10, 10.2, 10.1))) == (
        "vlm against llm is inconclusive on T (ur); other primary comparisons: 1 inconclusive."
    )


def test_headline_counts_the_comparisons_that_contradict_it():
    means = {"llm": {"sw": 20, "ur": 10, "th": 5}, "vlm": {"sw": 10, "ur": 20, "th": 5.1}}
    values = {
        row: {column: create_scores(mean, 1, 5) for column, mean in columns.items()}
        for row, columns in means.items()
    }
    report = build_report(create_study(values, primary=["vlm on sw", "vlm on ur", "vlm on th"]))
    report.is_generated = True
    assert describe_headline(report) == (
        "On generated data: vlm is better than llm by 10.00 on T (ur); "
        "other primary comparisons: 1 worse, 1 inconclusive."
    )


def test_report_without_a_finished_comparison_has_no_headline():
    study = create_controlled_study(10, 20, 11)
    del study.scores["vlm ur 0"]
    assert describe_headline(build_report(study)) is None


def test_result_of_a_loss_names_the_lower_arm_as_better():
    study = create_controlled_study(20, 10, 10.1, higher_is_better=False)
    gain, null_result = [describe_result(*pair) for pair in build_report(study).primary_comparisons]
    assert gain == "vlm is better than llm by 10.00 on ur."
    assert null_result.startswith("vlm against control is inconclusive on ur. Any gain is under 1.")


def test_forest_plot_places_zero_differences_and_intervals_on_one_axis():
    (panel,) = build_forest_panels(build_report(create_controlled_study(10, 20, 25)))
    ticks = {label: position for position, label in panel.ticks}
    gain, loss = panel.rows
    assert (loss.position, panel.zero_position, gain.position) == (
        ticks["−5"],
        ticks["0"],
        ticks["+10"],
    )
    percent_per_point = (ticks["+10"] - ticks["0"]) / 10
    expected = [ticks["0"] + bound * percent_per_point for bound in gain.comparison.interval]
    assert gain.interval_positions == pytest.approx(expected, abs=0.05)
    assert 0 < loss.interval_positions[0] < gain.interval_positions[1] < 100


def test_score_chart_shows_means_sds_and_replicates_of_finished_cells():
    study = create_controlled_study(10, 20, 25, chance=2)
    del study.scores["control ur 0"]
    (figure,) = build_score_charts(build_labeled_report(study).tables[0])
    _, _, replicates, means, chance = figure["data"]
    assert (means["name"], means["y"]) == ("Vokens (vlm)", [pytest.approx(20)])
    assert means["error_y"]["array"] == pytest.approx([1])
    assert replicates["y"] == pytest.approx(create_scores(20, 1, 5))
    assert chance["y"] == [2, 2, None]


def test_labels_name_arms_variants_and_only_the_studys_languages():
    columns = {column: [1.0] for column in ("sw", "ur", "men", "xnli sw", "ur, n=128")}
    rows = ["llm", "llm-sw", ("vlm", "vokens", 50), "first / vlm", "(sw, ur)", "mbert"]
    study = create_study(dict.fromkeys(rows, columns), primary=["vlm vs llm on sw + ur"])
    report = build_labeled_report(study)
    (table,) = report.tables
    assert [table.get_row_label(row) for row in table.rows] == [
        "Text only (llm)",
        "Text only, pretrained on Swahili (llm-sw)",
        "Vokens (vlm, vokens = 50)",
        "first / Vokens (vlm)",
        "(Swahili, Urdu)",
        "mbert",
    ]
    assert [table.get_column_label(column) for column in table.columns] == [
        *("Swahili", "Urdu", "men", "xnli Swahili", "Urdu, n=128", "mean of Swahili and Urdu")
    ]
    assert report.legend == {"Text only (llm)": "The baseline."}
    assert report.languages == {"sw": "Swahili", "ur": "Urdu"}


@pytest.mark.parametrize(("primary", "is_diagnostic"), [([], True), (["vlm"], False)])
def test_table_with_a_primary_comparison_is_never_a_diagnostic(primary, is_diagnostic):
    (table,) = build_labeled_report(create_controlled_study(10, 20, 11, primary=primary)).tables
    assert table.is_diagnostic is is_diagnostic


@pytest.mark.parametrize(("unit", "is_limited"), [("seed", True), ("replicate", False)])
def test_attribution_states_the_tables_condition_and_its_scope(unit, is_limited):
    report = build_report(create_controlled_study(10, 20, 11, unit=unit))
    report.tables[0].title = "XNLI: in one language (clean subset), by step"
    sentence = describe_attribution(report.tables[0], report.gains[0])
    assert "on XNLI: in one language (clean subset), by step (ur), " in sentence
    assert ("for these checkpoints only" in sentence) is is_limited
