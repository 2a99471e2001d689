"""Templates such as `order:{order_id}`. A dotted name reaches into an object: `{customer.id}`."""

import re
from collections.abc import Callable

from connectors.errors import InvalidArguments
from connectors.jsontext import Json, JsonObject, as_text

_PLACEHOLDER = re.compile(r"\{([\w$@][\w$@.\-]*)\}")


def names(template: Json) -> list[str]:
    """The placeholders in a string, or anywhere in a JSON value."""
    if isinstance(template, str):
        return _PLACEHOLDER.findall(template)
    if isinstance(template, dict | list):
        items = template.values() if isinstance(template, dict) else template
        return [name for item in items for name in names(item)]
    return []


def lookup(name: str, values: JsonObject) -> Json:
    if name in values:
        return values[name]
    value: Json = values
    for part in name.split("."):
        if not isinstance(value, dict) or part not in value:
            raise InvalidArguments(f"The argument '{name}' is required.", argument=name)
        value = value[part]
    return value


def fill(template: str, values: JsonObject, encode: Callable[[Json], str] = as_text) -> str:
    """Substitute in one pass, so that braces inside a value stay text."""
    return _PLACEHOLDER.sub(lambda match: encode(lookup(match[1], values)), template)


def fill_json(template: Json, values: JsonObject) -> Json:
    """Fill every string in a JSON value. A string that is one placeholder keeps the argument's type."""
    if isinstance(template, str):
        whole = _PLACEHOLDER.fullmatch(template)
        return lookup(whole[1], values) if whole else fill(template, values)
    if isinstance(template, dict):
        return {name: fill_json(item, values) for name, item in template.items()}
    if isinstance(template, list):
        return [fill_json(item, values) for item in template]
    return template
