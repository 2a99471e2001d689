"""Choosing a control for each part of a schema."""

from connectors import Json, JsonObject
from reach_admin.console.schemaforms.containers import Group, Map, Rows, Union
from reach_admin.console.schemaforms.controls import (
    Choice,
    Choices,
    Control,
    Lines,
    Loose,
    Number,
    Switch,
    Text,
)
from reach_admin.console.schemaforms.schemas import plain
from reach_admin.console.schemaforms.secret import SecretControl

DEEPEST = 12
MOST_CONTROLS = 600
"""Past either, a part is written as JSON: a schema from a stranger can be endless."""
_SPELLINGS = {
    word.lower(): word for word in ("URL", "TLS", "CA", "ID", "SQL", "MCP", "TTL", "API", "JWT", "HMAC")
}
_SPELLINGS |= {"oauth2": "OAuth 2", "auth": "authentication", "rps": "calls a second", "params": "parameters"}


def humanised(name: str) -> str:
    text = " ".join(_SPELLINGS.get(word, word) for word in name.split("_"))
    return text[:1].upper() + text[1:]


class Builder:
    def __init__(self, root: JsonObject, *, trusted: bool) -> None:
        """A schema that is not `trusted` came from an upstream, and has no say in layout."""
        self._root, self._trusted, self._room = root, trusted, MOST_CONTROLS

    def control(self, schema: Json, name: str = "", *, required: bool = False, depth: int = 0) -> Control:
        found = self._plain(schema)
        label = found.get("title", humanised(name)) if self._trusted else name
        self._room -= 1
        kind = found.get("type")
        if found.get("format") == "secret" and self._trusted:
            return SecretControl(found, label, required)
        if values := _values(found):
            return Choice(found, label, required, values)
        if kind == "boolean":
            has_default = isinstance(found.get("default"), bool)
            return (
                Switch(found, label, required)
                if has_default
                else Choice(found, label, required, [True, False])
            )
        if kind in ("string", "integer", "number"):
            return (Text if kind == "string" else Number)(found, label, required)
        if (
            depth < DEEPEST
            and self._room > 0
            and (held := self._container(found, label, required, depth + 1))
        ):
            return held
        return Loose(found, label, required)

    def _plain(self, schema: Json) -> JsonObject:
        found = plain(schema, self._root)
        return found if self._trusted else {key: value for key, value in found.items() if key[:2] != "x-"}

    def _container(self, schema: JsonObject, label: str, required: bool, depth: int) -> Control | None:
        if union := self._union(schema, label, required, depth):
            return union
        if isinstance(schema.get("properties"), dict) and (schema["properties"] or depth == 1):
            return self._group(schema, label, required, depth)
        if schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}:
            value = self.control(schema.get("additionalProperties"), "value", required=True, depth=depth)
            if isinstance(value, SecretControl):
                value.in_map = True
            return Map(schema, label, required, value)
        if schema.get("type") != "array":
            return None
        item = self.control(schema.get("items"), "item", required=True, depth=depth)
        if isinstance(item, Choice) and not isinstance(item, Choices):
            return Choices(schema, label, required, list(item.values.values()))
        if isinstance(item, Text) and (schema.get("x-lines") or not isinstance(item, Loose)):
            return Lines(schema, label, required, item)
        return Rows(schema, label, required, item)

    def _group(self, schema: JsonObject, label: str, required: bool, depth: int, tag: str = "") -> Group:
        needed = schema.get("required", ())
        children = {
            name: self.control(one, name, required=name in needed, depth=depth)
            for name, one in schema["properties"].items()
            if name != tag
        }
        return Group(schema, label, required, children)

    def _union(self, schema: JsonObject, label: str, required: bool, depth: int) -> Union | None:
        variants = [self._plain(one) for one in schema.get("oneOf") or schema.get("anyOf") or ()]
        shapes = [one.get("properties", {}) for one in variants if one.get("type") != "null"]
        for tag in shapes[0] if shapes and "properties" not in schema else ():
            marks = [_values(self._plain(shape.get(tag))) for shape in shapes]
            names = [mark[0] for mark in marks if len(mark) == 1 and isinstance(mark[0], str)]
            if len(set(names)) == len(shapes):
                objects = (one for one in variants if one.get("type") != "null")
                groups = {
                    name: self._group(one, humanised(name) if self._trusted else name, True, depth, tag)
                    for name, one in zip(names, objects, strict=True)
                }
                return Union(schema, label, required, tag, groups)
        return None


def _values(schema: JsonObject) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))
