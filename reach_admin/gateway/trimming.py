"""Splits a JSON value into a first part that fits a budget, and pages that hold all the rest."""

from collections.abc import Iterator
from dataclasses import dataclass

from connectors import Json, JsonObject, jsontext

Path = tuple[str | int, ...]
_PER_TOKEN = 4
_SMALLEST_FIELD = 48
"""The room that a field needs once it is cut down to an empty list or a note."""


def estimated_tokens(value: Json) -> int:
    """Four characters of ASCII make a token, and so does one Chinese character."""
    return -(-_size(value) // _PER_TOKEN)


def _size(value: Json) -> int:
    text = jsontext.dumps(value)
    # Rounded up, so that the parts of a value never add up to less than the whole.
    return len(text) if text.isascii() else len(text) + (len(text) - len(text.decode()) + 1) // 2


@dataclass(frozen=True)
class Cut:
    """A list, object or text of which only the first `shown` items have been given."""

    path: Path
    whole: Json
    shown: int

    def report(self) -> JsonObject:
        return {"path": list(self.path), "shown": self.shown, "total": len(self.whole)}


def split(value: Json, tokens: int) -> tuple[Json, list[Cut], list[JsonObject]]:
    """The first part, where it was cut, and the pages: each has `path`, `offset`, `total` and `data`."""
    splitter = _Splitter(tokens * _PER_TOKEN)
    cuts: list[Cut] = []
    first = splitter.fitted(value, splitter.budget, (), cuts)
    return first, cuts, [page for cut in cuts for page in splitter.pages(cut)]


class _Splitter:
    def __init__(self, budget: int) -> None:
        self.budget = budget

    def fitted(self, value: Json, room: int, path: Path, cuts: list[Cut]) -> Json:
        if not isinstance(value, str | list | dict) or _size(value) <= max(room, _SMALLEST_FIELD):
            return value
        if isinstance(value, str):
            cuts.append(Cut(path, value, 0))
            return f"[{len(value)} characters, on a later page]"
        if isinstance(value, dict) and len(value) * 4 < room:
            sizes = {name: _size(item) for name, item in value.items()}
            room_for_values = room - _size(list(value)) - len(value)
            if sum(min(size, _SMALLEST_FIELD) for size in sizes.values()) <= room_for_values:
                return self._with_every_field(value, sizes, room_for_values, path, cuts)
        inner: list[Cut] = []
        kept = self._leading(_items(value), type(value), room, path, inner)
        cuts += [*inner, Cut(path, value, len(kept))] if len(kept) < len(value) else inner
        return kept

    def pages(self, cut: Cut) -> Iterator[JsonObject]:
        whole, offset = cut.whole, cut.shown
        items = [] if isinstance(whole, str) else list(_items(whole))
        while offset < len(whole):
            inner: list[Cut] = []
            if isinstance(whole, str):
                data = self._stretch(whole, offset)
            else:
                rest = (items[index] for index in range(offset, len(items)))
                data = self._leading(rest, type(whole), self.budget, cut.path, inner)
            yield {"path": list(cut.path), "offset": offset, "total": len(whole), "data": data}
            for one in inner:
                yield from self.pages(one)
            offset += len(data)

    def _with_every_field(
        self, value: JsonObject, sizes: dict[str, int], room: int, path: Path, cuts: list[Cut]
    ) -> JsonObject:
        """Small fields stay whole, and the large ones share what is left."""
        kept = {}
        for done, name in enumerate(sorted(value, key=sizes.__getitem__)):
            kept[name] = self.fitted(value[name], room // (len(value) - done), (*path, name), cuts)
            room -= _size(kept[name])
        return {name: kept[name] for name in value}

    def _leading(
        self, items: Iterator[tuple[Json, Json]], kind: type, room: int, path: Path, cuts: list[Cut]
    ) -> Json:
        """Whole items while they fit. Only an item that no page could hold is itself cut."""
        kept: JsonObject = {}
        used = 1
        for key, item in items:
            label = _size(key) + 2 if kind is dict else 1
            used += (size := _size(item) + label)
            if used > room:
                if not kept and size >= self.budget and (room == self.budget or room > 2 * _SMALLEST_FIELD):
                    kept[key] = self.fitted(item, room - label - 1, (*path, key), cuts)
                break
            kept[key] = item
        return kept if kind is dict else list(kept.values())

    def _stretch(self, text: str, offset: int) -> str:
        stretch = text[offset : offset + self.budget]
        while (size := _size(stretch)) > self.budget:
            stretch = stretch[: len(stretch) * self.budget // size]
        line_end = stretch.rfind("\n", len(stretch) // 2) + 1
        return stretch[:line_end] if line_end and offset + len(stretch) < len(text) else stretch


def _items(value: Json) -> Iterator[tuple[Json, Json]]:
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)
