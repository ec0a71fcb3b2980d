"""A sweep through the launch page, the API and study files, and the pages of a swept study."""

import io
import json
import zipfile

import pytest
import yaml

from ml_core.errors import UserError
from ml_core.study_file import StudyFile
from tests.support.api_clients import create_api_client
from tests.support.database import (
    create_signed_in_client,
    get_user,
    launch_toy_study,
    run_ready_jobs,
)
from tests.support.html_forms import parse_form_data
from webapp.bundles.export import BundleContents, write_bundle
from webapp.bundles.format import INDEX_FILE
from webapp.corpora.metadata import update_metadata
from webapp.corpora.models import AllowedDirectory, Corpus
from webapp.corpora.naming import find_available_name
from webapp.jobs.models import State
from webapp.studies.model_export import get_model_exports
from webapp.studies.models import Config, Study
from webapp.studies.study_files import describe_study, format_study_file, launch_study_file

pytestmark = pytest.mark.django_db

VOKENS = "datastore.vokens"
TOY_URL = "/studies/new/?type=toy"


def submit_form(client, url, changes):
    return client.post(url, parse_form_data(client.get(url)) | changes)


def launch_file(content, tiny_models):
    return launch_study_file(StudyFile.parse_values(content), tiny_models.data, get_user("member"))


@pytest.fixture
def swept_study(tiny_models, tmp_path):
    """A queued vokenization study over two text corpora and two numbers of vokens."""
    for path in (tiny_models.data / "text").iterdir():
        (tmp_path / path.name).write_text("".join(path.read_text().splitlines(True)[:-1]))
    shorter_text = {"name": "shorter", "kind": "text", "sources": str(tmp_path)}
    sweep = {VOKENS: [10, 20], "corpora.text": ["text", shorter_text]}
    return launch_file(tiny_models.get_vokenization_study() | {"sweep": sweep}, tiny_models)


def test_form_takes_a_sweep_in_a_field_and_in_rows_and_keeps_it():
    client = create_signed_in_client("member")
    changes = {"link.steps": "2, 4", "sweep-name": "link.kind", "sweep-values": "sum, train"}
    summary = submit_form(client, TOY_URL, changes).text
    assert "8 jobs" in summary
    assert "4 variants" in summary

    submit_form(client, TOY_URL, changes | {"name": "swept", "launch": ""})
    study = Study.objects.get()
    assert study.config.sweep == {"link.kind": ["sum", "train"], "link.steps": [2, 4]}

    submit_form(client, f"/studies/new/?clone={study.pk}", {"launch": ""})
    assert Study.objects.exclude(pk=study.pk).get().config == study.config


@pytest.mark.parametrize(
    ("changes", "field_name", "message"),
    [
        ({"link.pause": "0,5"}, "link.pause", "one number or two"),
        ({"link.steps": "2, 2"}, "link.steps", "given twice"),
        ({"link.steps": "2, many"}, "link.steps", "With steps = many"),
        ({"link.gpus": "1, 2"}, "link.gpus", "cannot be swept"),
        ({"sweep-name": "kind", "sweep-values": "a, b"}, "sweep.kind", "Did you mean link.kind"),
        ({"sweep-name": "link.kind", "sweep-values": "[sum"}, "sweep.link.kind", "by commas"),
        ({"sweep-values": "1, 2"}, "sweep", "Name the setting"),
        ({"sweep-name": "corpora.a", "sweep-values": "1, 2"}, "sweep.corpora.a", "is named 1"),
        (
            {"chains": "1, 2", "sweep-name": "chains", "sweep-values": "3, 4"},
            "sweep.chains",
            "also has several values",
        ),
    ],
)
def test_invalid_sweep_shows_field_error_and_keeps_input(changes, field_name, message):
    client = create_signed_in_client("member")
    response = submit_form(client, TOY_URL, changes | {"name": "swept", "launch": ""})

    ((error_field_name, error_message),) = response.context["form"].get_errors()
    assert error_field_name == field_name
    assert message in error_message
    form_data = parse_form_data(response)
    assert {name: form_data[name][0] for name in changes} == changes
    assert not Study.objects.exists()


def test_api_plans_and_launches_a_sweep():
    client = create_api_client("member")

    def post_json(path, **payload):
        return client.post(f"/api/{path}", payload, content_type="application/json").json()

    config = post_json("configs", name="base", type="toy", sweep={"link.steps": [2, "3"]})
    assert config["sweep"] == {"link.steps": [2, 3]}
    payload = {"name": "swept", "config": config["id"], "corpora": {}}
    assert post_json("plans", **payload)["variants"] == 2

    study = post_json("studies", **payload, sweep={"length": [2, 3, 4]})
    assert (study["sweep"], study["jobs"]) == ({"length": [2, 3, 4]}, {"queued": 4})
    cells = client.get(f"/api/studies/{study['id']}/results").json()
    assert [(cell["row"], cell["variant"]) for cell in cells] == [
        ("first", {}),
        *[("last", {"length": length}) for length in (2, 3, 4)],
    ]


@pytest.mark.usefixtures("in_process_stages")
def test_snapshot_and_pages_of_a_swept_table():
    study = launch_toy_study(sweep={"length": [2, 3]}, chains=2)
    run_ready_jobs()
    client = create_signed_in_client("member")
    table_url = f"/studies/{study.pk}/tables/values/"
    cell = {"row": "last (length = 3)", "column": "value"}
    client.post(f"/studies/{study.pk}/comments/", cell | {"table": "values", "text": "It grows."})
    assert "It grows." in client.get(f"{table_url}cell/", cell).text

    (figure,) = client.get(f"{table_url}plots/differences/").json()["figures"]
    assert figure["data"][-1]["y"] == [4, 12]
    assert client.get(f"{table_url}plots/other/").status_code == 404
    snapshot_url = client.post(f"/studies/{study.pk}/review/")["Location"]
    launch_toy_study(study=study, sweep={"length": [4, 5]})
    assert '"y": [4.0, 12.0]' in client.get(snapshot_url).text


@pytest.mark.usefixtures("in_process_stages")
def test_adding_a_value_queues_only_its_jobs_and_is_a_further_look():
    study = launch_toy_study(sweep={"length": [2, 3]})
    run_ready_jobs()

    study = launch_toy_study(study=study, sweep={"length": [2, 3, 4]})

    assert study.jobs.exclude(state=State.DONE).get().label == "Link 0.3 (length = 4)"
    assert (study.layout.look_number, len(study.layout.declaration_changes)) == (2, 1)
    assert [config.version for config in Config.objects.order_by("pk")] == [1, 2]


def test_exported_file_and_unchanged_form_reproduce_a_corpus_sweep(swept_study, tiny_models):
    assert swept_study.config.sweep == {VOKENS: [10, 20], "corpora.text": ["text", "shorter"]}
    assert swept_study.corpora.filter(name="shorter").exists()
    content = yaml.safe_load(format_study_file(swept_study))
    assert content["sweep"]["corpora.text"][1]["fingerprint"]
    assert launch_file(content | {"name": "copy"}, tiny_models).layout == swept_study.layout

    AllowedDirectory.objects.create(path=tiny_models.root)
    url = f"/studies/new/?clone={swept_study.pk}"
    submit_form(create_signed_in_client("member"), url, {"name": "clone", "launch": ""})
    assert Study.objects.get(name="clone").layout == swept_study.layout


def test_models_of_a_sweep_can_be_referred_to_by_their_variant(swept_study, tiny_models):
    arm = "vlm (vokens = 20, text = shorter)"
    output_name = f"model/{arm}/0"
    assert output_name in get_model_exports(swept_study)
    provenance = describe_study(swept_study, swept_study.layout.output_values[output_name])
    assert provenance["settings"]["datastore"]["vokens"] == 20
    assert (
        provenance["corpora"]["text"]["fingerprint"]
        == Corpus.objects.get(name="shorter").fingerprint
    )
    assert "sweep" not in provenance

    content = tiny_models.get_evaluation_study()
    content["settings"]["encoders"] = [f"study:{swept_study.name}/{arm}"]
    evaluation = launch_file(content, tiny_models)
    assert evaluation.jobs.filter(key=swept_study.layout.outputs[output_name]).exists()


def test_renamed_corpus_keeps_its_name_in_a_sweep(swept_study, tiny_models):
    corpus = Corpus.objects.get(name="shorter")
    layout = swept_study.layout

    update_metadata(corpus, {"name": "other"})
    update_metadata(corpus, {"name": "third"})
    update_metadata(Corpus.objects.get(name="nli"), {"name": "other"})

    assert swept_study.get_corpus("text", {"corpora.text": "shorter"}).name == "third"
    assert swept_study.get_corpus("xnli").name == "other"
    entry = describe_study(swept_study)["sweep"]["corpora.text"][1]
    assert (entry["name"], entry["fingerprint"]) == ("shorter", corpus.fingerprint)
    bundle_file = io.BytesIO()
    write_bundle(swept_study, bundle_file, BundleContents())
    index = json.loads(zipfile.ZipFile(bundle_file).read(INDEX_FILE))
    assert "shorter" in [bundled_corpus["name"] for bundled_corpus in index["corpora"]]
    AllowedDirectory.objects.create(path=tiny_models.root)
    url = f"/studies/new/?clone={swept_study.pk}"
    submit_form(create_signed_in_client("member"), url, {"name": "clone", "launch": ""})
    assert Study.objects.get(name="clone").layout == layout

    with pytest.raises(UserError, match="Sweeps still use shorter for the corpus third"):
        update_metadata(Corpus.objects.get(name="other"), {"name": "shorter"})
    assert find_available_name("shorter") == "shorter-2"
    update_metadata(corpus, {"name": "shorter"})
    assert not corpus.former_names.exists()
