"""The explorer's links in Chromium."""

import re

from playwright.sync_api import expect

from ml_core.study_file import StudyFile
from tests.support.database import get_user
from webapp.studies.study_files import launch_study_file


def test_arm_link_keeps_what_was_typed_since_the_page_loaded(open_page, tiny_models):
    definition = tiny_models.get_vokenization_study()
    definition["settings"]["arms"] = ["llm", "vlm", "caption-teacher"]
    study_file = StudyFile.parse_values(definition)
    study = launch_study_file(study_file, tiny_models.data, get_user("member"))
    page = open_page(f"/studies/{study.pk}/explore/")

    page.get_by_label("Second sentence").fill("a red circle")
    page.get_by_label("Compare with").select_option("model/vlm/0")
    page.get_by_role("link", name="(caption-teacher)").click()

    expect(page).to_have_url(re.compile("arm=caption-teacher"))
    expect(page.get_by_label("Second sentence")).to_have_value("a red circle")
    expect(page.get_by_label("Compare with")).to_have_value("model/caption-teacher/0")
