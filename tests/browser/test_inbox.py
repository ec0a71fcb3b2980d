"""Home, the inbox, comments and the site's menu in Chromium."""

from playwright.sync_api import expect

from tests.support.database import get_user, launch_toy_study
from tests.support.job_outcomes import finish_ready_jobs
from tests.support.page_checks import assert_page_is_usable
from webapp.accounts.models import Role
from webapp.dashboard.models import StudySummary
from webapp.dashboard.outcomes import record_outcomes
from webapp.jobs.models import Attempt
from webapp.reports.comments import add_comment
from webapp.reports.models import Comment, Review
from webapp.reports.snapshots import freeze_report


def test_home_shows_a_result_without_reload_and_its_menu_works_by_keyboard(open_page, live_site):
    launch_toy_study("earlier", owner="ana", link={"number": 10})
    finish_ready_jobs()
    Attempt.objects.update(gpus=1, seconds=3600)
    record_outcomes()
    launch_toy_study(chains=3)
    page = open_page("/")
    expect(page.locator("#running")).to_contain_text("0 of 6 jobs")

    with live_site.lock:
        finish_ready_jobs()
        record_outcomes()
        headline = StudySummary.objects.get(study__name="toy").headline
        StudySummary.objects.update(headline_key="")  # the page must request it
    expect(page.locator("#results li").first).to_contain_text(headline)
    expect(page.locator("#usage tbody")).to_contain_text("2.0")
    assert_page_is_usable(page)

    menu_button = page.locator(".site-menu summary")
    menu_button.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Jobs")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="Jobs")).to_be_hidden()
    expect(menu_button).to_be_focused()


def test_mention_leads_from_the_inbox_to_a_reply_and_a_review(open_page, live_site):
    study = launch_toy_study(owner="ana")
    finish_ready_jobs()
    owner = get_user("ana", Role.MEMBER)
    get_user("member")
    add_comment(owner, "@member please check", snapshot=freeze_report(study, owner))
    page = open_page("/inbox/")
    expect(page.locator(".unread-count")).to_have_text("1 unread")
    assert_page_is_usable(page)

    page.keyboard.press("j")
    page.keyboard.press("u")
    expect(page.get_by_role("button", name="Mark unread")).to_be_visible()
    expect(page.locator(".feed-link")).to_be_focused()
    page.keyboard.press("Enter")
    page.wait_for_url("**/comments/*/*")
    page.get_by_label("Reply").press_sequentially("Done, @a")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Reply").dblclick()
    expect(page.locator(".reply .mention")).to_have_text("@ana")

    page.get_by_role("link", name="toy, snapshot 1").click()
    page.get_by_label("Note", exact=True).press_sequentially("Fine.\nThanks.")
    assert_page_is_usable(page)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#reviews .approved")).to_be_visible()
    with live_site.lock:
        assert (Comment.objects.count(), Review.objects.get().note) == (2, "Fine.\nThanks.")
