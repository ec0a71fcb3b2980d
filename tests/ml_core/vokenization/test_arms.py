"""The registry of arms: registration, plug-ins, and the comparisons that entries imply."""

from dataclasses import replace
from pkgutil import resolve_name
from unittest import mock

import pytest
import torch

from ml_core.errors import UserError
from ml_core.pipeline.context import Context
from ml_core.vokenization.arms import ARMS, Arm, LossTerm, register_arms
from ml_core.vokenization.pretraining import create_objective, prepare_pretraining
from tests.support.arm_plugin import install_arm_example, read_arm_example
from tests.support.pretraining import plan_pretraining_job

NORM_TERM = LossTerm("norm loss", f"{__name__}:NormLoss", version=1, applies_to="text")
NEW_ARM = Arm(name="new", title="New", description="A new arm.")


class NormLoss(torch.nn.Module):
    def __init__(self, hidden_size, image_feature_size):
        super().__init__()

    def forward(self, tokens):
        return tokens.states.abs().sum(dim=1) * tokens.token_ids


@pytest.fixture(autouse=True)
def restore_registry():
    with mock.patch.dict(ARMS):
        yield


@pytest.fixture
def plan_arms(study_runner, tiny_models):
    def plan_with_overrides(*arms, **overrides):
        study = tiny_models.get_vokenization_study()
        return study_runner.plan(study, {"xnli": None}, arms=list(arms), **overrides)

    return plan_with_overrides


def test_import_strings_of_every_arm_resolve():
    for arm in ARMS.values():
        for import_string in filter(None, [arm.labels, *(term.factory for term in arm.loss_terms)]):
            assert callable(resolve_name(import_string))


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"name": "vlm"}, "Two arms are named vlm"),
        ({"name": "a/b"}, "must match"),
        ({"captions": "images"}, "llm is not a registered baseline .* Use: caption-llm"),
        ({"baseline": "vlm"}, "vlm is not a registered baseline"),
        ({"role": "baseline"}, "must have baseline='new'"),
        ({"controls": ("permuted-contrastive",)}, "with the baseline llm"),
        ({"loss_terms": (NORM_TERM, NORM_TERM)}, "same name"),
        ({"loss_terms": (replace(NORM_TERM, applies_to="captions"),)}, "reads none"),
    ],
)
def test_register_arms_rejects_invalid_arm(fields, expected_message):
    original_arms = dict(ARMS)

    with pytest.raises(ValueError, match=expected_message):
        register_arms(replace(NEW_ARM, **fields))

    assert original_arms == ARMS


def test_plan_rejects_unregistered_arm(plan_arms):
    with pytest.raises(UserError, match=r"'vml' is not registered\. Use: llm, vlm") as error:
        plan_arms("vml")

    assert error.value.field == "arms"


def test_each_treatment_is_compared_with_its_baseline_only(study_runner, plan_arms):
    plan = plan_arms("llm", "vlm", "token-contrastive", "permuted-contrastive")

    table = study_runner.build_report(plan).table("sentence-retrieval")

    assert table.rows == ["llm", "vlm", "caption-llm", "token-contrastive", "permuted-contrastive"]
    primary_pairs = [
        ("vlm", "llm"),
        ("token-contrastive", "caption-llm"),
        ("token-contrastive", "permuted-contrastive"),
    ]
    assert [(entry.row, entry.other) for entry in plan.layout.primary_comparisons] == primary_pairs
    compared_pairs = {(comparison.row, comparison.other) for comparison in table.comparisons}
    assert compared_pairs == {*primary_pairs, ("permuted-contrastive", "caption-llm")}


def test_tables_by_step_compare_caption_arms_with_their_baseline(plan_arms):
    overrides = {"checkpoints": {"every": 6}, "held_out_text": {"evaluate": "never"}}
    layout = plan_arms("llm", "token-contrastive", **overrides).layout

    table = layout.find_table("sentence-retrieval-by-step")

    assert layout.get_baseline(table, "token-contrastive (step = 6)") == "caption-llm (step = 6)"


def test_caption_arms_plan_no_vokenizer_and_baseline_reads_no_images(study_runner, plan_arms):
    plan = plan_arms("token-contrastive", datastore={"vokens": 10**6})

    assert plan.layout.baseline == "caption-llm"
    assert not study_runner.find_jobs(plan, "token-features")
    assert not study_runner.find_jobs(plan_arms("caption-llm"), "image-features")


def test_loss_term_version_is_in_the_key_of_its_arm_only(plan_arms):
    outputs = []
    for version in (1, 2):
        ARMS["new"] = replace(NEW_ARM, loss_terms=(replace(NORM_TERM, version=version),))
        outputs.append(plan_arms("new").layout.outputs)

    assert outputs[0]["model/llm/0"] == outputs[1]["model/llm/0"]
    assert outputs[0]["model/new/0"] != outputs[1]["model/new/0"]


@pytest.mark.parametrize("family", ["roberta", "llama"])
def test_loss_term_on_text_scores_unmasked_tokens(study_runner, tiny_models, tmp_path, family):
    register_arms(replace(NEW_ARM, loss_terms=(NORM_TERM,)))
    job = plan_pretraining_job(study_runner, tiny_models, "new", model={"family": family})
    context = Context(study_runner.resolve_inputs(job), tmp_path)
    model, dataset, tokenizer = prepare_pretraining(job.settings, context)
    batch = create_objective(
        job.settings, context, model=model.eval(), dataset=dataset
    ).build_batch(0)

    loss = sum(batch.losses(rows)[NORM_TERM.name] for rows in (slice(0, 3), slice(3, 8)))

    token_ids = torch.from_numpy(dataset[0].inputs if family == "llama" else dataset[0].labels)
    states = model.language_model(token_ids, output_hidden_states=True).hidden_states[1]
    is_regular = ~torch.isin(token_ids, torch.from_numpy(tokenizer.special_ids))
    torch.testing.assert_close(loss, (states.abs().sum(dim=2) * token_ids)[is_regular].mean())


def test_documented_arm_is_swept_against_one_baseline_row(plan_arms):
    with install_arm_example():
        layout = plan_arms("llm", "regression", sweep={"extra_loss.weight": [0.5, 2]}).layout

    swept_rows = ["regression (weight = 0.5)", "regression (weight = 2)"]
    assert layout.find_table("sentence-retrieval").get_rows() == ["llm", "caption-llm", *swept_rows]
    assert [(entry.row, entry.other) for entry in layout.primary_comparisons] == [
        (row, "caption-llm") for row in swept_rows
    ]


def test_documented_arm_gets_baseline_replicates_and_verdict(study_runner, plan_arms):
    assert len(read_arm_example().splitlines()) <= 40

    with install_arm_example():
        plan = plan_arms("regression", "permuted-regression", seeds=[0, 1])
        report = study_runner.build_report(plan)

    assert [(finding.row, finding.other) for finding in report.findings] == [
        ("regression", "caption-llm"),
        ("regression", "permuted-regression"),
    ]
    assert {cell.n for cell in report.table("sentence-retrieval").cells} == {2}
    weights = {
        (study_runner.get_output_directory(job.key) / "model.safetensors").read_bytes()
        for job in study_runner.find_jobs(plan, "pretraining")
    }
    assert len(weights) == 3 * 2
