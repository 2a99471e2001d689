"""Single controls. Each turns a value into the texts that a browser posts, and back."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from connectors import Json, JsonObject, jsontext
from reach_admin.errors import Problem

Texts = dict[str, list[str]]
Place = tuple[str | int, ...]
MISSING: Any = type("Missing", (), {"__repr__": lambda _: "MISSING"})()
"""What the admin did not set."""


@dataclass
class Reading:
    """One pass over what was posted."""

    texts: Texts
    names: dict[Place, str] = field(default_factory=dict)
    """The control for each place in the document, so that a problem can be shown at it."""
    problems: list[Problem] = field(default_factory=list)

    def text(self, name: str) -> str:
        return next(iter(self.texts.get(name, ())), "")


class Control:
    def __init__(self, schema: JsonObject, label: str, required: bool) -> None:
        self.schema, self.label, self.required = schema, label, required
        self.default = schema.get("default")

    def fill(self, value: Json, name: str, texts: Texts) -> None:
        raise NotImplementedError

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        raise NotImplementedError

    def empty(self) -> Json:
        """Its value when it must have one and nothing was entered."""
        return MISSING


class Single(Control):
    """Left untouched it gives back exactly what it was given, however that was spelt."""

    def spell(self, value: Json) -> list[str]:
        raise NotImplementedError

    def parse(self, texts: list[str]) -> Json:
        raise NotImplementedError

    def fill(self, value: Json, name: str, texts: Texts) -> None:
        texts[name] = self.spell(value)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        sent = _comparable(reading.texts.get(name, []))
        if sent == _comparable(self.spell(initial)):
            return initial
        try:
            return self.parse(sent)
        except ValueError as error:
            reading.problems.append(Problem(place, str(error)))
            return initial


def _comparable(texts: list[str]) -> list[str]:
    return [text.replace("\r\n", "\n").replace("\r", "\n") for text in texts if text]


class Text(Single):
    @property
    def can_be_cleared(self) -> bool:
        """Blank means null, so its default has to stand in the box rather than behind it."""
        return bool(self.schema.get("x-nullable")) and self.default is not None

    def spell(self, value: Json) -> list[str]:
        value = self.default if value is MISSING and self.can_be_cleared else value
        return ["" if value is MISSING or value is None else self.written(value)]

    def parse(self, texts: list[str]) -> Json:
        if text := "".join(texts).strip():
            return self.value(text)
        return None if self.can_be_cleared else MISSING

    def written(self, value: Json) -> str:
        return jsontext.as_text(value)

    def value(self, text: str) -> Json:
        return text


class Number(Text):
    def value(self, text: str) -> Json:
        with suppress(ValueError):
            if not isinstance(number := jsontext.loads(text.encode()), str | bool | list | dict | None):
                return number
        raise ValueError("this should be a number")


class Loose(Text):
    """Any value: JSON where it reads as JSON, and otherwise text."""

    def written(self, value: Json) -> str:
        if isinstance(value, str) and value == value.strip() != "":
            try:
                jsontext.loads(value.encode())
            except ValueError:
                return value
        return jsontext.dumps(value, indent=True).decode()

    def value(self, text: str) -> Json:
        try:
            return jsontext.loads(text.encode())
        except ValueError:
            if self.schema.get("type") in ("object", "array"):
                raise ValueError("this should be written as JSON") from None
            return text


class Lines(Single):
    """A list of short values, one to a line."""

    def __init__(self, schema: JsonObject, label: str, required: bool, item: Text) -> None:
        super().__init__(schema, label, required)
        self.item = item

    def spell(self, value: Json) -> list[str]:
        value = self.default if value is MISSING else value
        return ["\n".join(map(self.item.written, value if isinstance(value, list) else ()))]

    def parse(self, texts: list[str]) -> Json:
        items = [self.item.value(line.strip()) for line in "".join(texts).split("\n") if line.strip()]
        return items or ([] if self.default else MISSING)

    def empty(self) -> Json:
        return []


class Choice(Single):
    def __init__(self, schema: JsonObject, label: str, required: bool, values: list[Json]) -> None:
        super().__init__(schema, label, required)
        self.values = {jsontext.as_text(value): value for value in values if value not in (None, "")}

    def spell(self, value: Json) -> list[str]:
        value = self.default if value is MISSING else value
        return ["" if value is None else jsontext.as_text(value)]

    def parse(self, texts: list[str]) -> Json:
        value = self.values.get(texts[0], texts[0]) if texts else MISSING
        return MISSING if value == self.default and not self.required else value


class Switch(Single):
    def spell(self, value: Json) -> list[str]:
        return ["on"] if (self.default if value is MISSING else value) else []

    def parse(self, texts: list[str]) -> Json:
        return MISSING if bool(texts) == self.default and not self.required else bool(texts)


class Choices(Choice):
    def spell(self, value: Json) -> list[str]:
        value = self.default if value is MISSING else value
        chosen = [jsontext.as_text(one) for one in (value if isinstance(value, list) else ())]
        # In the order of the boxes, which is the order that a browser posts them in.
        return [text for text in dict.fromkeys([*self.values, *chosen]) if text in chosen]

    def parse(self, texts: list[str]) -> Json:
        return MISSING if texts == self.spell(MISSING) else [self.values.get(text, text) for text in texts]

    def empty(self) -> Json:
        return []
