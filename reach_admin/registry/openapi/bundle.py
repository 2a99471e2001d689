"""Makes an input schema self-contained: a reference is written in place, or points into its own `$defs`."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

from connectors.jsontext import Json, JsonObject, dumps
from reach_admin.registry.openapi import keywords
from reach_admin.registry.openapi.document import mapping
from reach_admin.registry.openapi.names import Names, slug
from reach_admin.registry.openapi.schemas import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, Converter

_SMALL = 300
_MAX_INLINE_DEPTH = 12
_NOTES = {"description", "deprecated", "default"}


@dataclass(frozen=True)
class _Target:
    schema: JsonObject
    refs: list[str]
    size: int


class Bundler:
    def __init__(self, converter: Converter, budget: int) -> None:
        """In some APIs every type leads to all others. Past `budget` bytes, the farthest are outlined."""
        self.converter = converter
        self._budget = budget
        self._targets: dict[str, _Target] = {}

    def bundle(self, schema: JsonObject) -> JsonObject:
        uses = Counter(_refs(schema))
        queue, room = deque(uses), self._budget
        included: dict[str, _Target] = {}
        while queue and room > 0:
            target = self._target(ref := queue.popleft())
            included[ref] = target
            room -= target.size
            queue.extend(found for found in dict.fromkeys(target.refs) if found not in uses)
            uses.update(target.refs)
        for ref in queue:
            included[ref] = _Target(self._stub(ref), [], 0)
        return _Writer(included, uses).finish(schema)

    def _target(self, ref: str) -> _Target:
        if ref not in self._targets:
            document = self.converter.document
            document.follow({"$ref": ref})
            schema = self.converter.convert(document.target(ref), ref)
            self._targets[ref] = _Target(schema, list(_refs(schema)), len(dumps(schema)))
        return self._targets[ref]

    def _stub(self, ref: str) -> JsonObject:
        types = keywords.types_of(self._target(ref).schema)
        stub: JsonObject = {"description": f"A {slug(ref.rpartition('/')[2])}; its details are left out."}
        return stub | {"type": types if types[1:] else types[0]} if types else stub


class _Writer:
    def __init__(self, targets: dict[str, _Target], uses: Counter[str]) -> None:
        self._targets, self._uses = targets, uses
        self._names = Names()
        self._defined: dict[str, str] = {}
        self._unwritten: deque[str] = deque()

    def finish(self, schema: JsonObject) -> JsonObject:
        result = self._write(schema, 0)
        while self._unwritten:
            ref = self._unwritten.popleft()
            result.setdefault("$defs", {})[self._defined[ref]] = self._write(self._targets[ref].schema, 1)
        return result

    def _write(self, schema: JsonObject, depth: int) -> JsonObject:
        result = dict(schema)
        for key, value in schema.items():
            if key in SCHEMA_MAPS:
                result[key] = {name: self._write(part, depth + 1) for name, part in value.items()}
            elif key in SCHEMA_LISTS:
                result[key] = [self._write(part, depth + 1) for part in value]
            elif key in ONE_SCHEMA and isinstance(value, dict):
                result[key] = self._write(value, depth + 1)
        if "$ref" not in result:
            return result
        ref = result.pop("$ref")
        target = self._targets[ref]
        # Every cycle has a member that is used twice, so writing the others in place comes to an end.
        if (self._uses[ref] == 1 and depth < _MAX_INLINE_DEPTH) or (not target.refs and target.size < _SMALL):
            written = self._write(target.schema, depth + 1)
            if result.keys() <= _NOTES or all(
                written.get(key) == result[key] for key in result.keys() - _NOTES
            ):
                return written | result
            return result | {"allOf": [written, *result.get("allOf", [])]}
        if ref not in self._defined:
            self._defined[ref] = self._names.claim(slug(ref.rpartition("/")[2]) or "schema")
            self._unwritten.append(ref)
        return result | {"$ref": f"#/$defs/{self._defined[ref]}"}


def _refs(schema: Json) -> Iterator[str]:
    for key, value in mapping(schema).items():
        if key == "$ref":
            yield value
        elif key in SCHEMA_MAPS or key in SCHEMA_LISTS:
            for part in value.values() if key in SCHEMA_MAPS else value:
                yield from _refs(part)
        elif key in ONE_SCHEMA:
            yield from _refs(value)
