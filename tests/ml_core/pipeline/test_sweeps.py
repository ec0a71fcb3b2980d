"""Planning a sweep, for each study type."""

import pytest

from ml_core.errors import UserError
from ml_core.local import run_study
from ml_core.pipeline.layout import serialize_cells
from ml_core.pipeline.settings import merge_settings
from ml_core.pipeline.sweeps.definition import list_variants

VOKENS = "datastore.vokens"
STEPS = "pretraining.steps"


@pytest.fixture
def study(tiny_models):
    return tiny_models.get_vokenization_study()


def nest_values(values):
    """Return the overrides that set the dotted names of `values`."""
    overrides = {}
    for name, value in values.items():
        for component in reversed(name.split(".")):
            value = {component: value}
        overrides = merge_settings(overrides, value)
    return overrides


@pytest.mark.parametrize(
    ("getter_name", "sweep"),
    [
        ("get_vokenization_study", {VOKENS: [10, 20], STEPS: [6, 12]}),
        ("get_vokenization_study", {"languages": [["en", "sw"], ["en", "sw", "ur"]]}),
        ("get_vokenization_study", {"lines_per_language.sw": [20, 30]}),
        ("get_vokenization_study", {"model": [{"layers": 2}, {"hidden_size": 8, "heads": 1}]}),
        ("get_bilingual_study", {"gate": ["both", "fed-back"], "training.clip": [1, 2]}),
        ("get_glyph_study", {"rendering.width": [20, 30]}),
        ("get_evaluation_study", {"tasks.tags.learning_rates": [1e-3, 2e-3]}),
    ],
)
def test_each_variant_has_the_jobs_cells_and_baselines_of_its_study(
    study_runner, tiny_models, getter_name, sweep
):
    study = getattr(tiny_models, getter_name)()
    swept_plan = study_runner.plan(study, sweep=sweep)
    expected_keys = set()
    for values in list_variants(sweep):
        plan = study_runner.plan(study, **nest_values(values))
        expected_keys |= plan.jobs.keys()
        assert set(plan.layout.outputs.values()) <= set(swept_plan.layout.outputs.values())
        for table in plan.layout.tables:
            swept_table = swept_plan.layout.find_table(table.id)
            for row in table.get_rows():
                (swept_row,) = swept_table.find_rows(row, values)
                swept_cells = serialize_cells(swept_table.list_row_cells(swept_row))
                assert swept_cells == serialize_cells(table.list_row_cells(row))
                if table.has_comparisons:
                    baseline = plan.layout.get_baseline(table, row)
                    swept_baseline = swept_plan.layout.get_baseline(swept_table, swept_row)
                    assert [swept_baseline] == swept_table.find_rows(baseline, values)
    assert swept_plan.jobs.keys() == expected_keys


def test_swept_cells_equal_a_separate_run_bit_for_bit(tiny_models, tmp_path):
    study = tiny_models.get_bilingual_study()
    study["settings"] |= {
        "arms": ["um"],
        "seeds": [0],
        "training": {"epochs": 1, "learning_rate": 0.5},
    }
    alone = run_study(study, data=tiny_models.data, folder=tmp_path / "alone")
    study["sweep"] = {"training.learning_rate": [1, "5e-1"]}
    swept = run_study(study, data=tiny_models.data, folder=tmp_path / "swept")

    first_cell, second_cell = swept.report.table("perplexity").cells
    assert second_cell.row == "um (learning_rate = 0.5)"
    assert first_cell.values != second_cell.values
    for table in alone.report.tables:
        for cell in table.cells:
            swept_cell = swept.report.table(table.id).cell(
                f"{cell.row} (learning_rate = 0.5)", cell.column
            )
            assert swept_cell.values == cell.values


def test_rows_jobs_and_outputs_name_only_the_values_that_they_depend_on(study_runner, study):
    plan = study_runner.plan(study, sweep={VOKENS: [10, 20]}, umap=True)

    rows = ["llm", "vlm (vokens = 10)", "vlm (vokens = 20)"]
    assert plan.layout.find_table("xnli").get_rows() == rows
    assert plan.layout.find_table("vokenizer-retrieval").get_rows() == ["vlm"]
    assert list(plan.layout.figures[0].panels) == rows
    assert [variant.values for variant in plan.layout.curve_variants.values()] == [
        {},
        {VOKENS: 10},
        {VOKENS: 20},
    ]
    labels = [plan.jobs[plan.layout.outputs[f"model/{row}/0"]].label for row in rows]
    assert labels == [f"Pretraining, {row}" for row in rows]
    assert {"vokenizer/vlm (vokens = 10)", "lookups/vlm (vokens = 10)"} < set(plan.layout.outputs)
    assert [(entry.row, entry.other) for entry in plan.layout.primary_comparisons[:2]] == [
        (rows[1], "llm"),
        (rows[2], "llm"),
    ]


def test_rows_by_step_gain_the_swept_values(study_runner, study):
    plan = study_runner.plan(
        study, sweep={STEPS: [8, 12]}, checkpoints={"every": 4}, lines_per_language=30
    )

    table = plan.layout.find_table("sentence-retrieval-by-step")
    assert table.list_arm_rows("vlm") == [
        f"vlm (steps = {steps}, step = {step})"
        for steps in (8, 12)
        for step in range(4, steps + 1, 4)
    ]
    row = "vlm (steps = 12, step = 8)"
    assert table.baselines[row] == "llm (steps = 12, step = 8)"
    assert table.variants[row].token_count == 8 * 8 * 16


def test_caption_that_varies_names_its_values(study_runner, study):
    plan = study_runner.plan(study, sweep={"vokenizer.held_out_images": [12, 14]})
    assert plan.layout.find_table("vokenizer-retrieval").split == (
        "12 images that training never saw [held_out_images = 12]; "
        "14 images that training never saw [held_out_images = 14]"
    )


def test_output_names_have_no_directories(study_runner, study, tiny_models):
    plan = study_runner.plan(
        study, sweep={"model.tokenizer": [str(tiny_models.xlmr), str(tiny_models.bert)]}
    )
    assert f"model/llm (tokenizer = {tiny_models.bert.name})/0" in plan.layout.outputs


def test_declared_trend_reads_the_merged_rows(study_runner, study):
    declarations = ["xnli: vlm vs llm on sw over log vokens"]
    plan = study_runner.plan(study, sweep={VOKENS: [10, 20]}, primary_comparisons=declarations)
    (contrast,) = plan.layout.primary_comparisons
    assert [str(contrast)] == declarations
    expected_weights = {"vlm (vokens = 10)": -1, "vlm (vokens = 20)": 1}
    assert contrast.get_row_weights() == pytest.approx(expected_weights)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"seeds": [[0], [1]]}, "seeds are the replicates"),
        ({"tasks.xnli.seeds": [[0], [1]]}, "seeds are the replicates"),
        ({"arms": [["llm"], ["vlm"]]}, "arms are the rows"),
        ({"primary_comparisons": [[], ["a"]]}, "belongs to the report"),
        ({"pretraining.micro_batch": [2, 4]}, "never its result"),
        ({"vokens": [10, 20]}, "Did you mean datastore.vokens"),
        ({"tasks.ner.epochs": [1, 2]}, "tasks has no entry named ner"),
        ({VOKENS: [10]}, "two or more values"),
        ({VOKENS: [10, "10"]}, "10 is given twice"),
        ({VOKENS: [10, "many"]}, "With vokens = many: Enter a whole number"),
        ({VOKENS: [10, 5000]}, "With vokens = 5000: There are more vokens"),
        ({"model.layers": [1, 1000]}, "the maximum is 256"),
        ({"model.layers": [1, 2], "model": [{"heads": 1}, {"heads": 2}]}, "is part of model"),
        ({"tasks.xnli.split": ["", "test"]}, "give the same jobs"),
        ({"corpora.text": ["text", 3]}, "the name of a corpus"),
        ({"corpora.text": ["text", "nli"]}, "With text = nli: This needs a text corpus"),
    ],
)
def test_invalid_sweep_names_its_setting_and_cause(study_runner, study, sweep, message):
    with pytest.raises(UserError, match=message) as error:
        study_runner.plan(study, sweep=sweep)
    assert error.value.field == f"sweep.{next(iter(sweep))}"


def test_product_past_the_limit_is_refused(study_runner, study):
    with pytest.raises(UserError, match=r"81 variants \(9 × 9\), but the maximum is 64"):
        study_runner.plan(study, sweep={VOKENS: list(range(9)), STEPS: list(range(9))})
