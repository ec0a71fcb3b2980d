"""Projects, the table builder, notes and public links in Chromium."""

from django.urls import reverse
from playwright.sync_api import expect

from tests.support.database import get_user, launch_toy_study, run_ready_jobs
from tests.support.page_checks import assert_page_is_usable
from webapp.projects.services import create_project


def test_table_is_built_saved_and_embedded(open_page, in_process_stages):
    studies = [launch_toy_study(name, length=length) for name, length in (("a", 2), ("b", 3))]
    run_ready_jobs()
    study_ids = [study.pk for study in studies]
    project = create_project("paper", text="", study_ids=study_ids, user=get_user("member"))
    page = open_page(project.get_absolute_url())
    page.get_by_role("link", name="Build a table").click()
    preview = page.get_by_role("region", name="Preview")

    for index, study_id in enumerate(study_ids):
        page.get_by_label("Table to add").select_option(f"{study_id}:values")
        page.locator("#add-columns").click()
        expect(page.locator(".source-chip")).to_have_count(index + 1)
    page.get_by_role("button", name="Add an average").click()
    expect(preview).to_contain_text("11.00")
    page.get_by_role("button", name="Add a gain row").click()
    expect(preview).to_contain_text("+8.00")
    page.locator("#rows-2-label").fill("Ours")
    expect(preview).to_contain_text("Gain is Ours minus first")
    page.locator("#rows-2-up").press("Enter")
    expect(preview.get_by_role("rowheader")).to_have_text(["Ours", "first", "Gain"])
    expect(page.locator("#rows-2-up")).to_be_focused()
    assert_page_is_usable(page)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#latex")).to_contain_text("{Gain} & $+4.00$ & $+12.00$ & $+8.00$")

    page.goto(reverse("edit-project", args=[project.pk]))
    page.get_by_label("Page").fill("# Results")
    page.get_by_role("button", name="Insert").click()
    expect(preview).to_contain_text("+8.00")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("article")).to_contain_text("+8.00")
    assert_page_is_usable(page)


def test_embedded_plot_survives_a_poll(open_page, in_process_stages):
    study = launch_toy_study(chains=2)
    run_ready_jobs()
    study_ids = [study.pk, launch_toy_study("queued", length=3).pk]
    text = f"{{{{ study {study.pk} plot values }}}}"
    project = create_project("paper", text=text, study_ids=study_ids, user=get_user("member"))
    page = open_page(project.get_absolute_url())
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    page.evaluate(
        "new Promise((resolve) => document.addEventListener('htmx:afterRequest', "
        "({ detail }) => detail.xhr.responseURL === location.href && resolve()))"
    )
    assert page.locator(".js-plotly-plot").count() == 1


def test_notes_reach_a_public_link_until_it_is_revoked(open_page, page_errors, in_process_stages):
    study = launch_toy_study(chains=2)
    run_ready_jobs()
    page = open_page(reverse("study-notes", args=[study.pk]))
    page.get_by_label("Hypothesis").fill("Vokens **help**.")
    expect(page.get_by_role("region", name="Preview").locator("strong")).to_have_text("help")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Review").click()
    page.get_by_role("button", name="Freeze the report").click()
    page.get_by_label("Without names").check()
    page.get_by_role("button", name="Create a public link").click()

    public_page = open_page(page.locator("#public-links a").get_attribute("href"), user=None)
    expect(public_page.get_by_role("heading", level=1)).to_have_text("Anonymous study")
    expect(public_page.get_by_text("Vokens help.")).to_be_visible()
    assert_page_is_usable(public_page)

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("The link is revoked.")).to_be_visible()
    public_page.reload()
    expect(public_page.get_by_role("heading", level=1)).to_have_text("Link not available")
    page_errors[:] = [error for error in page_errors if "404" not in error]
