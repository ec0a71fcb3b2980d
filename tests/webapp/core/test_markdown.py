"""The `markdown` filter: formatting works, and nothing that a user types runs or loads."""

import pytest
from django.template import Context, Template


def render_text(text):
    return Template("{{ text|markdown }}").render(Context({"text": text}))


def test_markdown_filter_renders_formatting_below_the_page_headings():
    html = render_text("# Title\n\n**bold** ~~old~~\n\n| a | b |\n| - | -: |\n| x | 1 |")
    assert "<h3>Title</h3>" in html
    assert "<strong>bold</strong> <s>old</s>" in html
    assert '<td class="number">1</td>' in html
    assert "style=" not in html


def test_markdown_filter_shows_raw_html_as_text():
    html = render_text("<script>alert(1)</script>\n\na <b onclick=x>b</b> & <mask>")
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in html
    assert "a &lt;b onclick=x&gt;b&lt;/b&gt; &amp; &lt;mask&gt;" in html


def test_markdown_filter_turns_image_into_link():
    html = render_text("![plot](https://example.org/plot.png)")
    assert "<img" not in html
    assert '<a href="https://example.org/plot.png" rel="nofollow noopener noreferrer">' in html


@pytest.mark.parametrize("url", ["javascript:alert(1)", "data:image/png;base64,AA", "ssh://host"])
def test_markdown_filter_links_only_web_and_mail_urls(url):
    assert "href" not in render_text(f"[text]({url})")
