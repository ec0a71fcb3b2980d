"""Checks of a page in Chromium: errors, accessibility and layout."""

from axe_playwright_python.sync_playwright import Axe

LOCAL_URL_SCHEMES = ("blob:", "data:", "file:")
PHONE_VIEWPORT = {"width": 390, "height": 844}


def record_page_errors(page, base_url, errors):
    """Append to `errors` each console error, exception and request outside `base_url`."""

    def check_console_message(message):
        if message.type == "error":
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith((base_url, *LOCAL_URL_SCHEMES)):
            errors.append(request.url)

    page.on("console", check_console_message)
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", check_request)


def list_accessibility_violations(page):
    """Return axe's serious and critical findings, each with the element that causes it."""
    return [
        f"{violation['id']}: {node['html']}"
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


def assert_page_is_usable(page):
    """Assert that `page` has no serious axe finding, and that it fits a phone's width."""
    assert list_accessibility_violations(page) == []
    viewport = page.viewport_size
    page.set_viewport_size(PHONE_VIEWPORT)
    page.wait_for_function(
        "() => document.documentElement.scrollWidth <= innerWidth", timeout=20_000
    )
    page.set_viewport_size(viewport)
