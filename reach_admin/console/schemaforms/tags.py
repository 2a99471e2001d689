"""HTML by hand. A form can have thousands of controls, which the template engine would be too slow for."""

import html
from collections.abc import Iterable, Mapping

from django.utils.safestring import SafeString

from reach_admin.jobs.review import made_visible

NOTHING = SafeString("")


def joined(parts: Iterable[SafeString]) -> SafeString:
    return SafeString("".join(parts))


def words(text: str) -> SafeString:
    """Labels and help can come from an upstream, so invisible characters are spelt out."""
    return text if isinstance(text, SafeString) else SafeString(html.escape(made_visible(text)))


def tag(name: str, attributes: Mapping[str, object], inside: str | None = None) -> SafeString:
    written = "".join(
        f" {key}" if value is True else f' {key}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return SafeString(f"<{name}{written}>" + ("" if inside is None else f"{words(inside)}</{name}>"))


def div(style: str, inside: SafeString) -> SafeString:
    return SafeString(f'<div class="{style}">{inside}</div>')


def hidden(name: str, value: str) -> SafeString:
    return tag("input", {"type": "hidden", "name": name, "value": value})


def textarea(attributes: Mapping[str, object], text: str) -> SafeString:
    # A browser drops the first line break.
    return tag("textarea", attributes, SafeString(f"\n{html.escape(text)}"))


def select(attributes: Mapping[str, object], options: Mapping[str, str], chosen: str) -> SafeString:
    written = "".join(
        f'<option value="{html.escape(key)}"{" selected" if key == chosen else ""}>{words(text)}</option>'
        for key, text in options.items()
    )
    return tag("select", attributes, SafeString(written))


def suggested(values: Iterable[str]) -> SafeString:
    """The inside of a `<datalist>`."""
    return SafeString("".join(f'<option value="{html.escape(value)}">' for value in values))
