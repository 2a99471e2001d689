"""Bounds the work of checking a value against a recursive schema.

Where the alternatives of such a schema share a field, a validator's time and memory double with each level
of the value. So each reference is followed only while an allowance lasts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from graphlib import CycleError, TopologicalSorter

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from connectors import Json, JsonObject, jsontext
from reach_admin.registry.schema_parts import subschemas

KEYWORD = "x-reach-metered"
_COST_OF_A_VISIT = 100
_left: ContextVar[int] = ContextVar("allowance")


class Exhausted(Exception):
    pass


class Meter:
    """The validator's keyword. It charges by size, since that is what a visit may cost."""

    def __init__(self, parent_schema: JsonObject, value: Json, schema_path: list[str | int]) -> None:
        pass

    def validate(self, instance: Json) -> None:
        if (left := _left.get()) >= 0:
            _left.set(left := left - _COST_OF_A_VISIT - len(jsontext.dumps(instance)))
        if left < 0:
            raise ValueError


@contextmanager
def allowance(size: int) -> Iterator[None]:
    """Raises Exhausted if it ran out, in which case the validator's answer means nothing."""
    _left.set(size)
    yield
    if _left.get() < 0:
        raise Exhausted


def is_recursive(schema: JsonObject) -> bool:
    if not (references := set(_references(schema))):
        return False
    resolver = Registry().resolver_with_root(Resource.from_contents(schema, DRAFT202012))
    try:
        TopologicalSorter({one: _references(resolver.lookup(one).contents) for one in references}).prepare()
    except CycleError, Unresolvable:
        return True
    return False


def metered(schema: JsonObject) -> JsonObject:
    copy: JsonObject = jsontext.loads(jsontext.dumps(schema))
    for part in list(subschemas(copy)):
        if "$ref" in part:
            guarded = {"if": {KEYWORD: True}, "then": {"$ref": part.pop("$ref")}, "else": False}
            part["allOf"] = [*part.get("allOf", ()), guarded]
    return copy


def _references(schema: Json) -> list[str]:
    return [part["$ref"] for part in subschemas(schema) if isinstance(part.get("$ref"), str)]
