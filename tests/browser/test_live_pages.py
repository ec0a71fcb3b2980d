"""Polling, and the notices of failed requests, in Chromium."""

from playwright.sync_api import expect

from tests.support.database import launch_toy_study, run_ready_jobs


def is_poll(response):
    return "live-version" in response.request.headers


def test_one_poll_updates_every_region_and_reports_failures(
    open_page, live_site, page_errors, in_process_stages
):
    study = launch_toy_study()
    page = open_page("/terms/")
    page.clock.install()
    page.goto(f"{study.get_absolute_url()}jobs/")
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))
    statuses = []
    page.on("response", lambda response: is_poll(response) and statuses.append(response.status))

    def wait_for_poll():
        page.evaluate("""() => {
            window.pollEnd = new Promise((resolve) =>
                document.addEventListener("htmx:afterRequest", () => resolve(), { once: true }));
        }""")
        page.clock.fast_forward(10_000)
        page.evaluate("window.pollEnd")

    wait_for_poll()
    wait_for_poll()
    page.route("**/jobs/", lambda route: route.abort())
    wait_for_poll()
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")

    page.unroute("**/jobs/")
    with live_site.lock:
        run_ready_jobs()
    wait_for_poll()
    expect(page.locator("#state")).to_have_text("done")
    expect(page.locator("#jobs .badge")).to_have_text(["done", "done"])
    expect(page.get_by_role("alert")).to_have_count(0)
    assert statuses == [200, 204, 200]

    page.evaluate("htmx.ajax('GET', '/jobs/unknown/', '#jobs')")
    expect(page.get_by_role("alert")).to_contain_text("It may have been deleted")
    page.evaluate("htmx.ajax('GET', '/healthz', '#jobs')")
    expect(page.get_by_role("alert")).to_have_count(0)
    expected_errors = ("ERR_FAILED", "404", "htmx:sendError", "htmx:afterRequest")
    page_errors[:] = [
        error for error in page_errors if not any(text in error for text in expected_errors)
    ]
