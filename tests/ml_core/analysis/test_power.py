"""The detectable effect of a planned study."""

import numpy as np
import pytest

from ml_core.analysis.power import estimate_detectable_effects
from ml_core.analysis.report_builder import build_report
from tests.support.reports import create_scores, create_study


def create_null_study(replicate_count, sd=1):
    scores = create_scores(50, sd, replicate_count)
    return create_study({"llm": {"ur": scores}, "vlm": {"ur": scores}})


def test_detectable_effect_is_detected_in_about_80_percent_of_studies():
    earlier_studies = [("pilot", create_null_study(3, sd=2))]
    (estimate,) = estimate_detectable_effects(create_null_study(6).layout, earlier_studies)
    assert (estimate.source_study, estimate.unit_count) == ("pilot", 6)
    assert estimate.effect == pytest.approx(2 * estimate.effect_in_sds)

    generator = np.random.default_rng(0)
    claim_count = 0
    for _ in range(400):
        values = {
            "llm": {"ur": list(generator.normal(0, 2, 6))},
            "vlm": {"ur": list(generator.normal(estimate.effect, 2, 6))},
        }
        ((_, comparison),) = build_report(create_study(values)).primary_comparisons
        claim_count += comparison.is_claim
    assert claim_count / 400 == pytest.approx(0.8, abs=0.06)


def test_study_with_one_checkpoint_says_nothing_about_variance_between_replicates():
    scores = create_scores(50, 1)
    earlier = create_study({"llm": {"ur": scores}, "vlm": {"ur": scores}}, unit="seed")
    (estimate,) = estimate_detectable_effects(create_null_study(3).layout, [("pilot", earlier)])
    assert estimate.effect is None
    assert estimate.effect_in_sds > 3
