"""The dialect of users' Markdown: CommonMark with tables, and without raw HTML or images."""

from markdown_it import MarkdownIt


def create_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False})
    return parser.enable(["table", "strikethrough"]).disable("image")
