"""A call's arguments as a form: to try a call, to ask about one, or to edit one before approving it."""

from collections.abc import Iterator
from itertools import islice

from django.http import HttpRequest

from connectors import Json, JsonObject, jsontext
from reach_admin.console.schemaforms.alternatives import values_of
from reach_admin.console.schemaforms.building import ANY, YES_AND_NO, Builder
from reach_admin.console.schemaforms.containers import Group, Map, Rows, Union
from reach_admin.console.schemaforms.controls import Choice, Control, Pasted, SentChoices, Verbatim
from reach_admin.console.schemaforms.form import SchemaForm, asked_part, posted
from reach_admin.console.schemaforms.parts import Part

_MOST_BOXES = 12
MOST_VALUES = 1000
"""With more, a form is harder to work in than JSON."""


class ArgumentsBuilder(Builder):
    """For an operation's arguments. Their schema may come from a stranger: it has no say in layout, and
    as it can be endless, every container is a part."""

    text = Verbatim

    def root(self) -> Control:
        found = {"type": "object", **self._plain(self._root), "x-preset": True}
        if not found.keys() & {"additionalProperties", "unevaluatedProperties", "anyOf", "oneOf"}:
            found = {"properties": {}, "additionalProperties": False, **found}
        return self._chosen(found, "Arguments", True)

    def _plain(self, schema: Json) -> JsonObject:
        if schema is ANY:
            return dict(ANY)
        found = super()._plain(schema)
        return {key: value for key, value in found.items() if key[:2] != "x-" or key == "x-nullable"}

    def _label(self, schema: JsonObject, name: str) -> str:
        return name

    def _wrapped(self, control: Control, style: str, *, eager: bool = True) -> Control:
        if not isinstance(control, Group | Rows):
            return control
        if "x-part" in control.schema:
            return super()._wrapped(control, style)
        is_light = (
            type(control) is Rows and self._single(self._plain(control.schema.get("items"))) is not None
        )
        return Part(control, style, eager=is_light or (eager and control.required), stand_in=self._anything())

    def _variant(self, control: Control) -> Control:
        return self._wrapped(control, "bare", eager=False)

    def _anything(self) -> Control:
        return self.control(ANY, None, required=True)

    def _single(self, schema: JsonObject) -> type[Control] | None:
        return super()._single({"type": schema.get("type")})

    def _choice(self, schema: JsonObject, label: str, required: bool, values: list[Json]) -> Control:
        """A default is only mentioned, so that what was chosen is always sent."""
        labels = dict(schema.get("x-labels", {}))
        if (default := schema.get("default")) is not None:
            labels[""] = f"Its default: {labels.get(text := jsontext.as_text(default), text)}"
        return Choice({**schema, "default": None, "x-labels": labels}, label, required, values)

    def _boolean(self, schema: JsonObject, label: str, required: bool) -> Control:
        return self._choice({"x-labels": YES_AND_NO, **schema}, label, required, [True, False])

    def _group(self, schema: JsonObject, label: str, required: bool, tag: str | None = None) -> Group:
        group = super()._group({"x-stays": "default" in schema, **schema}, label, required, tag)
        more = schema.get("additionalProperties", schema.get("unevaluatedProperties", False))
        others = {"additionalProperties": more, "x-add": "Add another field", "x-closed": more is False}
        group.others = self._map(others, "Other fields", False)
        return group

    def _list(self, schema: JsonObject, label: str, required: bool) -> Control:
        values = values_of(self._plain(schema.get("items")))
        if 0 < len(values) <= _MOST_BOXES and "prefixItems" not in schema:
            return SentChoices({"x-stays": True, **schema}, label, required, values)
        return self._rows({"x-add": "Add an item", "x-stays": True, **schema}, label, required)

    def _map(self, schema: JsonObject, label: str, required: bool) -> Map:
        return super()._map({"x-add": "Add a field", "x-stays": True, **schema}, label, required)

    def _union(self, schema: JsonObject, label: str, required: bool, shapes: list[JsonObject]) -> Control:
        union = super()._union(schema, label, required, shapes)
        if isinstance(union, Union) and "x-beside" not in schema:
            union.stand_in = self._anything()
        return union


class ArgumentsForm(SchemaForm):
    """What nobody touches comes back exactly as it was. With `?json` it is one box to paste into."""

    def __init__(self, request: HttpRequest, schema: JsonObject, payload: JsonObject | None = None) -> None:
        self.is_too_large = any(True for _ in islice(_values(payload), MOST_VALUES, None))
        self.as_json = self.is_too_large or "json" in request.GET
        root = (
            Pasted({"x-multiline": "code"}, "Arguments", True)
            if self.as_json
            else ArgumentsBuilder(schema).root()
        )
        super().__init__(root, payload, posted(request), part=asked_part(request))


def _values(value: Json) -> Iterator[Json]:
    yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _values(item)
