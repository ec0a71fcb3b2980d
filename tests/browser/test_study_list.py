"""The list of studies in Chromium."""

from django.urls import reverse
from playwright.sync_api import expect

from tests.support.database import launch_toy_study, run_ready_jobs
from tests.support.page_checks import assert_page_is_usable


def test_list_shows_new_state_without_reload(open_page, live_site, in_process_stages):
    launch_toy_study("first study")
    page = open_page(reverse("studies"))
    row = page.get_by_role("row").filter(has_text="first study")
    expect(row).to_contain_text("queued")
    assert_page_is_usable(page)

    with live_site.lock:
        run_ready_jobs()
    expect(row).to_contain_text("done")
