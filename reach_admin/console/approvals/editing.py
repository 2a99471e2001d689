"""A call's arguments as a form. What nobody touches comes back exactly as it was."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

from django import forms

from connectors import Json, JsonObject, jsontext
from reach_admin import tokens
from reach_admin.jobs.review import is_invisible, made_visible

Path = tuple[str | int, ...]

MOST_FIELDS = 60
LONGEST_LINE = 80
ABSENT: Any = object()
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", Decimal: "number"}


@dataclass
class Argument:
    path: Path
    """Empty for the whole payload."""
    value: Json
    schema: JsonObject
    required: bool

    @cached_property
    def name(self) -> str:
        return f"argument-{tokens.digest(repr(self.path))[:12]}"

    @cached_property
    def kind(self) -> str:
        if self.value is not ABSENT:
            return _KINDS.get(type(self.value), "json")
        declared = str(self.schema.get("type"))
        return "number" if declared == "integer" else declared if declared in _KINDS.values() else "json"

    @cached_property
    def exact(self) -> str:
        if self.value is ABSENT:
            return ""
        return self.value if self.kind == "string" else jsontext.dumps(self.value, indent=True).decode()

    def field(self) -> forms.Field:
        text = made_visible(self.exact)
        notes = [self.schema.get("description"), self.kind == "json" and "As JSON."]
        return forms.CharField(
            label=made_visible(".".join(map(str, self.path))) or "Arguments",
            help_text=" ".join(made_visible(str(note)) for note in notes if note),
            initial=text,
            widget=self._widget(text),
            required=False,
            strip=False,
        )

    def _widget(self, text: str) -> forms.Widget:
        options = [True, False] if self.kind == "boolean" else self.schema.get("enum")
        if options and self.kind != "json":
            texts = [*([] if self.required else [""]), *map(jsontext.as_text, options), text]
            return forms.Select(
                choices=[(one, made_visible(one) or "Not given") for one in dict.fromkeys(texts)]
            )
        if self.kind == "json" or "\n" in text or len(text) > LONGEST_LINE:
            rows = min(16, 2 + text.count("\n") + len(text) // LONGEST_LINE)
            return forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false"})
        return forms.TextInput({"autocomplete": "off"})

    def read(self, text: str) -> Json:
        # Browsers send every line break as CRLF. A real carriage return is spelt out in the field.
        text = text.replace("\r\n", "\n")
        if text == made_visible(self.exact):
            return self.value
        for character in filter(is_invisible, set(self.exact)):
            text = text.replace(made_visible(character), character)
        if not text and not self.required:
            return ABSENT
        if self.kind == "string":
            return text
        try:
            value = jsontext.loads(text.encode())
        except ValueError as error:
            cause = "Enter a number." if self.kind == "number" else f"This is not JSON: {error}"
            raise forms.ValidationError(cause) from None
        if not self.path and not isinstance(value, dict):
            raise forms.ValidationError("The arguments must be a JSON object.")
        return value


class ArgumentsForm(forms.Form):
    def __init__(
        self,
        data: Mapping[str, Any] | None,
        payload: JsonObject,
        schema: JsonObject,
        *,
        as_json: bool = False,
    ) -> None:
        super().__init__(data)
        self._original, self._arguments = (
            payload,
            list(islice(_arguments((), payload, schema), MOST_FIELDS + 1)),
        )
        if as_json or not 0 < len(self._arguments) <= MOST_FIELDS:
            self._arguments = [Argument((), payload, {}, True)]
        self.fields.update({argument.name: argument.field() for argument in self._arguments})

    def clean(self) -> None:
        self.payload = deepcopy(self._original)
        for argument in self._arguments:
            # The operation may have gained an argument since the form was drawn.
            if argument.name in self.data and argument.name in self.cleaned_data:
                try:
                    self._put(argument.path, argument.read(self.cleaned_data[argument.name]))
                except forms.ValidationError as error:
                    self.add_error(argument.name, error)

    def _put(self, path: Path, value: Json) -> None:
        if not path:
            self.payload = value
            return
        holder: Json = self.payload
        for name in path[:-1]:
            holder = holder[name]
        if value is ABSENT:
            holder.pop(path[-1], None)
        else:
            holder[path[-1]] = value


def _arguments(path: Path, value: Json, schema: Json, *, required: bool = True) -> Iterator[Argument]:
    """One for each value that holds no others. Items are added to a list, or removed, as JSON."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, dict) and (value or not path):
        declared, needed = schema.get("properties", {}), schema.get("required", ())
        for name in {**value, **declared}:
            yield from _arguments(
                (*path, name), value.get(name, ABSENT), declared.get(name), required=name in needed
            )
    elif value and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _arguments((*path, index), item, schema.get("items"))
    else:
        yield Argument(path, value, schema, required)
