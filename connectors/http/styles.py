"""OpenAPI's parameter styles: how a list or an object is written in a URL, a header or a form."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from urllib.parse import quote

from connectors.jsontext import Json, as_text, dumps

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def escape(text: str) -> str:
    return text if text.isascii() and text.isalnum() else quote(text, safe="")


def scalar(value: Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        # A schema accepts 42.0 as an integer, but a server that wants one reads neither that nor 1e16.
        return str(int(value)) if value.is_integer() else format(Decimal(repr(value)), "f")
    return "" if value is None else as_text(value)


def pairs(
    name: str, value: Json, style: str = "form", explode: bool = True, encode: Escape = escape
) -> list[tuple[str, str]]:
    """Names as they are and values encoded, for a query, a form or cookies."""
    if value is None:
        return []
    if style == "json":
        return [(name, encode(dumps(value).decode()))]
    if not isinstance(value, dict | list):
        return [(name, encode(scalar(value)))]
    if style == "deepObject":
        return [(key, encode(scalar(item))) for key, item in _bracketed(name, value)]
    if not explode:
        # A comma stays bare between items, so that one inside an item can be told from it.
        delimiter = encode(_DELIMITERS[style]) if style in _DELIMITERS else ","
        return [(name, delimiter.join(_items(value, encode)))] if value else []
    if isinstance(value, list):
        return [(name, encode(scalar(item))) for item in value if item is not None]
    return [
        (key, encode(scalar(item)))
        for key, field in value.items()
        for item in (field if isinstance(field, list) else [field])
        if item is not None
    ]


def joined(encoded_pairs: list[tuple[str, str]]) -> str:
    # Brackets and pipes are encoded too, as Tomcat refuses a request that has them bare.
    return "&".join([f"{quote(name, safe='$')}={value}" for name, value in encoded_pairs])


def single(name: str, value: Json, style: str, explode: bool, encode: Escape = escape) -> str:
    """One piece of text, for a path or a header."""
    if style == "json":
        return encode(dumps(value).decode())
    if not isinstance(value, dict | list):
        items = [encode(scalar(value))]
    elif explode and isinstance(value, dict):
        items = [f"{encode(key)}={encode(scalar(item))}" for key, item in value.items()]
    else:
        items = _items(value, encode)
    if style == "label":
        return "." + ("." if explode else ",").join(items)
    if style == "matrix":
        lead = ";" if explode and isinstance(value, dict) else f";{encode(name)}="
        return lead + (lead if explode else ",").join(items)
    return ",".join(items)


def _items(value: Json, encode: Escape) -> list[str]:
    flat = [part for entry in value.items() for part in entry] if isinstance(value, dict) else value
    return [encode(scalar(item)) for item in flat]


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
