"""Signing in by link in Chromium."""

from playwright.sync_api import expect

from tests.support.database import get_user
from webapp.accounts.links import create_sign_in_link


def test_link_signs_in_without_a_password_after_a_double_click(open_page):
    page = open_page(create_sign_in_link(get_user("viewer")), user=None)

    page.get_by_role("button", name="Sign in").dblclick()

    page.wait_for_url("/")
    expect(page.get_by_role("banner")).to_contain_text("viewer")
