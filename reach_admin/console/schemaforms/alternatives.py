"""Schemas that offer several shapes, and what to call each."""

from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from connectors import Json, JsonObject
from reach_admin.console.schemaforms.schemas import merged, plain

TYPES = {
    "string": "Text",
    "number": "Number",
    "integer": "Whole number",
    "boolean": "Yes or no",
    "array": "List",
    "object": "Object",
    "null": "Null",
}
_MOST_SHAPES, _DEEPEST = 300, 3
_NOT_INHERITED = ("anyOf", "oneOf", "title", "description", "default")


def any_value(*special: JsonObject) -> JsonObject:
    """A schema for whatever JSON can say. `special` are further shapes to offer, at every depth."""
    schema: JsonObject = {"x-preset": True, "x-beside": True}
    held = {"x-part": "bare", "x-eager": True}
    schema["anyOf"] = [
        {"type": "string"},
        *special,
        {"type": "number"},
        {"type": "boolean"},
        {"type": "array", "items": schema, "x-add": "Add an item", **held},
        {"type": "object", "additionalProperties": schema, "x-add": "Add a field", **held},
        {"type": "null"},
    ]
    return schema


def values_of(schema: JsonObject) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def shapes_of(schema: JsonObject, root: JsonObject) -> list[JsonObject]:
    """Each whole, with what they share. None if they are only conditions on one shape."""
    shapes = list(islice(_flattened(schema, root, _DEEPEST), _MOST_SHAPES))
    kinds = {(str(one.get("type")), *one.get("properties", ())) for one in shapes}
    has_own_controls = any(one.keys() & {"const", "enum", "items"} or "x-name" in one for one in shapes)
    is_tagged = tag_of(shapes, root) is not None
    return shapes if len(shapes) > 1 and (len(kinds) > 1 or has_own_controls or is_tagged) else []


def _flattened(schema: JsonObject, root: JsonObject, room: int) -> Iterator[JsonObject]:
    choices = schema.get("oneOf") or schema.get("anyOf")
    if not choices and isinstance(schema.get("type"), list):
        choices = [{"type": kind} for kind in schema["type"]]
    if not (choices and room):
        yield {key: one for key, one in schema.items() if key not in ("anyOf", "oneOf")}
        return
    shared = {key: one for key, one in schema.items() if key not in _NOT_INHERITED and key[:2] != "x-"}
    for choice in choices:
        reference = choice.get("$ref") if isinstance(choice, dict) else None
        named = {"x-name": unquote(reference.rpartition("/")[2])} if reference else {}
        yield from _flattened(merged(shared, plain(choice, root)) | named, root, room - 1)


def tag_of(shapes: list[JsonObject], root: JsonObject) -> str | None:
    """A property whose one possible text differs in each shape."""
    members = [one.get("properties", {}) for one in shapes if one.get("type") != "null"]
    for tag in members[0] if members else ():
        marks = [values_of(plain(one.get(tag), root)) for one in members]
        if len({mark[0] for mark in marks if len(mark) == 1 and mark[0] and isinstance(mark[0], str)}) == len(
            members
        ):
            return str(tag)
    return None


def name_of(shape: JsonObject, root: JsonObject) -> str:
    if name := shape.get("title") or shape.get("x-name"):
        return str(name)
    if not (members := shape.get("properties")):
        kind = TYPES.get(str(shape.get("type")), "Anything")
        return f"{kind}, from a list" if values_of(shape) else kind
    marks = values_of(plain(members.get("type"), root))
    words = [str(one) for one in marks or shape.get("required") or members]
    return f"{'' if marks else 'With '}{', '.join(words[:3])}{', …' if words[3:] else ''}"
