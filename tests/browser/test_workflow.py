"""From corpus files to a reviewed table, in a browser. The tests run in order on one deployment."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.tiny_models import URDU_LINES
from webapp.studies.differences import flatten_settings

STUDY_NAME = "workflow"
STUDY_TIMEOUT_MS = 300_000


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()
    page.wait_for_load_state()  # a click returns before the next page is parsed


def click_link(page, name):
    page.get_by_role("link", name=name, exact=True).last.click()
    page.wait_for_load_state()


def open_launch_step(page, field):
    """Open the step of the launch form that has `field`, if it is on that form."""
    step = field.first.evaluate("field => field.closest('[data-step]')?.dataset.step")
    if step and not field.first.is_visible():
        page.locator(f'.launch-steps a[href="#{step}"]').click()


def fill_form(page, values):
    """Set the fields that are named by the dotted paths of the nested `values`."""
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for name, value in flatten_settings(values).items():
        field = page.locator(f'[name="{name}"]')
        open_launch_step(page, field)
        if isinstance(value, bool):
            field.set_checked(value)
        elif field.first.get_attribute("type") == "checkbox":
            for checkbox in field.all():
                checkbox.set_checked(checkbox.get_attribute("value") in value)
        elif field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(field.locator("option", has_text=value).get_attribute("value"))
        elif isinstance(value, list):
            field.fill(", ".join(map(str, value)))
        else:
            field.fill(str(value))
    field.last.blur()  # fires the last field's change event


def register_corpus(page, name, kind, files=(), server_path=""):
    page.goto("/corpora/new/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Kind").select_option(kind)
    page.get_by_label("Files", exact=True).set_input_files(files)
    page.get_by_label("Or paths on the server").fill(str(server_path))
    click_button(page, "Preview")
    expect(page.locator("#preview")).to_contain_text("First rows")
    click_button(page, "Import")
    expect(page.locator("main")).to_contain_text("Fingerprint")


def register_corpora(page, tiny_models, archive_directory):
    """Register one corpus from a zip archive, one from files and one from a server path."""
    page.goto("/directories/")
    page.get_by_label("Full path of a directory").fill(str(tiny_models.root))
    click_button(page, "Allow")

    data_directory = tiny_models.data
    archive = shutil.make_archive(archive_directory / "shapes", "zip", data_directory / "captions")
    text_files = sorted((data_directory / "text").iterdir())
    register_corpus(page, name="shapes", kind="captions", files=[archive])
    register_corpus(page, name="prose", kind="text", files=text_files)
    register_corpus(
        page, name="inference", kind="classification", server_path=data_directory / "nli"
    )


def launch_study(page, tiny_models):
    """Fill in the launch form, correct an error, save the config and launch it."""
    page.goto("/studies/")
    click_link(page, "New study")
    corpora = {"captions": "shapes", "text": "prose", "xnli": "inference", "parallel": "inference"}
    changes = {"umap": True, "corpora": corpora, "name": STUDY_NAME, "datastore": {"vokens": 999}}
    fill_form(page, tiny_models.get_vokenization_study()["settings"] | changes)
    plan_summary = page.locator("#plan-summary")
    expect(plan_summary).to_contain_text("Number of vokens (Datastore): There are more vokens")

    fill_form(page, {"datastore": {"vokens": 20}})
    expect(plan_summary).to_contain_text(re.compile(r"\d+ jobs, 0 already done"))
    page.get_by_role("link", name="4. Cost").click()
    click_button(page, "Save as a config")
    expect(page.get_by_role("status")).to_contain_text(f"Saved as {STUDY_NAME} v1")
    click_button(page, "Launch")
    expect(page.locator("main")).to_contain_text("This report is not final")


def cancel_and_retry_study(page):
    click_link(page, "Jobs")
    expect(page.locator(".graph .running").first).to_be_visible()
    click_button(page, "Cancel")
    expect(page.locator("#state")).to_have_text("cancelled")
    click_button(page, "Retry")
    # The curve appears when pretraining starts, which is after the jobs that it depends on.
    loss_plot = page.locator(".js-plotly-plot").first
    expect(loss_plot).to_contain_text("MLM loss", timeout=STUDY_TIMEOUT_MS)


def invite_reviewer(admin_page, open_session):
    """Invite the member "reviewer", and return a page on which they are signed in."""
    admin_page.goto("/people/")
    click_button(admin_page, "Invite")
    page = open_session(admin_page.locator("#link").inner_text())
    password = "a long enough phrase"
    fill_form(page, {"username": "reviewer", "password1": password, "password2": password})
    click_button(page, "Join")
    return page


@pytest.fixture(scope="module")
def study_url(admin_page, tiny_models, tmp_path_factory):
    """The URL of a finished study that was created entirely through the pages."""
    register_corpora(admin_page, tiny_models, tmp_path_factory.mktemp("archives"))
    launch_study(admin_page, tiny_models)
    url = admin_page.url
    cancel_and_retry_study(admin_page)
    expect(admin_page.locator("#state")).to_have_text("done", timeout=STUDY_TIMEOUT_MS)
    return url


def test_report_cell_links_to_details_and_job(admin_page, study_url):
    admin_page.goto(study_url)
    table = admin_page.locator("#table-xnli")
    expect(table.locator("tbody th")).to_have_text(["Text only (llm)", "Vokens (vlm)", "chance"])
    expect(table).to_contain_text("Mean ± sample sd over n = 2 seeds")

    table.locator("td a").first.click()
    expect(admin_page.locator("main")).to_contain_text("Confusion matrix")

    admin_page.locator("tbody td a").first.click()
    expect(admin_page.locator(".js-plotly-plot").first).to_contain_text("loss")
    expect(admin_page.locator("main")).to_contain_text("en/accuracy")


def test_umap_selection_applies_to_all_panels(admin_page, study_url):
    admin_page.goto(study_url)
    admin_page.locator("#figure-umap .plots").scroll_into_view_if_needed()
    panels = admin_page.locator("#figure-umap .js-plotly-plot")
    expect(panels).to_have_count(4)
    expect(panels.nth(2)).to_contain_text("Vokens (vlm)Retrieval space: language mixing")
    panels.first.scroll_into_view_if_needed()

    point_box = panels.first.locator(".point").first.bounding_box()
    center_x = point_box["x"] + point_box["width"] / 2
    center_y = point_box["y"] + point_box["height"] / 2
    admin_page.mouse.click(center_x, center_y, delay=100)
    admin_page.wait_for_function(
        "plot => plot.data[0].selectedpoints", arg=panels.last.element_handle()
    )

    selection_by_trace = panels.evaluate_all(
        "plots => plots.flatMap(plot => plot.data.map(trace => trace.selectedpoints))"
    )
    assert len(selection_by_trace[0]) == 1
    assert selection_by_trace == [selection_by_trace[0]] * 8


def test_html_export_renders_plots_without_server(admin_page, study_url, tmp_path):
    export_path = tmp_path / "report.html"
    admin_page.goto(study_url)
    with admin_page.expect_download() as download:
        click_link(admin_page, "HTML")
    download.value.save_as(export_path)

    admin_page.goto(export_path.as_uri())
    admin_page.locator("#figure-umap .plots").scroll_into_view_if_needed()
    expect(admin_page.locator("#figure-umap .js-plotly-plot")).to_have_count(4)


def test_corpus_page_shows_image_for_each_token(admin_page, study_url):
    admin_page.goto(f"{study_url}explore/corpus/")
    images = admin_page.locator(".strip").first.locator("img")
    assert images.count() > 5
    assert all(images.evaluate_all("images => images.map(image => image.naturalWidth)"))

    images.first.click()
    expect(admin_page.locator("main")).to_contain_text("Its nearest images")


@pytest.mark.parametrize(
    ("text", "is_left_to_right"), [("a big red circle", True), (URDU_LINES[1][:-1], False)]
)
def test_sentence_page_shows_words_in_reading_order(admin_page, study_url, text, is_left_to_right):
    admin_page.goto(f"{study_url}explore/")
    admin_page.get_by_label("Sentence", exact=True).press_sequentially(text, delay=30)
    words = admin_page.locator(".word > span")
    expect(words).to_have_text(text.split())
    x_offset = words.nth(1).bounding_box()["x"] - words.nth(0).bounding_box()["x"]
    if is_left_to_right:
        assert x_offset > 0
    else:
        assert x_offset < 0

    admin_page.locator("a.subword").first.click()
    expect(admin_page.locator(".gallery img")).to_have_count(12)
    admin_page.reload()
    expect(admin_page.locator(".gallery img")).to_have_count(12)


def test_sentence_page_never_shows_stale_response(admin_page, study_url):
    delayed_routes = []
    stale_url_pattern = re.compile("text=old")
    admin_page.route(stale_url_pattern, lambda route: delayed_routes.append(route))
    admin_page.goto(f"{study_url}explore/")
    sentence_input = admin_page.get_by_label("Sentence", exact=True)

    with admin_page.expect_request(stale_url_pattern):
        sentence_input.fill("old")
    sentence_input.fill("new")
    admin_page.wait_for_timeout(1000)
    delayed_routes[0].continue_()

    words = admin_page.locator(".word > span")
    expect(words).to_have_text(["new"])
    admin_page.wait_for_timeout(500)
    assert words.all_inner_texts() == ["new"]


def test_approved_snapshot_is_unchanged_by_new_seed(admin_page, study_url, open_session):
    reviewer_page = invite_reviewer(admin_page, open_session)
    reviewer_page.goto(study_url)
    reviewer_page.get_by_label("New comment").fill("<b>Two</b> seeds are few.")
    click_button(reviewer_page, "Comment")

    admin_page.goto(f"{study_url}review/")
    expect(admin_page.locator(".thread")).to_contain_text("<b>Two</b> seeds are few.")
    click_button(admin_page, "Freeze the report")
    click_button(admin_page, "Request a review")
    snapshot_table_text = admin_page.locator("#table-xnli .results").inner_text()

    reviewer_page.goto("/studies/")
    for link_name in ("Awaiting my review: 1", STUDY_NAME, "Snapshot 1"):
        click_link(reviewer_page, link_name)
    click_button(reviewer_page, "Approve")

    admin_page.goto(f"{study_url}edit/")
    fill_form(admin_page, {"tasks.xnli.seeds": [0, 1, 2]})
    plan_summary = admin_page.locator("#plan-summary")
    expect(plan_summary).to_contain_text(re.compile(r"jobs, [1-9]\d* already done"))
    click_button(admin_page, "Launch")
    expect(admin_page.locator("#table-xnli")).to_contain_text("over n = 3 seeds")
    expect(admin_page.locator("main")).to_contain_text("has moved on since snapshot 1")

    reviewer_page.reload()
    expect(reviewer_page.locator("main")).to_contain_text("reviewer: approved")
    assert reviewer_page.locator("#table-xnli .results").inner_text() == snapshot_table_text


def test_api_docs_page_lists_routes(admin_page):
    admin_page.goto("/api/docs")
    expect(admin_page.locator("body")).to_contain_text("/api/studies")
