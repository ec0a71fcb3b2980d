"""The steps of the launch form in a browser."""

from playwright.sync_api import expect

from tests.support.page_checks import assert_page_is_usable
from webapp.studies.models import Study


def test_steps_keep_input_and_errors_follow_corrections(open_page):
    page = open_page("/studies/new/?type=toy")
    page.get_by_label("Hypothesis").fill("Longer chains give more.")
    page.get_by_role("link", name="3. Design").click()
    page.get_by_text("General", exact=True).click()
    length = page.get_by_label("Length length")
    length.fill("many")
    page.get_by_role("link", name="Next: the cost").click()
    expect(length).to_be_hidden()

    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator(".errorlist")).to_have_text("Enter a whole number, not 'many'.")
    expect(length).to_be_focused()
    assert_page_is_usable(page)

    length.fill("3")
    length.press("Enter")
    expect(page.locator("#plan-summary")).to_contain_text("3 jobs")
    expect(page.locator(".errorlist")).to_have_count(0)

    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    page.keyboard.type("chains")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("chains")
    assert Study.objects.get().hypothesis == "Longer chains give more."


def test_enter_adds_task_and_remove_drops_it(open_page):
    page = open_page("/studies/new/?type=evaluation#data")
    page.get_by_label("Add under the name").fill("pos")
    page.get_by_label("Add under the name").press("Enter")

    page.get_by_role("button", name="Remove pos").click()

    expect(page.locator("[name=tasks][value=pos]")).to_have_count(0)
    expect(page.get_by_label("Add under the name")).to_have_value("")
