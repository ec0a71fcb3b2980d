"""static/plots.js on a page whose every request Playwright answers."""

import pytest
from django.contrib.staticfiles import finders
from playwright.sync_api import expect

PAGE_URL = "http://localhost/"
PAGE_HTML = """
<script defer src="/static/plots.js" data-plotly="/static/plotly/plotly.min.js"></script>
<div class="plots" style="width: 450px" data-src="/data"></div>
"""
SERIES_COUNT = 20
TRACES = [{"name": f"arm (vokens = {index})", "y": [1, index]} for index in range(SERIES_COUNT)]
PAYLOAD = {"figures": [{"data": TRACES, "layout": {}, "fit_legend": True}], "live": False}


@pytest.fixture
def page(browser):
    def serve_file(route):
        path = route.request.url.partition("/static/")[2]
        if path:
            route.fulfill(path=finders.find(path))
        else:
            route.fulfill(body=PAGE_HTML, content_type="text/html")

    with browser.new_page() as page:
        page.route("**/*", serve_file)
        yield page


def test_plot_recovers_after_failed_request_and_shows_whole_legend(page):
    page.route("**/data", lambda route: route.fulfill(status=502))
    page.goto(PAGE_URL)
    expect(page.locator(".notice")).to_contain_text("status 502")

    page.route("**/data", lambda route: route.fulfill(json=PAYLOAD))
    expect(page.locator(".legendtext")).to_have_count(SERIES_COUNT)
    expect(page.locator(".notice")).to_have_count(0)

    plot_top = page.locator(".js-plotly-plot").bounding_box()["y"]
    first_entry = page.locator(".legendtext").first.bounding_box()
    last_entry = page.locator(".legendtext").last.bounding_box()
    plot_area = page.locator(".nsewdrag").bounding_box()
    assert plot_top <= first_entry["y"] < last_entry["y"] < plot_area["y"]
    assert plot_area["height"] > 250


def test_long_legend_entry_wraps_and_is_refitted_to_a_narrower_plot(page):
    trace = {"name": "Pretraining &amp; a long description of its settings, " * 3, "y": [1, 2]}
    figure = {"data": [trace], "layout": {"showlegend": True}, "fit_legend": True}
    page.route("**/data", lambda route: route.fulfill(json={"figures": [figure], "live": False}))
    page.goto(PAGE_URL)
    expect(page.locator(".legendtext")).to_contain_text("Pretraining & a long")
    fits_plot = """() => {
        const entry = document.querySelector(".legendtext").getBoundingClientRect();
        const plot = document.querySelector(".plots").getBoundingClientRect();
        return entry.right <= plot.right && entry.top >= plot.top;
    }"""
    page.wait_for_function(fits_plot, timeout=20_000)

    page.locator(".plots").evaluate("container => { container.style.width = '300px'; }")
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function(fits_plot, timeout=20_000)


def get_selections(page):
    """Return the selected indices of each trace in each plot."""
    return page.locator(".js-plotly-plot").evaluate_all(
        "plots => plots.flatMap(plot => plot.data.map(trace => trace.selectedpoints ?? null))"
    )


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_lasso_and_click_select_translations_in_every_panel_until_cleared(page):
    traces = [
        {"name": name, "x": [0, 1, 2], "y": [y] * 3, "text": texts, "mode": "markers"}
        for name, y, texts in [("English", 0, ["a", "b", "R&amp;D"]), ("Urdu", 1, ["d", "e", "f"])]
    ]
    figure = {"data": traces, "layout": {"dragmode": "lasso"}, "linked": True}
    page.route("**/data", lambda route: route.fulfill(json={"figures": [figure] * 2}))
    page.goto(PAGE_URL)
    expect(page.locator(".scatterlayer .point")).to_have_count(12)
    points = page.locator(".js-plotly-plot").first.locator(".scatterlayer .point")
    summary = page.locator(".point-selection")

    x, y = get_center(points.nth(1))
    page.mouse.move(x - 30, y + 10)
    page.mouse.down()
    for corner in [(x + 30, y + 10), (x + 30, y - 40), (x - 30, y - 40)]:
        page.mouse.move(*corner, steps=3)
    page.mouse.up()
    expect(summary).to_contain_text("1 sentence selected")
    assert get_selections(page) == [[1]] * 4

    page.mouse.dblclick(x - 60, y - 80, delay=20)
    expect(summary).to_have_count(0)
    assert get_selections(page) == [None] * 4

    initial_width = points.nth(5).bounding_box()["width"]
    page.wait_for_timeout(400)  # or Plotly takes the next click as part of the double click
    page.mouse.move(*get_center(points.nth(2)))
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.click(*get_center(points.nth(2)), delay=20)
    expect(summary.locator("dd")).to_have_text(["R&D", "f"])
    assert points.nth(5).bounding_box()["width"] > 1.5 * initial_width
    page.get_by_role("button", name="Clear the selection").click()
    expect(summary).to_have_count(0)
    assert get_selections(page) == [None] * 4
