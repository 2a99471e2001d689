"""Choosing a control for each part of a schema."""

from connectors import Json, JsonObject, jsontext
from reach_admin.console.schemaforms.alternatives import any_value, name_of, shapes_of, tag_of, values_of
from reach_admin.console.schemaforms.containers import Group, Map, Rows, Union
from reach_admin.console.schemaforms.controls import (
    Choice,
    Choices,
    Control,
    Lines,
    Null,
    Number,
    Switch,
    Text,
)
from reach_admin.console.schemaforms.parts import Part, Through
from reach_admin.console.schemaforms.schemas import plain
from reach_admin.console.schemaforms.secret import SecretControl

_SPELLINGS = {
    word.lower(): word for word in ("URL", "TLS", "CA", "ID", "SQL", "MCP", "TTL", "API", "JWT", "HMAC")
}
_SPELLINGS |= {"oauth2": "OAuth 2", "auth": "authentication", "rps": "calls a second", "params": "parameters"}
ANY = any_value()
YES_AND_NO = {"true": "Yes", "false": "No"}


def humanised(name: str) -> str:
    text = " ".join(_SPELLINGS.get(word, word) for word in name.split("_"))
    return text[:1].upper() + text[1:]


class Builder:
    """For the gateway's own schemas, which say how they are laid out."""

    text: type[Text] = Text

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._built: dict[tuple[int, str | None, bool], tuple[Json, Control]] = {}

    def root(self) -> Control:
        return self._chosen(self._plain(self._root), "Arguments", True)

    def control(self, schema: Json, name: str | None, *, required: bool) -> Control:
        """An item or a value has no `name`. Each is built once, so a schema that holds itself ends."""
        if (key := (id(schema), name, required)) not in self._built:
            found = self._plain(schema)
            control = self._chosen(found, self._label(found, name or "value"), required)
            self._built[key] = schema, self._wrapped(control, "bare" if name is None else "fold")
        return self._built[key][1]

    def _plain(self, schema: Json) -> JsonObject:
        return plain(schema, self._root)

    def _label(self, schema: JsonObject, name: str) -> str:
        return str(schema.get("title", humanised(name)))

    def _wrapped(self, control: Control, style: str) -> Control:
        if lens := control.schema.get("x-lens"):
            return Through(control, lens)
        if style := control.schema.get("x-part", ""):
            return Part(control, style, eager="x-eager" in control.schema, stand_in=None)
        return control

    def _chosen(self, schema: JsonObject, label: str, required: bool) -> Control:
        kind = schema.get("type")
        if self._single(schema) is SecretControl:
            return SecretControl(schema, label, required)
        if values := values_of(schema):
            return self._choice(schema, label, required, values)
        if shapes := shapes_of(schema, self._root):
            return self._union(schema, label, required, shapes)
        if schema.get("properties") or (
            "properties" in schema and schema.get("additionalProperties") is False
        ):
            return self._group(schema, label, required)
        if kind == "object":
            return self._map(schema, label, required)
        if kind == "array":
            return self._list(schema, label, required)
        if kind == "boolean":
            return self._boolean(schema, label, required)
        if single := self._single(schema):
            return single(schema, label, required)
        if len(alike := schema.get("anyOf") or schema.get("oneOf") or []) > 1:
            # They differ only in their limits, so the first will do.
            first = {key: one for key, one in self._plain(alike[0]).items() if key not in ("anyOf", "oneOf")}
            rest = {key: one for key, one in schema.items() if key not in ("anyOf", "oneOf")}
            return self._chosen({**first, **rest}, label, required)
        said = {key: one for key, one in schema.items() if key in ("description", "x-for", "x-when")}
        return self._union({**said, **ANY}, label, required, ANY["anyOf"])

    def _single(self, schema: JsonObject) -> type[Control] | None:
        if schema.get("format") == "secret":
            return SecretControl
        kinds = {"string": self.text, "integer": Number, "number": Number, "null": Null}
        return kinds.get(str(schema.get("type")))

    def _choice(self, schema: JsonObject, label: str, required: bool, values: list[Json]) -> Control:
        return Choice(schema, label, required, values)

    def _boolean(self, schema: JsonObject, label: str, required: bool) -> Control:
        if isinstance(schema.get("default"), bool):
            return Switch(schema, label, required)
        return self._choice({"x-labels": YES_AND_NO, **schema}, label, required, [True, False])

    def _group(self, schema: JsonObject, label: str, required: bool, tag: str | None = None) -> Group:
        def children() -> dict[str, Control]:
            needed = schema.get("required", ())
            return {
                name: self.control(one, name, required=name in needed)
                for name, one in schema["properties"].items()
                if name != tag
            }

        return Group(schema, label, required, children)

    def _map(self, schema: JsonObject, label: str, required: bool) -> Map:
        def value() -> Control:
            control = self.control(schema.get("additionalProperties"), None, required=True)
            if isinstance(control, SecretControl):
                control.in_map = True
            return control

        key = self.text({"x-placeholder": "Name", **schema.get("x-key", {})}, f"Name in {label}", False)
        return Map(schema, label, required, value, key)

    def _list(self, schema: JsonObject, label: str, required: bool) -> Control:
        found = self._plain(schema.get("items"))
        if values := values_of(found):
            return Choices(schema, label, required, values)
        if (single := self._single(found)) and issubclass(single, Text):
            return Lines(schema, label, required, single(found, "", True))
        return self._rows(schema, label, required)

    def _rows(self, schema: JsonObject, label: str, required: bool) -> Rows:
        items = None if "prefixItems" in schema else schema.get("items")
        return Rows(schema, label, required, lambda: self.control(items, None, required=True))

    def _union(self, schema: JsonObject, label: str, required: bool, shapes: list[JsonObject]) -> Control:
        real = [one for one in shapes if one.get("type") != "null"]
        if all(map(values_of, real)) and real:
            names = {
                jsontext.as_text(one["const"]): one["title"]
                for one in real
                if {"const", "title"} <= one.keys()
            }
            values = [value for one in real for value in values_of(one)]
            return self._choice({**schema, "x-labels": names}, label, required, values)
        variants: dict[str, Control] = {}
        if (tag := tag_of(shapes, self._root)) is not None:
            for shape in real:
                [name] = values_of(plain(shape["properties"][tag], self._root))
                variants[name] = self._variant(
                    self._group(self._plain(shape), self._label({}, name), True, tag)
                )
        else:
            for index, shape in enumerate(shapes):
                found = shape if schema.get("x-beside") else self._plain(shape)
                variants[str(index)] = self._variant(self._chosen(found, name_of(shape, self._root), True))
        return Union(schema, label, required, variants, tag)

    def _variant(self, control: Control) -> Control:
        return self._wrapped(control, "bare")
