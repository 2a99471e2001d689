"""Preparing a schema for a form. Keywords that start with `x-` say how it is laid out:

- `x-basic`: the properties of an object that stay in view. The rest fold away under `x-more`.
- `x-sentence`: words and `{property}` controls of an object, set on one line.
- `x-when`: `{property: [values]}`, for a control that applies only while its sibling has such a value.
- `x-open`: an object or list that is never folded; an empty `title` leaves out its heading too.
  `x-add` names a list's button.
- `x-labels` names an enum's values, `x-multiline` asks for a text area, `x-placeholder` gives an example,
  `x-suggestions` offers values without insisting on them, and `x-focus` puts the cursor there.
- `x-for`: `(property, [values])`, for a control that is shown only while that property of the enclosing
  object has such a value, or kept the one under which the control was set. `^property` is one level up.
- `x-part`: `fold`, `drill` or `bare`, for a container that is fetched when it is opened. `x-gist` is a
  function that sums its value up meanwhile, and with `x-eager` an empty one starts open.
- `x-stays`: a list or object that is sent empty, and not left out, once it has been emptied.
- `x-hidden`: a control that is posted but not shown. `x-key` lays out the box for a map's names.
- `x-preset` starts a union on its first shape, and `x-beside` sets the choice beside the value.
- `x-names-a-shape`: a text that the script links to the named shapes of the schema being edited.
- `x-lens`: a `Lens`, where the form has another shape than the value.

A schema may contain itself, if a list, a map or a part lies on the way.
"""

from collections.abc import Mapping
from functools import cache

from pydantic import BaseModel

from connectors import Json, JsonObject
from reach_admin.registry.schema_parts import unescaped

_MOST_MERGED = 40


@cache
def schema_of(model: type[BaseModel]) -> JsonObject:
    """Without references, `null` alternatives or generated titles. It is shared, so change only copies."""
    schema = model.model_json_schema()
    expanded: JsonObject = _expanded(schema, schema, 12)
    return expanded


def _expanded(schema: Json, root: JsonObject, room: int) -> Json:
    if not isinstance(schema, dict):
        return schema
    found = {key: value for key, value in plain(schema, root).items() if key not in ("title", "$defs")}
    if not room:
        return {}
    for key in ("items", "additionalProperties"):
        if key in found:
            found[key] = _expanded(found[key], root, room - 1)
    if "properties" in found:
        found["properties"] = {
            name: _expanded(one, root, room - 1) for name, one in found["properties"].items()
        }
    for key in ("oneOf", "anyOf"):
        if key in found:
            found[key] = [_expanded(one, root, room - 1) for one in found[key]]
    return found


def plain(schema: Json, root: JsonObject) -> JsonObject:
    """One level of a schema, with its reference followed and `null` set aside as `x-nullable`."""
    found = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(_MOST_MERGED):
        either = next((key for key in ("anyOf", "oneOf", "allOf") if isinstance(found.get(key), list)), "")
        choices = [one for one in found.get(either, ()) if one != {"type": "null"}]
        if isinstance(reference := found.pop("$ref", None), str):
            found = merged(_pointed_at(reference, root), found)
        elif len(choices) == 1 and isinstance(choices[0], dict):
            nullable = {"x-nullable": True} if len(found.pop(either)) > 1 else {}
            found = merged(choices[0], found) | nullable
        elif found.get("allOf"):
            first, *others = found.pop("allOf")
            found = merged(first, found | ({"allOf": others} if others else {}))
        else:
            break
    if isinstance(patterns := found.pop("patternProperties", None), dict) and len(patterns) == 1:
        found["additionalProperties"] = next(iter(patterns.values()))
    if isinstance(types := found.get("type"), list) and len(real := [t for t in types if t != "null"]) == 1:
        found |= {"type": real[0], "x-nullable": len(types) > 1}
    return found


def merged(base: Json, more: JsonObject) -> JsonObject:
    """One schema that asks for what both do, as far as a form cares. Otherwise `more` wins."""
    if not isinstance(base, dict):
        return more
    found = {**base, **more}
    if "properties" in base and "properties" in more:
        mine = base["properties"]
        added = {
            name: merged(mine.get(name), one)
            for name, one in more["properties"].items()
            if isinstance(one, dict)
        }
        found["properties"] = {**mine, **more["properties"], **added}
    for key in ("required", "allOf"):
        if key in base and key in more:
            found[key] = [*base[key], *more[key]]
    return found


def _pointed_at(reference: str, root: JsonObject) -> Json:
    start, *steps = reference.split("/")
    target: Json = root if start == "#" else None
    for step in steps:
        holder = {str(n): one for n, one in enumerate(target)} if isinstance(target, list) else target
        target = holder.get(unescaped(step)) if isinstance(holder, dict) else None
    return target


def tuned(schema: JsonObject, changes: Mapping[str, JsonObject]) -> JsonObject:
    """A copy with keywords added at dotted paths. `*` is a list's item or a map's value; "" is the root."""
    for path, keywords in changes.items():
        schema = _with(schema, path.split(".") if path else [], keywords)
    return schema


def _with(schema: JsonObject, path: list[str], keywords: JsonObject) -> JsonObject:
    if not path:
        return {**schema, **keywords}
    name, *rest = path
    if name == "*":
        key = "items" if "items" in schema else "additionalProperties"
        return {**schema, key: _with(schema[key], rest, keywords)}
    properties = schema["properties"]
    return {**schema, "properties": {**properties, name: _with(properties[name], rest, keywords)}}


def without(schema: JsonObject, *names: str) -> JsonObject:
    """A form keeps whatever its document has for the properties that it does not show."""
    properties = {name: one for name, one in schema["properties"].items() if name not in names}
    return {**schema, "properties": properties}
