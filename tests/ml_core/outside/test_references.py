"""Extra rows: their replicates, and that they change nothing of a study's own arms."""

import pytest

from ml_core import registry
from ml_core.errors import UserError
from ml_core.pipeline.model_references import ModelResolver
from ml_core.pipeline.plan import PlanContext
from ml_core.pipeline.settings import merge_settings

GRID = {"tasks": {"xnli": {"learning_rates": [1e-3, 1e-2]}}}


@pytest.fixture
def plan_study(corpora, tiny_models):
    """A function that plans a study in which every `model:NAME` is two tiny checkpoints."""

    def find_named_model(name, field):
        directories = [tiny_models.xlmr, tiny_models.bert]
        return dict(
            enumerate(ModelResolver().resolve_model(str(path), field) for path in directories)
        )

    def create_plan(study, **overrides):
        context = PlanContext(
            {role: corpora[entry["name"]] for role, entry in study["corpora"].items()},
            find_named_model=find_named_model,
        )
        study_type = registry.get_study_type(study["type"])
        settings = study_type.configure(overrides=merge_settings(study["settings"], overrides))
        return study_type.plan(settings, context)

    return create_plan


@pytest.mark.parametrize(
    ("study_name", "table_id", "overrides"),
    [("vokenization", "xnli", GRID), ("glyph", "glyph-xnli", {}), ("evaluation", "nli", {})],
)
def test_extra_row_has_replicates_and_changes_no_own_cell(
    study_name, table_id, overrides, plan_study, tiny_models
):
    study = getattr(tiny_models, f"get_{study_name}_study")()
    original = plan_study(study, **overrides)

    plan = plan_study(study, extra_rows=["model:pair"], **overrides)

    assert original.jobs.keys() < plan.jobs.keys()
    assert plan.layout.primary_comparisons == original.layout.primary_comparisons
    cells = plan.layout.find_table(table_id).cells
    arm_cells = original.layout.find_table(table_id).cells
    assert [cell for cell in cells if cell.row != "pair"] == arm_cells
    extra_cells = [cell for cell in cells if cell.row == "pair"]
    assert {cell.column for cell in extra_cells} == {cell.column for cell in arm_cells}
    assert all({run.replicate for run in cell.runs} == {0, 1} for cell in extra_cells)


def test_extra_row_selects_its_grid_point(plan_study, tiny_models):
    plan = plan_study(tiny_models.get_vokenization_study(), extra_rows=["model:pair"], **GRID)

    table = plan.layout.find_table("xnli")
    selection_jobs = [plan.jobs[run.key] for run in table.get_cell("pair", "en").selection_runs]
    assert [job.settings.model.name for job in selection_jobs] == [str(tiny_models.xlmr)] * 2
    assert "Pretrained outside this study, and not matched: pair." in table.note


@pytest.mark.parametrize(
    ("reference", "message"),
    [("model:vlm", "a second row named vlm"), ("study:vlm", "as study:NAME/ARM")],
)
def test_invalid_extra_row_names_its_field(reference, message, plan_study, tiny_models):
    with pytest.raises(UserError, match=message) as raised:
        plan_study(tiny_models.get_vokenization_study(), extra_rows=[reference])
    assert raised.value.field == "extra_rows"
