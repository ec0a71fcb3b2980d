"""The line plots and heat maps of tables with variants."""

import pytest
from scipy import stats

from ml_core.analysis.report import Table
from ml_core.analysis.report_builder import build_report
from ml_core.analysis.sweep_plots import list_sweep_plots
from tests.support.reports import create_scores, create_study


def build_figures(means_by_row, unfinished_keys=()):
    """Return the figures by quantity, from a table that was stored as JSON, as in a snapshot."""
    study = create_study(
        {row: {"ur": create_scores(mean, 1)} for row, mean in means_by_row.items()}
    )
    for key in unfinished_keys:
        del study.scores[key]
    (table,) = build_report(study).tables
    plots = list_sweep_plots(Table.model_validate_json(table.model_dump_json()))
    return {plot.quantity: plot.build_figures()[0] for plot in plots}


def get_lines(figure):
    return {trace["name"]: trace for trace in figure["data"] if "name" in trace}


def test_table_without_variants_has_no_plot():
    assert build_figures({"llm": 1, "vlm": 2}) == {}


def test_line_plot_shows_means_and_differences_with_their_intervals():
    means = {"llm": 5, ("vlm", "k", 200): 9, ("vlm", "k", 50): 6, ("vlm", "k", 100): 8}
    figures = build_figures(means)
    lines = get_lines(figures["scores"])
    assert (lines["vlm"]["x"], lines["vlm"]["y"]) == ([50, 100, 200], [6, 8, 9])
    assert (lines["llm"]["y"], lines["llm"]["line"]["dash"]) == ([5, 5, 5], "dash")
    baseline_band = figures["scores"]["data"][0]
    expected_bounds = stats.t.interval(0.95, df=2, loc=5, scale=3**-0.5)
    assert (min(baseline_band["y"]), max(baseline_band["y"])) == pytest.approx(expected_bounds)

    difference_band, difference_line = figures["differences"]["data"]
    assert (difference_line["name"], difference_line["y"]) == ("vlm − llm", [1, 3, 4])
    assert difference_line["color_index"] == lines["vlm"]["color_index"]
    assert difference_band["y"][0] > 1 > difference_band["y"][-1]


@pytest.mark.parametrize(
    ("values", "expected_type"),
    [
        ([50, 100, 200], "log"),
        ([1e-5, 3e-5, 1e-4], "log"),
        ([2, 4, 6], "linear"),
        ([0, 1, 10], "linear"),
        ([100, 1000, None], None),
        (["hinge", "contrastive"], None),
    ],
)
def test_axis_type_follows_the_values(values, expected_type):
    x_axis = build_figures({("vlm", "k", value): 1 for value in values})["scores"]["layout"][
        "xaxis"
    ]
    assert (x_axis.get("type"), len(x_axis["ticktext"])) == (expected_type, len(values))


def test_step_is_the_x_axis_with_a_series_for_each_other_value():
    means = {("llm", "step", step): step for step in (10, 20)}
    means |= {("vlm", "k", k, "step", step): step + k for k in (1, 2) for step in (10, 20)}
    lines = get_lines(build_figures(means)["differences"])
    assert {name: (line["x"], line["y"]) for name, line in lines.items()} == {
        "vlm (k = 1) − llm": ([10, 20], [1, 1]),
        "vlm (k = 2) − llm": ([10, 20], [2, 2]),
    }


def test_three_series_get_error_bars_instead_of_bands():
    means = {("vlm", "k", k, "step", step): k for k in (1, 2, 3) for step in (10, 100, 1000)}
    figure = build_figures(means)["scores"]
    first, second, third = figure["data"]
    assert second["x"] == pytest.approx([10, 100, 1000])
    assert 80 < first["x"][1] < 100 < third["x"][1] < 125
    assert first["error_y"]["array"] == pytest.approx([stats.t.ppf(0.975, df=2) * 3**-0.5] * 3)
    assert figure["layout"]["xaxis"]["title"]["text"] == "step (log scale)"


def test_heat_map_repeats_an_arm_along_a_setting_that_it_lacks():
    means = {("llm", "steps", steps): steps for steps in (10, 20)}
    means |= {("vlm", "k", k, "steps", steps): steps + k for k in (1, 2) for steps in (10, 20)}
    figures = build_figures(means, unfinished_keys=["vlm (k = 2, steps = 20) ur 0"])
    assert [trace["z"] for trace in figures["scores"]["data"]] == [
        [[10, 20], [10, 20]],
        [[11, 21], [12, None]],
    ]
    (differences,) = figures["differences"]["data"]
    assert (differences["z"], differences["zmin"]) == ([[1, 1], [2, None]], -2)
