"""A running job's page in Chromium."""

from playwright.sync_api import expect

from tests.support.database import launch_toy_study, register_worker
from tests.support.page_checks import assert_page_is_usable
from workers import job_state


def test_scrolled_log_keeps_its_position_and_catches_up_at_its_end(open_page, live_site):
    job = launch_toy_study(length=1).jobs.get()
    attempt = job_state.claim_job(register_worker())
    attempt.path.mkdir(parents=True)
    attempt.log_path.write_text("an early line\n" * 200)
    page = open_page(job.get_absolute_url())
    log = page.locator("[data-log]")
    assert_page_is_usable(page)

    page.evaluate("document.querySelector('[data-log]').scrollTop = -500")
    with live_site.lock:
        attempt.log_path.write_text("a late line\n" * 200)
        job_state.commit_attempt(attempt, {"value": 1.0})
    expect(page.locator("h1 + span")).to_contain_text("done")

    assert log.evaluate("log => log.scrollTop") == -500
    assert "an early line" in log.text_content()
    log.evaluate("log => { log.scrollTop = 0; }")
    expect(log).to_contain_text("a late line")
