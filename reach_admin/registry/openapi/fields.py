"""An operation's parameters, as the arguments that a model will see."""

import re
from dataclasses import dataclass, field

from connectors.http.binding import STYLES, Place
from connectors.http.fields import is_agents_header
from connectors.jsontext import JsonObject, as_text
from reach_admin.registry.openapi import keywords
from reach_admin.registry.openapi.document import Unusable, is_true, mapping, text
from reach_admin.registry.openapi.schemas import Converter

_PLACES: dict[str, Place] = {"path": "path", "query": "query", "header": "header", "cookie": "cookie"}
_SPANS_SEGMENTS = ("allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
_VARIABLE = re.compile(r"\{([^{}]*(?:\{[^{}]*\}[^{}]*)*)\}")


@dataclass
class Field:
    to: Place
    name: str
    schema: JsonObject
    required: bool
    options: JsonObject = field(default_factory=dict)
    """How it is written, where that is not the binding's default."""


def from_parameter(parameter: JsonObject, converter: Converter) -> Field | None:
    """None for a header that the gateway or the connector sets."""
    name, to = text(parameter.get("name")), _PLACES.get(text(parameter.get("in")).lower())
    if not name or to is None:
        raise Unusable("a parameter has no name, or no place that it goes in")
    if to == "header" and (name.lower() == "accept" or not is_agents_header(name)):
        return None
    schema, options = parameter.get("schema"), style_options(parameter, to)
    for media_type, media in mapping(parameter.get("content")).items():
        schema, options = converter.document.follow(media).get("schema"), {}
        if "json" in media_type:
            options["style"] = "json"
    if to == "path" and any(is_true(parameter.get(flag)) for flag in _SPANS_SEGMENTS):
        options["slashes"] = "keep"
    converted = converter.convert(schema or {"type": parameter.get("type")}) | keywords.annotations(parameter)
    return Field(to, name, converted, to == "path" or is_true(parameter.get("required")), options)


def style_options(source: JsonObject, to: Place) -> JsonObject:
    usual = STYLES[to][0]
    style = source["style"] if source.get("style") in STYLES[to] else usual
    options: JsonObject = {} if style == usual else {"style": style}
    if (
        isinstance(explode := source.get("explode"), bool)
        and explode != (style == "form")
        and style != "deepObject"
    ):
        options["explode"] = explode
    return options


def settle_path(template: str, fields: list[Field]) -> tuple[list[str | Field], list[Field]]:
    """The path as text and fields in turn, and the operation's fields as the path corrects them."""
    # A fragment only tells apart operations that share a path. A query here may name parameters too.
    path, _, query = re.sub(r"\{[?&][^{}]*\}", "", template).partition("#")[0].partition("?")
    declared = {each.name: each for each in fields if each.to == "path"}
    others = [each for each in fields if each.to != "path"]
    fixed, others = _settle_query(query, others)
    path = re.sub(
        r"(?<=/):(\w+)", lambda found: f"{{{found[1]}}}" if found[1] in declared else found[0], path
    )
    pieces: list[str | Field] = []
    used: dict[str, Field] = {}
    whole = "/" + path.removeprefix("/") + ("?" + "&".join(fixed) if fixed else "")
    for position, piece in enumerate(_VARIABLE.split(whole)):
        if position % 2 == 0:
            pieces.append(piece)
            continue
        name = piece if piece in declared else re.split("[=:]", piece)[0].strip("+* ")
        found = used.setdefault(name, declared.get(name) or Field("path", name, {"type": "string"}, True))
        if piece.startswith(("+", "*")) or piece.endswith(("+", "*")):
            found.options["slashes"] = "keep"
        pieces.append(found)
    return pieces, [*used.values(), *others]


def _settle_query(query: str, fields: list[Field]) -> tuple[list[str], list[Field]]:
    """`?action=start` picks one value of a parameter's enum. Beside a free one it is an example."""
    fixed = []
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        same = next((each for each in fields if each.to == "query" and each.name == name), None)
        if same is None or value in map(as_text, same.schema.get("enum", ())):
            fixed.append(pair)
            fields = [each for each in fields if each is not same]
    return fixed, fields
