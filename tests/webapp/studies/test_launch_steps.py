"""The launch page's suggestions, its buttons that rebuild the form, and outdated forms."""

import pytest

from ml_core.errors import UserError
from ml_core.pipeline.plan import Role as CorpusRole
from tests.support.database import create_signed_in_client, get_user, launch_toy_study
from tests.support.html_forms import get_text, parse_form_data
from tests.support.toy_study import ToySettings
from webapp.accounts.models import Role
from webapp.corpora.models import Corpus
from webapp.jobs.models import Priority
from webapp.studies.corpus_choices import suggest_corpus
from webapp.studies.launching import save_config
from webapp.studies.models import Config, Study

pytestmark = pytest.mark.django_db

TOY_URL = "/studies/new/?type=toy"
EVALUATION_URL = "/studies/new/?type=evaluation"


@pytest.fixture
def client():
    return create_signed_in_client("member")


def load_form(client, url):
    return parse_form_data(client.get(url))


def create_corpus(name, kind="classification", languages=("en",)):
    """Create a corpus's row without files, which is enough to fill in the form."""
    return Corpus.objects.create(
        name=name, kind=kind, languages=list(languages), rows=9, bytes=9, owner=get_user("member")
    )


def list_configs():
    return [f"{config} of {config.owner}" for config in Config.objects.order_by("pk")]


@pytest.mark.parametrize(
    ("role_options", "names", "expected_name"),
    [
        ({}, ["wiki"], "wiki"),
        ({}, ["wiki", "news"], None),
        ({"min_language_count": 2}, ["wiki"], None),
        ({"required": False}, ["wiki", "rg65-es"], None),
        ({"required": False}, ["RG65", "rg65-es"], "RG65"),
        ({"required": False, "advanced": True}, ["rg65"], None),
        ({"required": False, "section": "tasks.rg65"}, ["my rg65", "rg650"], "my rg65"),
    ],
)
def test_suggest_corpus_returns_only_fitting_corpus(role_options, names, expected_name):
    corpora = [Corpus(name=name, kind="text", languages=["en"]) for name in names]
    corpora.append(Corpus(name="images", kind="captions", languages=["en"]))

    corpus = suggest_corpus(CorpusRole("rg65", ("text",), "", **role_options), corpora)

    assert (corpus and corpus.name) == expected_name


def test_new_form_labels_settings_and_preselects_corpora(client):
    text = create_corpus("wiki", "text", ["en", "sw"])

    response = client.get("/studies/new/")

    form_data = parse_form_data(response)
    assert (form_data["corpora.text"], form_data["corpora.held-out-text"]) == (str(text.pk), "")
    page_text = get_text(response)
    assert "wiki: English (en), Swahili (sw); 9 lines" in page_text
    assert "Hidden size hidden_size" in page_text
    assert "Text only llm The baseline" in page_text


def test_task_is_added_with_its_corpus(client):
    reviews = create_corpus("Reviews 2.0")
    glue_task = create_corpus("glue-rte")
    form_data = load_form(client, EVALUATION_URL)

    for corpus in (reviews, glue_task):
        # Launch adds a filled-in task instead of launching without it.
        changes = {"name": "study", "new-tasks-corpus": corpus.pk, "launch": ""}
        response = client.post(EVALUATION_URL, form_data | changes | {"tasks.rte.epochs": "x"})
        form_data = parse_form_data(response)

    assert form_data["corpora.reviews-2-0"] == str(reviews.pk)
    assert (form_data["corpora.rte"], form_data["tasks.rte.metric"]) == (
        str(glue_task.pk),
        ["accuracy"],
    )
    assert response.context["step"] == "data"
    assert "Nothing is launched" in response.text


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("xnli2.0", "Try xnli2-0."), ("parallel", "is in use"), ("", "Enter a name")],
)
def test_invalid_task_name_is_refused_and_kept(client, name, expected_message):
    form_data = load_form(client, EVALUATION_URL)

    response = client.post(EVALUATION_URL, form_data | {"new-tasks": name, "add": "tasks"})

    problem = response.context["page"].problems[0]
    assert (problem.field_name, response.context["step"]) == ("new-tasks", "data")
    assert expected_message in problem.message
    assert parse_form_data(response)["new-tasks"] == [name]
    assert parse_form_data(response)["tasks"] == form_data["tasks"]


def test_lists_of_names_take_commas_and_keep_a_name_that_has_one(client):
    changes = {"encoders": 'a,b, study:s/vlm (x = 1, y = 2)\n"/models/c,d"', "name": "saved"}
    client.post(EVALUATION_URL, load_form(client, EVALUATION_URL) | changes | {"save": ""})
    config = Config.objects.get()
    assert config.settings["encoders"] == ["a", "b", "study:s/vlm (x = 1, y = 2)", "/models/c,d"]

    url = f"/studies/new/?config={config.pk}"
    client.post(url, load_form(client, url) | {"save": ""})
    assert Config.objects.count() == 1


def test_switching_preset_or_type_keeps_what_was_entered(client):
    url = "/studies/new/?type=bilingual-lstm"
    changes = {"name": "mine", "hypothesis": "It helps.", "seeds": "4, 5"}
    form_data = load_form(client, url) | changes

    response = client.post(f"{url}&preset=paper", form_data | {"switch": "bilingual-lstm/small"})
    form_data = parse_form_data(response)
    assert (form_data["seeds"], form_data["arms"]) == (["4, 5"], ["um", "mm"])

    response = client.post(TOY_URL, form_data | {"switch": "bilingual-lstm/paper"})
    client.post(TOY_URL, parse_form_data(response) | {"launch": ""})
    study = Study.objects.get()
    assert (study.name, study.hypothesis) == ("mine", "It helps.")
    assert study.config.settings == ToySettings().model_dump(mode="json")


def test_htmx_request_never_launches(client):
    form_data = load_form(client, TOY_URL) | {"name": "toy", "launch": ""}

    assert "2 jobs" in client.post(TOY_URL, form_data, headers={"HX-Request": "true"}).text
    assert not Study.objects.exists()


def test_repeated_launch_opens_the_same_study(client):
    form_data = load_form(client, TOY_URL) | {"name": "toy", "launch": ""}
    study_url = client.post(TOY_URL, form_data).url
    assert client.post(TOY_URL, form_data).url == study_url
    assert "exists already" in client.post(TOY_URL, form_data | {"length": "3"}).text

    edit_url = f"{study_url}edit/"
    form_data = load_form(client, edit_url) | {"length": "3", "launch": ""}
    assert [client.post(edit_url, form_data).url for _ in range(2)] == [study_url] * 2


@pytest.mark.parametrize("change", [{"hypothesis": "Corrected."}, {"priority": str(Priority.HIGH)}])
def test_repeated_launch_with_changed_field_keeps_the_form(client, change):
    form_data = load_form(client, TOY_URL) | {"name": "toy", "launch": ""}
    client.post(TOY_URL, form_data)

    response = client.post(TOY_URL, form_data | change)

    assert "exists already" in response.text
    assert change.items() <= parse_form_data(response).items()


def test_unchanged_relaunch_keeps_the_text_of_an_older_layout():
    study = launch_toy_study()
    older_json = study.layout.model_dump_json()
    assert older_json != study.stored_layout
    Study.objects.update(stored_layout=older_json)

    launch_toy_study(study=Study.objects.get())
    assert Study.objects.get().stored_layout == older_json

    launch_toy_study(study=Study.objects.get(), length=3)
    assert Study.objects.get().layout != study.layout


def test_stale_edit_page_undoes_newer_edit_only_on_request(client):
    study = launch_toy_study()
    url = f"/studies/{study.pk}/edit/"
    stale_form_data = load_form(client, url) | {"chains": "2"}
    launch_toy_study(study=study, length=3)

    response = client.post(url, stale_form_data | {"launch": ""})
    assert "has been changed since this page was opened" in response.text
    assert Study.objects.get().jobs.count() == 3

    client.post(url, parse_form_data(response) | {"launch": response.context["conflict"].digest})
    assert Study.objects.get().jobs.count() == 4


def test_saving_launched_config_adds_version_to_it(client):
    config = launch_toy_study(name="quick").config
    url = f"/studies/new/?config={config.pk}"

    client.post(url, load_form(client, url) | {"length": "3", "save": ""})

    assert list_configs() == ["quick v1 of member", "quick v2 of member"]


def test_config_name_is_reserved_for_its_owner_and_type(client):
    save_config("toy", "toy", ToySettings(), get_user("colleague", Role.MEMBER))

    changes = {"name": "toy", "length": "3", "save": ""}
    response = client.post(TOY_URL, load_form(client, TOY_URL) | changes)
    assert response.context["form"].get_errors() == [
        ("config_name", "The config toy belongs to colleague. Choose another name.")
    ]
    with pytest.raises(UserError, match="is of type toy, not evaluation"):
        save_config("toy", "evaluation", ToySettings(), get_user("colleague", Role.MEMBER))

    launch_toy_study(study=launch_toy_study(length=3), length=4)
    assert list_configs() == ["toy v1 of colleague", "toy-2 v1 of member", "toy-2 v2 of member"]
