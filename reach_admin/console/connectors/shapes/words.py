"""Shapes in words."""

from collections.abc import Iterable

from django.utils.text import Truncator

from connectors import Json, JsonObject, jsontext
from reach_admin.console.connectors.shapes.keywords import COMBINED, LIMITS, VALUED
from reach_admin.console.connectors.shapes.levels import FIELD, ITEM
from reach_admin.console.schemaforms.alternatives import TYPES, values_of

KINDS = {
    **{kind: label for kind, label in TYPES.items() if kind != "null"},
    "named": "Named shape",
    **COMBINED,
    "any": "Anything",
    "null": "Null",
    "nothing": "Never allowed",
}


def gist(more: JsonObject) -> str:
    """A shape's details in a few words."""
    # A field with one possible value is what tells a shape from its alternatives.
    fixed = [
        f"{one.name} is {_few(values)}"
        for one in more.get("fields", ())
        if isinstance(one.schema, dict) and len(values := _values(one.schema)) == 1
    ]
    said = [*fixed[:1], _few(one.name for one in more["fields"])] if more.get("fields") else []
    said += [f"{len(more['shapes'])} shapes"] if "shapes" in more else []
    if "items" in more:
        said.append(f"each item: {_kind(ITEM.to_form(more['items']))}")
    said += [f"or {TYPES[kind].lower()}" for kind in more.get("also", ())]
    for key, value in more.items():
        if title := LIMITS[key][1]["title"] if key in LIMITS else VALUED.get(key.partition("_")[0]):
            said.append(f"{title.lower()}: {_few(value if key.startswith('enum') else [value])}")
    return " · ".join([*said, *more.get("other", ())])


def _kind(shown: JsonObject) -> str:
    return str(shown.get("named") or KINDS[shown["type"]])


def _values(schema: JsonObject) -> list[Json]:
    return values_of(schema) if isinstance(schema.get("enum", []), list) else []


def _few(values: Iterable[Json]) -> str:
    return Truncator(", ".join(map(jsontext.as_text, values))).chars(60)


def outline(arguments: JsonObject) -> list[JsonObject]:
    """Each argument in words, for those who only read."""
    shown = map(FIELD.entry_to_form, FIELD.to_form(arguments)["more"].get("fields", ()))
    return [{**one, "kind": _kind(one), "gist": gist(one.get("more", {}))} for one in shown]
