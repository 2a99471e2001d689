"""Controls that hold others. Rows carry the position that they came from, and so keep what is not shown."""

from urllib.parse import quote

from connectors import Json, JsonObject
from reach_admin.console.schemaforms.controls import MISSING, Control, Place, Reading, Texts
from reach_admin.errors import Problem


def child_name(name: str, key: str) -> str:
    return f"{name}.{quote(key, safe='').replace('.', '%2E')}"


def _nothing(initial: Json) -> Json:
    return initial if initial in (None, {}, []) else MISSING


def _origin(row: str, initial: list[Json]) -> Json:
    return initial[int(row)] if row.isdecimal() and len(row) < 9 and int(row) < len(initial) else MISSING


class Group(Control):
    def __init__(self, schema: JsonObject, label: str, required: bool, children: dict[str, Control]) -> None:
        super().__init__(schema, label, required)
        self.children = children

    def fill(self, value: Json, name: str, texts: Texts) -> None:
        given = value if isinstance(value, dict) else {}
        for key, child in self.children.items():
            child.fill(given.get(key, MISSING), child_name(name, key), texts)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        before = initial if isinstance(initial, dict) else {}
        values = dict(before)
        for key, child in self.children.items():
            if self.applies(child, name, reading.texts):
                values[key] = child.read(
                    reading, child_name(name, key), before.get(key, MISSING), (*place, key)
                )
            elif any(values.get(one, MISSING) != before.get(one, MISSING) for one in child.schema["x-when"]):
                values[key] = MISSING
        values = {key: value for key, value in values.items() if value is not MISSING}
        return (
            {**values, **{key: value for key, value in self.empty().items() if key not in values}}
            if values
            else _nothing(initial)
        )

    def applies(self, child: Control, name: str, texts: Texts) -> bool:
        return all(
            next(iter(texts.get(child_name(name, sibling), ())), "") in wanted
            for sibling, wanted in child.schema.get("x-when", {}).items()
        )

    def empty(self) -> Json:
        needed = ((key, child.empty()) for key, child in self.children.items() if child.required)
        return {key: value for key, value in needed if value is not MISSING}


class Union(Control):
    """One of several objects, told apart by the property `tag`."""

    def __init__(
        self, schema: JsonObject, label: str, required: bool, tag: str, variants: dict[str, Group]
    ) -> None:
        super().__init__(schema, label, required)
        self.tag, self.variants = tag, variants

    def fill(self, value: Json, name: str, texts: Texts) -> None:
        chosen = value.get(self.tag) if isinstance(value, dict) else None
        texts[name] = [str(chosen or "")]
        for key, variant in self.variants.items():
            variant.fill(value if key == chosen else MISSING, child_name(name, key), texts)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        if (chosen := reading.text(name)) not in self.variants:
            return _nothing(initial)
        same = isinstance(initial, dict) and initial.get(self.tag) == chosen
        before = initial if same else {self.tag: chosen}
        value = self.variants[chosen].read(reading, child_name(name, chosen), before, place)
        reading.names[place] = name
        return value


class Rows(Control):
    def __init__(self, schema: JsonObject, label: str, required: bool, item: Control) -> None:
        super().__init__(schema, label, required)
        self.item = item

    def fill(self, value: Json, name: str, texts: Texts) -> None:
        items = value if isinstance(value, list) else []
        texts[name] = [str(row) for row in range(len(items))]
        for row, item in enumerate(items):
            self.item.fill(item, f"{name}.{row}", texts)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        before = initial if isinstance(initial, list) else []
        items: list[Json] = []
        for row in dict.fromkeys(reading.texts.get(name, ())):
            item = self.item.read(reading, f"{name}.{row}", _origin(row, before), (*place, len(items)))
            if item is not MISSING:
                items.append(item)
        return items or _nothing(initial)

    def empty(self) -> Json:
        return []


class Map(Rows):
    def fill(self, value: Json, name: str, texts: Texts) -> None:
        entries = value if isinstance(value, dict) else {}
        texts[name] = [str(row) for row in range(len(entries))]
        for row, (key, item) in enumerate(entries.items()):
            texts[f"{name}.{row}.key"] = [key]
            self.item.fill(item, f"{name}.{row}.value", texts)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        before, entries = list(initial.values()) if isinstance(initial, dict) else [], {}
        for row in dict.fromkeys(reading.texts.get(name, ())):
            key = reading.text(f"{name}.{row}.key").strip()
            item = self.item.read(reading, f"{name}.{row}.value", _origin(row, before), (*place, key))
            if not key and item is MISSING:
                continue
            item = self.item.empty() if item is MISSING else item
            if not key or key in entries or item is MISSING:
                cause = "this name is used twice" if key in entries else "give both a name and a value"
                reading.problems.append(Problem((*place, key), cause))
            else:
                entries[key] = item
        return entries or _nothing(initial)

    def empty(self) -> Json:
        return {}
