"""Controls that hold others. Rows carry the position that they came from, and so keep what is not shown.

What they hold is built when it is first needed, since a schema can be huge or contain itself.
"""

from collections.abc import Callable
from functools import cached_property
from urllib.parse import quote

from connectors import Json, JsonObject
from reach_admin.console.schemaforms.controls import (
    MISSING,
    Choice,
    Control,
    Filling,
    Fit,
    Place,
    Reading,
    Single,
    Text,
    Texts,
)
from reach_admin.errors import Problem

OTHER = "*"
"""What a union posts for a value that none of its own shapes takes."""


def child_name(name: str, key: str) -> str:
    return f"{name}.{quote(key, safe='').replace('.', '%2E')}"


def deciding_name(name: str, key: str) -> str:
    """The control that `x-for` names, seen from the object `name`."""
    return child_name(name.rpartition(".")[0], key[1:]) if key.startswith("^") else child_name(name, key)


def _nothing(initial: Json) -> Json:
    return initial if initial in (None, {}, []) else MISSING


def _origin(row: str, initial: list[Json]) -> Json:
    return initial[int(row)] if row.isdecimal() and len(row) < 9 and int(row) < len(initial) else MISSING


class Group(Control):
    others: Map | None = None
    """For the properties that the schema does not name. It is posted as `name.*`."""

    def __init__(
        self, schema: JsonObject, label: str, required: bool, build: Callable[[], dict[str, Control]]
    ) -> None:
        super().__init__(schema, label, required)
        self._build = build

    @cached_property
    def children(self) -> dict[str, Control]:
        return self._build()

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        given = value if isinstance(value, dict) else {}
        for key, child in self.children.items():
            child.fill(given.get(key, MISSING), at := child_name(name, key), filling)
            if key in given and "x-for" in child.schema:
                filling.texts[f"{at}:under"] = filling.texts.get(
                    deciding_name(name, child.schema["x-for"][0]), [""]
                )
        if self.others:
            self.others.fill(self._unnamed(given), f"{name}.*", filling)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        before = initial if isinstance(initial, dict) else {}
        values = dict(before)
        if self.others:
            unnamed = self._unnamed(before)
            kept = self.others.read(reading, f"{name}.*", unnamed, place)
            kept = {} if kept is MISSING else kept
            values |= dict.fromkeys(unnamed, MISSING) | kept
            for key in kept.keys() & self.children.keys():
                reading.problems.append(Problem((*place, key), "this is also among the other fields"))
        reading.names[place] = name
        for key, child in self.children.items():
            if self._applies(child, name, reading.texts):
                values[key] = child.read(
                    reading, child_name(name, key), before.get(key, MISSING), (*place, key)
                )
            elif any(values.get(one, MISSING) != before.get(one, MISSING) for one in child.schema["x-when"]):
                values[key] = MISSING
        values = {key: value for key, value in values.items() if value is not MISSING}
        if not values:
            return {} if before and self.stays else _nothing(initial)
        needed = self.empty() if values != before else {}
        return {**values, **{key: value for key, value in needed.items() if key not in values}}

    def _unnamed(self, value: JsonObject) -> JsonObject:
        return {key: one for key, one in value.items() if key not in self.schema["properties"]}

    def _applies(self, child: Control, name: str, texts: Texts) -> bool:
        return all(
            next(iter(texts.get(child_name(name, sibling), ())), "") in wanted
            for sibling, wanted in child.schema.get("x-when", {}).items()
        )

    def empty(self) -> Json:
        needed = ((key, child.empty()) for key, child in self.children.items() if child.required)
        return {key: value for key, value in needed if value is not MISSING}

    def fit(self, value: Json) -> Fit:
        if not isinstance(value, dict):
            return Fit.NOT
        marks = (
            one.fit(value[key])
            for key, one in self.children.items()
            if isinstance(one, Choice) and key in value
        )
        is_whole = value.keys() >= set(self.schema.get("required", ())) and not self._unnamed(value)
        return Fit.EXACTLY if is_whole and all(marks) else Fit.PARTLY


class Union(Control):
    """One of several shapes. With a `tag`, they are objects that this property tells apart."""

    stand_in: Control | None = None

    def __init__(
        self, schema: JsonObject, label: str, required: bool, variants: dict[str, Control], tag: str | None
    ) -> None:
        super().__init__(schema, label, required)
        self.variants, self.tag = variants, tag
        self.preset = next(iter(variants)) if schema.get("x-preset") else ""

    def offered(self, chosen: str) -> dict[str, Control]:
        return {**self.variants, OTHER: self.stand_in} if self.stand_in and chosen == OTHER else self.variants

    def _chosen_for(self, value: Json) -> str:
        if value is MISSING:
            return self.preset
        if self.tag is None:
            best = max(self.variants, key=lambda key: self.variants[key].fit(value))
            if self.variants[best].fit(value):
                return best
        elif isinstance(value, dict) and str(value.get(self.tag)) in self.variants:
            return str(value[self.tag])
        return OTHER if self.stand_in and value is not None else ""

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        chosen = self._chosen_for(value)
        filling.texts[name] = [chosen]
        for key, variant in self.offered(chosen).items():
            variant.fill(value if key == chosen else MISSING, child_name(name, key), filling)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        chosen, before = reading.text(name), self._chosen_for(initial)
        if not (variant := self.offered(before).get(chosen)):
            return initial if chosen == before else MISSING
        is_same = chosen == before and initial is not MISSING
        fresh = MISSING if self.tag is None else {self.tag: chosen}
        value = variant.read(reading, child_name(name, chosen), initial if is_same else fresh, place)
        if reading.names[place] != child_name(name, chosen) or not isinstance(variant, Single):
            reading.names[place] = name
        return variant.empty() if value is MISSING and (is_same or chosen != self.preset) else value


class Rows(Control):
    takes: tuple[type, ...] = (list,)

    def __init__(self, schema: JsonObject, label: str, required: bool, build: Callable[[], Control]) -> None:
        super().__init__(schema, label, required)
        self._build = build

    @cached_property
    def item(self) -> Control:
        return self._build()

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        items = self._items(value)
        filling.texts[name] = rows = [str(row) for row in range(len(items))]
        for row in dict.fromkeys([*rows, *filling.steps.get(name, ())]):
            self.fill_row(_origin(row, items), f"{name}.{row}", filling)

    def _items(self, value: Json) -> list[Json]:
        return value if isinstance(value, list) else []

    def fill_row(self, item: Json, name: str, filling: Filling) -> None:
        self.item.fill(item, name, filling)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        before = self._items(initial)
        items: list[Json] = []
        for row in dict.fromkeys(reading.texts.get(name, ())):
            problems = len(reading.problems)
            item = self.item.read(reading, f"{name}.{row}", _origin(row, before), (*place, len(items)))
            # A row at fault keeps its place, or its problem would be shown at the next one.
            if item is not MISSING or len(reading.problems) > problems:
                items.append(item)
        return items or self._without_rows(initial)

    def _without_rows(self, initial: Json) -> Json:
        return self.empty() if self.stays and self._items(initial) else _nothing(initial)

    def empty(self) -> Json:
        return []


class Map(Rows):
    takes = (dict,)

    def __init__(
        self, schema: JsonObject, label: str, required: bool, build: Callable[[], Control], key: Text
    ) -> None:
        super().__init__(schema, label, required, build)
        self.key = key

    def _items(self, value: Json) -> list[Json]:
        return list(value.items()) if isinstance(value, dict) else []

    def fill_row(self, item: Json, name: str, filling: Filling) -> None:
        key, value = (MISSING, MISSING) if item is MISSING else item
        self.key.fill(key, f"{name}.key", filling)
        self.item.fill(value, f"{name}.value", filling)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        before, entries = self._items(initial), {}
        for row in dict.fromkeys(reading.texts.get(name, ())):
            old_key, old = (MISSING, MISSING) if (origin := _origin(row, before)) is MISSING else origin
            key = self.key.read(reading, f"{name}.{row}.key", old_key, place)
            at = (*place, "" if key is MISSING else key)
            item = self.item.read(reading, f"{name}.{row}.value", old, at)
            if key is MISSING and item is MISSING:
                continue
            item = self.item.empty() if item is MISSING else item
            if key is MISSING or key in entries or item is MISSING:
                cause = "this name is used twice" if key in entries else "give both a name and a value"
                reading.problems.append(Problem(at, cause))
            else:
                entries[key] = item
        reading.names[place] = name
        return entries or self._without_rows(initial)

    def empty(self) -> Json:
        return {}
