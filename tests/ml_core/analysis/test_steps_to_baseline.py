"""Tables of scores by step: the steps to the baseline's final score, and plots against tokens."""

import pytest

from ml_core.analysis.exports.markdown import format_markdown
from ml_core.analysis.report_builder import build_report
from ml_core.analysis.sweep_plots import list_sweep_plots
from tests.support.reports import create_study

STEPS = (100, 200, 400)
BASELINE_SCORES = [(10, 20, 30), (10, 20, 40)]  # for each replicate, at each of STEPS


def create_step_study(scores_by_row, sign=1):
    """Return a study from each row's scores, as in BASELINE_SCORES. Its baseline is added."""
    values = {
        (*row, "step", step): {"sw": [sign * scores[index] for scores in replicates]}
        for row, replicates in ({("llm",): BASELINE_SCORES} | scores_by_row).items()
        for index, step in enumerate(STEPS)
    }
    study = create_study(values, higher_is_better=sign > 0, is_exploratory=True)
    study.layout.primary_comparisons = []
    (table,) = study.layout.tables
    table.id = "xnli-by-step"
    for variant in table.variants.values():
        variant.token_count = 2048 * variant.values["step"]
    return study


def build_steps_table(study):
    return build_report(study).table("xnli-steps-to-baseline")


@pytest.mark.parametrize("sign", [1, -1])
def test_steps_are_interpolated_for_each_replicate(sign):
    table = build_steps_table(create_step_study({("vlm",): [(20, 40, 25), (20, 30, 50)]}, sign))

    assert table.cell("vlm", "sw").values == {0: 150, 1: 300}
    assert (table.cell("vlm", "sw").mean, table.cell("llm", "sw").mean) == (225, 400)


def test_unreached_score_has_no_mean_and_early_one_is_upper_bound():
    scores = {
        ("vlm", "vokens", 50): [(1, 2, 3), (1, 2, 3)],
        ("vlm", "vokens", 100): [(1, 2, 30), (1, 2, 39)],
        ("vlm", "vokens", 200): [(35, 2, 3), (1, 2, 40)],
    }
    table = build_steps_table(create_step_study(scores))

    assert [(cell.mean, cell.status, cell.mark) for cell in table.cells[1:]] == [
        (None, "not reached", ""),
        (None, "not reached in 1 of 2", ""),
        (250, "", "≤"),
    ]
    assert table.get_variant(table.rows[1]).values == {"vokens": 50}
    assert "not reached in 1 of 2" in format_markdown([table])


def test_steps_follow_exclusions_and_wait_for_unfinished_jobs():
    study = create_step_study({("vlm",): [(20, 40, 25), (1, 2, 3)]})
    study.exclusions = {"llm (step = 400) sw 1": "diverged"}
    assert build_steps_table(study).cell("vlm", "sw").values == {0: 150}

    del study.scores["vlm (step = 100) sw 0"]
    cell = build_steps_table(study).cell("vlm", "sw")
    assert (cell.mean, cell.missing) == (None, 1)


@pytest.mark.parametrize(("plots_tokens", "factor"), [(False, 1), (True, 2048)])
def test_line_plot_is_against_steps_or_tokens(plots_tokens, factor):
    table = build_report(create_step_study({("vlm",): BASELINE_SCORES})).table("xnli-by-step")
    table.plots_tokens = plots_tokens

    for plot in list_sweep_plots(table):
        (figure,) = plot.build_figures()
        assert figure["data"][-1]["x"] == [factor * step for step in STEPS]
        unit = "tokens" if plots_tokens else "step"
        assert figure["layout"]["xaxis"]["title"]["text"] == f"{unit} (log scale)"
