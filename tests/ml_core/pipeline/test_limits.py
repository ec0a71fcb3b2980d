"""Upper limits on submitted settings."""

import pytest

from ml_core import registry
from ml_core.errors import UserError
from ml_core.pipeline import limits
from ml_core.pipeline.limits import validate_limits
from ml_core.pipeline.plan import PlanContext
from ml_core.pipeline.stage import Stage
from ml_core.pipeline.sweeps.planning import plan_sweep
from tests.support.paper_plan import create_paper_context

LONG_AXIS = list(range(1, 501))


@pytest.mark.parametrize(
    ("type_name", "overrides", "expected_field", "expected_message"),
    [
        ("vokenization", {"model": {"layers": 1_000_000}}, "model.layers", "maximum is 256"),
        (
            "vokenization",
            {"model": {"layers": 200, "hidden_size": 12_288}},
            "model.layers",
            "135,895,449,600 parameters",
        ),
        ("vokenization", {"pretraining": {"steps": 10**400}}, "pretraining.steps", "too large"),
        ("vokenization", {"encoders": {"cache_gb": 1e308}}, "encoders.cache_gb", "too large"),
        ("bilingual-lstm", {"hidden_sizes": [16, 10**6]}, "hidden_sizes", "maximum is 16,384"),
        (
            "bilingual-lstm",
            {"arms": ["um", "mm"], "hidden_sizes": LONG_AXIS, "seeds": LONG_AXIS},
            "hidden_sizes",
            "at least 500,000",
        ),
        ("glyph-fusion", {"seeds": list(range(1001))}, "seeds", "1,001 values"),
        ("evaluation", {"encoders": ["/models/a\0"]}, "encoders", "null character"),
        ("evaluation", {"encoders": ["a" * 5000]}, "encoders", "5,000 characters"),
        (
            "evaluation",
            {"tasks": {"nli": {"batch_sizes": LONG_AXIS, "epochs": LONG_AXIS}}},
            "tasks.nli.batch_sizes",
            "at least 250,000",
        ),
    ],
)
def test_plan_rejects_setting_above_limit(type_name, overrides, expected_field, expected_message):
    study_type = registry.get_study_type(type_name)
    settings = study_type.configure(overrides=overrides)  # stored settings must still parse

    with pytest.raises(UserError, match=expected_message) as error:
        study_type.plan(settings, PlanContext(corpora={}))

    assert error.value.field == expected_field


def test_validate_limits_accepts_every_preset():
    for study_type in registry.get_study_types().values():
        for preset in study_type.presets:
            validate_limits(study_type.configure(preset))


def plan_small_study(overrides, sweep=None):
    study_type = registry.get_study_type("vokenization")
    settings = study_type.configure("small", {"lines_per_language": 1000} | overrides)
    context = create_paper_context()
    return plan_sweep(study_type, settings, context, sweep=sweep or {}, corpora_by_name={})


@pytest.mark.parametrize(
    ("overrides", "sweep", "expected_field"),
    [
        ({"seeds": list(range(1000))}, None, "seeds"),
        ({"seeds": list(range(100))}, {"datastore.vokens": list(range(10, 20))}, "sweep"),
        ({"seeds": list(range(8))}, {"datastore.vokens": list(range(10, 74))}, "sweep"),
        (
            {"tasks": {name: {"seeds": list(range(1000))} for name in ("xnli", "ner", "tydiqa")}},
            None,
            "tasks.tydiqa",
        ),
        (
            {
                "checkpoints": {"every": 50, "tasks": ["xnli"]},
                "tasks": {"xnli": {"seeds": list(range(90))}},
                "seeds": [0, 1, 2],
                "umap": False,
            },
            None,
            "checkpoints.every",
        ),
    ],
)
def test_plan_rejects_too_many_jobs_before_building_them(
    monkeypatch, overrides, sweep, expected_field
):
    job_labels = []
    specify_job = Stage.__call__

    def record_job(stage, label, *args, **kwargs):
        job_labels.append(label)
        return specify_job(stage, label, *args, **kwargs)

    monkeypatch.setattr(Stage, "__call__", record_job)

    with pytest.raises(UserError, match="jobs") as error:
        plan_small_study(overrides, sweep)

    assert error.value.field == expected_field
    assert len(job_labels) < limits.MAX_JOBS / 5


def test_extrapolated_job_count_equals_planned_count(monkeypatch):
    overrides = {"seeds": list(range(11)), "checkpoints": {"log_scale": 2}}
    job_count = len(plan_small_study(overrides).jobs)
    monkeypatch.setattr(limits, "MAX_JOBS", job_count - 1)

    with pytest.raises(UserError, match=f"at least {job_count:,}") as error:
        plan_small_study(overrides)

    assert error.value.field == "seeds"


def test_sweep_counts_shared_jobs_once(monkeypatch):
    overrides = {"seeds": [0]}
    sweep = {"datastore.vokens": [10, 11, 12]}
    job_count = len(plan_small_study(overrides, sweep).jobs)
    assert job_count < 3 * len(plan_small_study(overrides).jobs)

    monkeypatch.setattr(limits, "MAX_JOBS", job_count)
    assert len(plan_small_study(overrides, sweep).jobs) == job_count

    monkeypatch.setattr(limits, "MAX_JOBS", job_count - 1)
    with pytest.raises(UserError, match=f"about {job_count:,}") as error:
        plan_small_study(overrides, sweep)
    assert error.value.field == "sweep"
