"""Reading from a page the data that a browser would submit."""

import html
import re
from html.parser import HTMLParser


class _FormDataParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.form_data = {}
        self._select_name = None
        self._textarea_name = None

    def handle_starttag(self, tag, attribute_pairs):
        attributes = dict(attribute_pairs)
        if tag == "input":
            self._add_input(attributes)
        elif tag == "select":
            self._select_name = attributes["name"]
        elif tag == "textarea":
            self._textarea_name = attributes["name"]
        elif tag == "option" and self._select_name:
            is_first_option = self._select_name not in self.form_data
            if is_first_option or "selected" in attributes:
                self.form_data[self._select_name] = attributes["value"]

    def handle_endtag(self, tag):
        if tag == "textarea":
            self._textarea_name = None
        elif tag == "select":
            self._select_name = None

    def handle_data(self, text):
        if self._textarea_name:
            self.form_data[self._textarea_name] = text.strip()

    def _add_input(self, attributes):
        is_checkbox = attributes.get("type") == "checkbox"
        if is_checkbox and "checked" not in attributes:
            return
        default_value = "on" if is_checkbox else ""
        values = self.form_data.setdefault(attributes["name"], [])
        values.append(attributes.get("value") or default_value)


def parse_form_data(response):
    """Return the values of the form controls in `response` by name. An input's value is a list."""
    parser = _FormDataParser()
    parser.feed(response.text)
    return parser.form_data


def get_text(response):
    """Return the text of `response` without its tags, on one line."""
    return " ".join(html.unescape(re.sub("<[^>]*>", "", response.text)).split())
