"""Saving configs and launching studies through the launch page."""

import pytest

from ml_core import registry
from tests.support.database import create_signed_in_client
from tests.support.html_forms import parse_form_data
from webapp.corpora.models import AllowedDirectory
from webapp.studies.models import Config, Study

pytestmark = pytest.mark.django_db


def submit_form(client, url, changes):
    """Load the form at `url`, and post it with `changes` to its values."""
    return client.post(url, parse_form_data(client.get(url)) | changes)


@pytest.mark.parametrize("preset", ["small", "paper"])
@pytest.mark.parametrize(
    "type_name", ["vokenization", "bilingual-lstm", "glyph-fusion", "evaluation"]
)
def test_unchanged_form_saves_preset_exactly(type_name, preset):
    url = f"/studies/new/?type={type_name}&preset={preset}"

    submit_form(create_signed_in_client("member"), url, {"name": "saved", "save": ""})

    expected = registry.get_study_type(type_name).configure(preset).model_dump(mode="json")
    assert Config.objects.get().settings == expected


def test_form_lists_model_families_and_saves_selected_one():
    url = "/studies/new/?type=vokenization&preset=small"
    client = create_signed_in_client("member")

    submit_form(client, url, {"name": "saved", "save": "", "model.family": "llama"})

    assert '<option value="modernbert">ModernBERT (modernbert)' in client.get(url).text
    assert Config.objects.get().settings["model"]["family"] == "llama"


@pytest.mark.parametrize(
    ("field_name", "raw_value", "expected_message"),
    [
        ("datastore.vokens", "5000", "more vokens than"),
        ("languages", "en, hi", "no hi train split"),
        ("pretraining.steps", "many", "Enter a whole number, not 'many'"),
        ("tasks.xnli.warmup_steps", "1,500", "one number or two"),
        ("model.layers", "1000000", "the maximum is 256"),
        pytest.param("pretraining.steps", str(10**400), "too large", id="401 digits"),
        ("datastore.sample_gb", "1e308", "too large"),
        pytest.param("seeds", "9" * 150_000, "too large", id="150,000 digits"),
        pytest.param("languages", "sw " * 70_000 + "en", "maximum is 200,000", id="long list"),
        ("encoders.text", "~models/x", "~models/x"),
        ("tasks.xnli.epochs", "0", "scored untrained"),
        ("tasks.xnli.rows", "llm, other", "other is not among llm, vlm"),
        ("corpora.text", "", "Choose a corpus"),
        ("name", "tiny-vokenization", "exists already"),
    ],
)
def test_invalid_form_shows_field_error_and_keeps_input(
    tiny_models, queued_study, field_name, raw_value, expected_message
):
    AllowedDirectory.objects.create(path=tiny_models.root)
    client = create_signed_in_client("member")
    url = f"/studies/new/?clone={queued_study.pk}"

    response = submit_form(client, url, {field_name: raw_value, "launch": ""})

    ((error_field_name, message),) = response.context["form"].get_errors()
    assert error_field_name == field_name
    assert expected_message in message
    assert parse_form_data(response)[field_name] in (raw_value, [raw_value])
    assert Study.objects.count() == 1
    assert f'data-problem="{field_name}"' in response.text
    assert response.context["step"] == response.context["page"].problems[0].step


def test_added_task_has_preset_grid_and_corpus_role():
    client = create_signed_in_client("member")
    url = "/studies/new/?type=evaluation"

    response = submit_form(client, url, {"new-tasks": "POS", "add": "tasks"})
    form_data = parse_form_data(response)
    assert "corpora.pos" in form_data

    client.post(url, form_data | {"name": "saved", "save": ""})
    tasks = Config.objects.get().settings["tasks"]
    assert tasks["pos"] == tasks["xnli"]


def test_local_model_requires_allowed_directory(tiny_models, queued_study):
    client = create_signed_in_client("member")
    url = f"/studies/new/?clone={queued_study.pk}"
    assert "outside the directories" in submit_form(client, url, {}).text

    create_signed_in_client("admin").post("/directories/", {"path": str(tiny_models.root)})

    plan_summary = submit_form(client, url, {}).context["plan_summary"]
    assert plan_summary.job_count == queued_study.jobs.count()


@pytest.mark.parametrize(
    "invalid_values",
    [
        {"tasks.added.epochs": "three"},
        {"tasks": ["xnli", "added", "not a name"]},
        {"tasks": ["xnli", "added", "text"]},
    ],
)
def test_refused_form_keeps_corpus_of_added_task(tiny_models, queued_study, invalid_values):
    AllowedDirectory.objects.create(path=tiny_models.root)
    client = create_signed_in_client("member")
    url = f"/studies/new/?clone={queued_study.pk}"
    corpus = queued_study.get_corpora_by_role()["xnli"]
    form_data = parse_form_data(submit_form(client, url, {"new-tasks": "added", "add": "tasks"}))

    form_data |= {"corpora.added": corpus.pk, "launch": ""}
    refused_response = client.post(url, form_data | invalid_values)
    assert refused_response.context["form"].get_errors()
    corrections = {"tasks.added.epochs": "3", "tasks": ["xnli", "added"], "launch": ""}
    client.post(url, parse_form_data(refused_response) | corrections)

    assert Study.objects.latest("pk").get_corpora_by_role().get("added") == corpus


def test_task_added_to_invalid_form_has_corpus_role():
    changes = {"source_language": "?", "new-tasks": "pos", "add": "tasks"}

    response = submit_form(create_signed_in_client("member"), "/studies/new/", changes)

    assert "corpora.pos" in parse_form_data(response)
