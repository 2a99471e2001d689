"""What a browser would post for a piece of HTML."""

import re
from html.parser import HTMLParser

from django.http import QueryDict


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._open, self._in_template = {}, None, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self._in_template |= tag == "template"
        if self._in_template:
            return
        if tag == "input" and given.get("name") and (given.get("type") != "checkbox" or "checked" in given):
            default = "on" if given.get("type") == "checkbox" else ""
            self.values.setdefault(given["name"], []).append(given.get("value", default))
        elif tag in ("select", "textarea"):
            self._open = tag, given["name"]
            self.values[given["name"]] = [""] if tag == "textarea" else []
        elif tag == "option" and self._open and ("selected" in given or not self.values[self._open[1]]):
            self.values[self._open[1]] = [given["value"]]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = [data.removeprefix("\n").replace("\r\n", "\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        self._in_template &= tag != "template"
        self._open = None if tag in ("select", "textarea") else self._open


def fields(html, changes=None):
    """Every field's values by name, with these changed."""
    parser = _Fields()
    parser.feed(str(html))
    changed = {name: value if isinstance(value, list) else [value] for name, value in (changes or {}).items()}
    return parser.values | changed


def posted(html, changes=None):
    data = QueryDict(mutable=True)
    for name, values in fields(html, changes).items():
        data.setlist(name, values)
    return data


def closed_parts(html):
    """The parts that the script would fetch, outside row templates."""
    shown = re.sub(r"<template.*?</template>", "", str(html), flags=re.S)
    return re.findall(r'data-part="([^"]*)"></div>', shown)
