"""A live report: its table of contents, its chart and its collapsed diagnostics."""

import pytest
from playwright.sync_api import expect

from tests.support.database import run_ready_jobs
from tests.support.page_checks import assert_page_is_usable
from tests.support.styled_toy_study import launch_styled_toy_study, styled_toy_type  # noqa: F401


@pytest.mark.usefixtures("styled_toy_type")
def test_expanded_diagnostic_stays_open_when_results_arrive(open_page, live_site):
    page = open_page(launch_styled_toy_study().get_absolute_url())
    diagnostic_table = page.locator("#table-checks table")
    page.get_by_label("Contents").get_by_role("link", name="Diagnostics").click()
    expect(diagnostic_table).to_be_hidden()
    page.locator("summary", has_text="Checks").click()
    expect(diagnostic_table).to_contain_text("†")

    with live_site.lock:
        run_ready_jobs()

    expect(page.locator("#headline")).to_contain_text("Start (first)")
    expect(diagnostic_table).to_contain_text("7.00")
    expect(diagnostic_table).to_be_visible()
    expect(page.locator("#table-values .legendtext")).to_have_text(["Start (first)", "last"])
    assert_page_is_usable(page)
