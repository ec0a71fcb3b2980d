"""Joining, downsampling, smoothing and averaging the curves of jobs."""

import numpy as np
import pytest

from ml_core.pipeline.context import DIAGNOSTICS_FILE, METRICS_FILE
from tests.support.database import create_signed_in_client, launch_toy_study, register_worker
from webapp.jobs.curve_figures import build_curve_figures, list_job_series
from webapp.jobs.curve_options import CurveOptions
from webapp.jobs.curve_statistics import smooth_values
from webapp.jobs.models import Job
from workers import job_state

pytestmark = pytest.mark.django_db


def record_attempt(first_step, losses):
    """Add an attempt whose metrics file ends in a partly written line."""
    attempt = job_state.claim_job(register_worker())
    attempt.path.mkdir(parents=True)
    lines = [f"{step},loss,{loss}\n" for step, loss in enumerate(losses, first_step)]
    (attempt.path / METRICS_FILE).write_text("".join(lines) + "200000,lo")
    job_state.release_job(attempt)


def test_downsampled_curve_keeps_spikes_and_non_finite_values_across_attempts():
    launch_toy_study(length=1)
    losses = np.linspace(5, 1, 200_000)
    losses[[777, 150_001, 160_000]] = [99, -3, np.nan]
    record_attempt(0, np.append(losses[:100_000], [50] * 20_000))
    record_attempt(100_000, losses[100_000:])

    (figure,) = build_curve_figures(list_job_series(Job.objects.all()), CurveOptions())
    line, non_finite_markers = figure["data"]
    points = dict(zip(line["x"], line["y"], strict=True))
    assert len(points) < 1100
    assert 50 not in points.values()
    assert (points[777], points[150_001], points[160_000]) == (99, -3, None)
    assert non_finite_markers["x"] == [160_000]
    assert max(points) == 199_999


@pytest.fixture
def get_figures(home_directory):
    """A function from query parameters to the figures of a study with two arms, by metric.

    vlm has the constant losses 1, 2 and 6, and its last replicate has run half of its 100 steps.
    """
    study = launch_toy_study(chains=4, length=1)
    runs = [("llm", 5, 100), ("vlm", 1, 100), ("vlm", 2, 100), ("vlm", 6, 50)]
    layout = study.layout.model_copy(deep=True)
    for arm, loss, step_count in runs:
        attempt = job_state.claim_job(register_worker(name=f"slot {loss}"))
        attempt.path.mkdir(parents=True)
        lines = [f"{step},loss,{loss}\n" for step in range(1, step_count + 1)]
        (attempt.path / METRICS_FILE).write_text("".join(lines))
        lines = [f"{step},elapsed seconds,{6 * step}\n" for step in (0, step_count)]
        (attempt.path / DIAGNOSTICS_FILE).write_text("1,learning rate,0.5\n" + "".join(lines))
        layout.add_curves(attempt.job.key, arm, {"datastore.vokens": 50} if arm == "vlm" else {})
    study.stored_layout = layout.model_dump_json()
    study.save()
    client = create_signed_in_client("viewer")

    def get_figures_by_metric(**query_params):
        assert client.get(f"/studies/{study.pk}/curves/", query_params).status_code == 200
        payload = client.get(f"/studies/{study.pk}/curves/data/", query_params).json()
        return {figure["layout"]["yaxis"]["title"]["text"]: figure for figure in payload["figures"]}

    return get_figures_by_metric


def test_study_curves_show_mean_and_band_of_replicates_that_reached_step(get_figures):
    figures = get_figures()
    baseline, band, mean = [
        trace for trace in figures["loss"]["data"] if trace.get("opacity") != 0.2
    ]

    assert list(figures) == ["loss", "learning rate"]
    assert (baseline["name"], mean["name"]) == ("Text only (llm)", "Vokens (vlm, vokens = 50)")
    assert mean["y"] == [3] * 50 + [1.5] * 50
    assert mean["customdata"] == [3] * 50 + [2] * 50
    sd = np.std([1, 2, 6], ddof=1)
    assert (band["y"][0], band["y"][-1]) == pytest.approx((3 + sd, 3 - sd), rel=1e-5)


def test_study_curves_follow_query_parameters(get_figures):
    figures = get_figures(q="vlm", band="range", x="time", y_scale="log", metrics="losses")
    band, mean = figures["loss"]["data"]

    assert list(figures) == ["loss"]
    assert (band["y"][0], band["y"][-1]) == (6, 1)
    assert (mean["x"][0], mean["x"][-1]) == (0.1, 10)
    assert figures["loss"]["layout"]["yaxis"]["type"] == "log"
    traces = get_figures(lines="job", smoothing=0)["loss"]["data"]
    assert len({trace["name"] for trace in traces}) == len(traces) == 4


def test_curves_page_names_invalid_option():
    response = create_signed_in_client("viewer").get("/curves/", {"smoothing": "1"})
    assert response.status_code == 400
    assert "smoothing" in response.text


def test_smooth_values_is_debiased_and_skips_non_finite_values():
    actual = smooth_values(np.array([4, 1, np.nan, 1]), 0.5)
    expected_last = (4 / 8 + 1 / 4 + 1) / (1 / 8 + 1 / 4 + 1)
    np.testing.assert_allclose(actual, [4, 2, np.nan, expected_last])


def test_list_job_series_drops_shared_prefix_and_distinguishes_equal_labels():
    labels = {"aaaaaaaa": "Pretraining, llm", "bbbbbbbb": "Pretraining, vlm"}
    labels["cccccccc"] = "Pretraining, vlm"
    all_series = list_job_series([Job(key=key, label=label) for key, label in labels.items()])
    assert [series.label for series in all_series] == [
        "Text only (llm)",
        "Vokens (vlm) (bbbbbb)",
        "Vokens (vlm) (cccccc)",
    ]
