"""A sweep in a browser: from the launch form to an exported table and plot."""

import re

from PIL import Image
from playwright.sync_api import expect


def launch_and_wait(page):
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#state")).to_have_text("done")
    page.reload()


def download_file(page, control, directory):
    with page.expect_download() as download:
        control.click()
    path = directory / download.value.suggested_filename
    download.value.save_as(path)
    return path


def test_sweep_is_launched_extended_and_exported(admin_page, tmp_path):
    page = admin_page
    page.emulate_media(color_scheme="dark")
    page.goto("/studies/new/?type=toy")
    page.get_by_label("Name", exact=True).fill("lengths")
    page.get_by_role("link", name="3. Design").click()
    page.get_by_text("General", exact=True).click()
    page.get_by_label("chains").fill("2")
    page.get_by_label("Length length").fill("2, 4")
    page.get_by_label("Length length").blur()
    expect(page.locator("#plan-summary")).to_contain_text(re.compile(r"8 jobs.*2 variants", re.S))
    launch_and_wait(page)

    page.get_by_role("link", name="Edit").click()
    page.get_by_role("link", name="3. Design").click()
    expect(page.get_by_label("Length length")).to_have_value("2, 4")
    page.get_by_label("Length length").fill("2, 4, 8")
    page.get_by_label("Length length").blur()
    expect(page.locator("#plan-summary")).to_contain_text("16 jobs, 8 already done")
    expect(page.locator("#plan-summary")).to_contain_text("This is look 2")
    launch_and_wait(page)
    rows = ["first", *(f"last (length = {length})" for length in (2, 4, 8))]
    expect(page.locator("#table-values tbody th")).to_have_text(rows)

    latex = download_file(page, page.get_by_role("link", name="LaTeX"), tmp_path).read_text()
    assert "last (length = 8) & $\\mathbf{511.00}" in latex  # each link maps x to 2x + 1, from 1

    figure = page.locator("figure").last
    expect(figure.locator(".legend")).to_contain_text("last − first")
    svg_path = download_file(page, figure.get_by_role("button", name="SVG", exact=True), tmp_path)
    assert svg_path.name == "values-differences.svg"
    assert "last − first" in svg_path.read_text(encoding="utf-8")
    png_path = download_file(page, figure.get_by_role("button", name="PNG", exact=True), tmp_path)
    with Image.open(png_path) as image:
        assert image.width > 1500
        assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)  # despite the dark theme

    html_path = download_file(page, page.get_by_role("link", name="HTML"), tmp_path)
    page.goto(html_path.as_uri(), wait_until="commit")  # `expect` has the longer timeout
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
