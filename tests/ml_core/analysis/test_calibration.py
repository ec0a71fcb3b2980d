"""A short, seeded run of `python -m benchmarks calibration`."""

import pytest
from scipy import stats

from benchmarks import calibration
from ml_core.analysis import comparisons, report_builder
from ml_core.analysis.report import Scope

REPORT_COUNT = 40


def test_false_claims_are_rare_in_every_design():
    rates = {
        name: calibration.measure_rate(name, trial, REPORT_COUNT)
        for name, trial in calibration.list_null_trials().items()
    }
    max_count = stats.binom.ppf(0.999, REPORT_COUNT, calibration.MAX_FALSE_CLAIM_RATE)
    assert max(rates.values()) <= max_count / REPORT_COUNT, rates
    assert sum(rates.values()) / len(rates) < 0.04, rates


@pytest.mark.parametrize("target", calibration.POWER_TARGETS, ids=lambda target: target.name)
def test_true_effects_are_detected(target):
    min_count = stats.binom.ppf(0.001, 100, target.min_power)
    assert calibration.measure_rate(target.name, target.trial, 100) >= min_count / 100


@pytest.mark.parametrize(
    ("name", "module", "function_name", "faulty_function"),
    [
        ("10 seeds, one Vokenizer", comparisons, "determine_scope", lambda *_: Scope.METHOD),
        ("word similarity, n=10", comparisons, "_add_test_set_variance", lambda *_: None),
        ("20 comparisons, n=5", report_builder, "adjust_holm", list),
    ],
)
def test_simulation_detects_a_faulty_test(
    name, module, function_name, faulty_function, monkeypatch
):
    monkeypatch.setattr(module, function_name, faulty_function)
    assert calibration.measure_rate(name, calibration.list_null_trials()[name], REPORT_COUNT) > 0.2
