"""Chromium, against a server in this process or against `vokenlab up` with its real workers."""

from contextlib import ExitStack, closing
from urllib.parse import urljoin

import pytest
from django.conf import settings
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests.support.database import create_signed_in_client, stub_broker_and_inference  # noqa: F401
from tests.support.deployment import Deployment
from tests.support.in_process_stages import in_process_stages  # noqa: F401
from tests.support.live_site import LiveSite
from tests.support.page_checks import record_page_errors

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser(program, django_db_setup):
    """Playwright runs an event loop, in which Django would open another database connection."""
    connection = connections["default"]
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=OFFLINE_FLAGS
        )
        connections["default"] = connection
        yield browser
        browser.close()


@pytest.fixture
def live_site(browser, db):
    with closing(LiveSite()) as site:
        yield site


@pytest.fixture
def page_errors():
    """Console errors and requests to other hosts. A test removes those that it expects."""
    errors = []
    yield errors
    assert not errors, "\n".join(errors)


@pytest.fixture
def open_page(browser, live_site, page_errors):
    """A function that opens a path of `live_site` as `user`, or signed out if that is None.

    Tests create their data as other tests do, with `launch_toy_study` and `run_ready_jobs`.
    """
    with ExitStack() as stack:

        def open_path(path, user="member", **context_options):
            context = browser.new_context(base_url=live_site.url, **context_options)
            stack.enter_context(context)
            if user:
                with live_site.lock:
                    cookie = create_signed_in_client(user).cookies[settings.SESSION_COOKIE_NAME]
                context.add_cookies(
                    [{"name": cookie.key, "value": cookie.value, "url": live_site.url}]
                )
            page = context.new_page()
            record_page_errors(page, live_site.url, page_errors)
            page.goto(path)
            return page

        yield open_path


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("deployment"))) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def open_session(browser):
    """A function that opens a URL of `deployment` in a new browser session, and returns the page.

    Teardown fails if any page logged an error or sent a request to another host.
    """
    errors = []

    def open_url(url):
        base_url = urljoin(url, "/")
        page = browser.new_context(base_url=base_url).new_page()
        record_page_errors(page, base_url, errors)
        page.goto(url)
        return page

    yield open_url
    assert not errors, "\n".join(errors)


@pytest.fixture(scope="module")
def admin_page(deployment, open_session):
    _, sign_in_url = deployment.up()
    return open_session(sign_in_url)
