"""Single controls. Each turns a value into the texts that a browser posts, and back."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from enum import IntEnum
from typing import Any

from connectors import Json, JsonObject, jsontext
from reach_admin.errors import Problem
from reach_admin.jobs.review import is_invisible, made_visible

Texts = dict[str, list[str]]
Place = tuple[str | int, ...]
MISSING: Any = type("Missing", (), {"__repr__": lambda _: "MISSING"})()
"""What the admin did not set."""


class Fit(IntEnum):
    """How well a control suits a value, by which one of several shapes is chosen."""

    NOT = 0
    PARTLY = 1
    FULLY = 2
    EXACTLY = 3


class Filling:
    """One pass that spells a value out. It goes into the parts that are `sought`, however deep they lie."""

    def __init__(self, sought: Iterable[str] = ()) -> None:
        self.texts: Texts = {}
        self.parts: dict[str, Control] = {}
        self.steps: defaultdict[str, set[str]] = defaultdict(set)
        """For each name on the way to such a part, the steps that lead on from it."""
        for name in sought:
            while name:
                name, _, step = name.rpartition(".")
                self.steps[name].add(step)

    def leads_through(self, name: str) -> bool:
        above, _, step = name.rpartition(".")
        return step in self.steps.get(above, ())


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
    takes: tuple[type, ...] = (object,)

    def __init__(self, schema: JsonObject, label: str, required: bool) -> None:
        self.schema, self.label, self.required = schema, label, required
        self.default = schema.get("default")

    @property
    def stays(self) -> bool:
        """Whether it is sent once emptied. An argument is, since its default would run in its place."""
        may_be_empty = not any(self.schema.get(one) for one in ("minItems", "minProperties", "required"))
        return bool(self.schema.get("x-stays") and (self.default or may_be_empty))

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        raise NotImplementedError

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        raise NotImplementedError

    def empty(self) -> Json:
        """Its value when it must have one and nothing was entered."""
        return None if self.schema.get("x-nullable") else MISSING

    def fit(self, value: Json) -> Fit:
        return Fit.FULLY if isinstance(value, self.takes) else Fit.NOT


class Null(Control):
    takes = (type(None),)

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        """Choosing it says all."""

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        return None if self.required else initial


class Single(Control):
    """Left untouched it gives back exactly what it was given, however that was spelt."""

    def spell(self, value: Json) -> list[str]:
        raise NotImplementedError

    def parse(self, texts: list[str]) -> Json:
        raise NotImplementedError

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        filling.texts[name] = self.spell(value)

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
    takes: tuple[type, ...] = (str,)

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


class Verbatim(Text):
    """For an argument: spaces count, and invisible characters are spelt out."""

    def written(self, value: Json) -> str:
        return made_visible(jsontext.as_text(value))

    def parse(self, texts: list[str]) -> Json:
        return "".join(texts) or super().parse(texts)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        value = super().read(reading, name, initial, place)
        if value is initial or not isinstance(initial, str):
            return value
        if isinstance(value, str):
            return _restored(value, initial)
        return "" if self.required else value


def _restored(text: str, original: str) -> str:
    for character in filter(is_invisible, set(original)):
        text = text.replace(made_visible(character), character)
    return text


class Number(Text):
    def written(self, value: Json) -> str:
        return super().written(value).removesuffix(".0")

    def fit(self, value: Json) -> Fit:
        return Fit.FULLY if type(value) in (int, float, Decimal) else Fit.NOT

    def value(self, text: str) -> Json:
        with suppress(ValueError):
            if not isinstance(number := jsontext.loads(text.encode()), str | bool | list | dict | None):
                return number
        raise ValueError("this should be a number")


class Pasted(Control):
    """A whole object as JSON, for those who have one at hand."""

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        text = jsontext.dumps(value, indent=True).decode()
        escapes = {ord(one): json.dumps(one)[1:-1] for one in set(text) if is_invisible(one)}
        filling.texts[name] = [text.translate(escapes)]

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        try:
            return jsontext.loads(reading.text(name).encode())
        except ValueError as error:
            reading.problems.append(Problem(place, f"this is not JSON: {error}"))
            return initial


class Lines(Single):
    """A list of short values, one to a line."""

    takes = (list,)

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

    def empty(self) -> Json:
        return next(iter(self.values.values())) if len(self.values) == 1 else super().empty()

    def fit(self, value: Json) -> Fit:
        known = self.values.get(jsontext.as_text(value), MISSING)
        return Fit.EXACTLY if known == value else Fit.NOT


class Switch(Single):
    def spell(self, value: Json) -> list[str]:
        return ["on"] if (self.default if value is MISSING else value) else []

    def parse(self, texts: list[str]) -> Json:
        return MISSING if bool(texts) == self.default and not self.required else bool(texts)


class Choices(Choice):
    def fit(self, value: Json) -> Fit:
        return Fit.FULLY if isinstance(value, list) else Fit.NOT

    def spell(self, value: Json) -> list[str]:
        value = self.default if value is MISSING else value
        chosen = [jsontext.as_text(one) for one in (value if isinstance(value, list) else ())]
        # In the order of the boxes, which is the order that a browser posts them in.
        return [text for text in dict.fromkeys([*self.values, *chosen]) if text in chosen]

    def parse(self, texts: list[str]) -> Json:
        return MISSING if texts == self.spell(MISSING) else [self.values.get(text, text) for text in texts]

    def empty(self) -> Json:
        return []


class SentChoices(Choices):
    """What is ticked is what is sent, even if that is nothing or the default."""

    def parse(self, texts: list[str]) -> Json:
        return [self.values.get(text, text) for text in texts] if texts or self.stays else MISSING

    def empty(self) -> Json:
        return self.parse(self.spell(MISSING)) if self.default else []
