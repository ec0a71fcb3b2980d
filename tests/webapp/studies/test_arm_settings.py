"""A plug-in's arms and limits by language, in the launch form, the API and stored studies."""

import pytest

from ml_core.study_file import StudyFile
from tests.support.api_clients import create_api_client
from tests.support.arm_plugin import install_arm_example
from tests.support.database import create_signed_in_client, get_user
from tests.support.html_forms import get_text, parse_form_data
from webapp.corpora.models import AllowedDirectory
from webapp.studies.models import Config
from webapp.studies.study_files import launch_study_file

pytestmark = pytest.mark.django_db

NEW_STUDY_URL = "/studies/new/?type=vokenization&preset=small"


def get_schema_arms():
    response = create_api_client("member").get("/api/study-types")
    study_types = {entry["name"]: entry for entry in response.json()}
    return study_types["vokenization"]["settings_schema"]["properties"]["arms"]["items"]["enum"]


def test_plugin_arm_is_offered_and_its_study_opens_without_it(tiny_models):
    AllowedDirectory.objects.create(path=tiny_models.root)
    client = create_signed_in_client("member")
    definition = tiny_models.get_vokenization_study()
    definition["settings"]["arms"] = ["regression"]
    with install_arm_example():
        assert "Image feature regression regression The same as" in get_text(
            client.get(NEW_STUDY_URL)
        )
        assert "regression" in get_schema_arms()
        study_file = StudyFile.parse_values(definition)
        study = launch_study_file(study_file, tiny_models.data, get_user("member"))
        legend = client.get(study.get_absolute_url()).context["report"].legend
        assert "Image feature regression (regression)" in legend

    assert "regression" not in get_schema_arms()
    job = study.jobs.get(label="Pretraining, regression")
    for url in (study.get_absolute_url(), job.get_absolute_url()):
        assert client.get(url).status_code == 200, url
    assert create_api_client("member").get(f"/api/studies/{study.pk}").status_code == 200
    clone_url = f"/studies/new/?clone={study.pk}"
    clone_page = client.get(clone_url)
    assert "Not installed regression" in get_text(clone_page)
    response = client.post(clone_url, parse_form_data(clone_page) | {"launch": ""})
    ((field_name, message),) = response.context["form"].get_errors()
    assert field_name == "arms"
    assert "VOKENLAB_PLUGINS" in message


def test_form_saves_and_shows_line_limits_by_language():
    client = create_signed_in_client("member")
    changes = {"name": "saved", "save": "", "lines_per_language": "default: 900, sw: 50, ur: all"}

    client.post(NEW_STUDY_URL, parse_form_data(client.get(NEW_STUDY_URL)) | changes)

    config = Config.objects.get()
    assert config.settings["lines_per_language"] == {"default": 900, "sw": 50, "ur": None}
    form_data = parse_form_data(client.get(f"/studies/new/?config={config.pk}"))
    assert form_data["lines_per_language"] == [changes["lines_per_language"]]
