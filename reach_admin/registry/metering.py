"""Bounds the work of checking a value against a recursive schema.

Where the alternatives of such a schema share a field, a validator's time and memory double with each level
of the value. So each reference is followed only while an allowance lasts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from graphlib import CycleError, TopologicalSorter

from referencing import Registry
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
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    try:
        TopologicalSorter({one: _references(resolver.lookup(one).contents) for one in references}).prepare()
    except (CycleError, Unresolvable):
        return True
    return False


def metered(schema: JsonObject, *, has_if: bool) -> JsonObject:
    """Drafts without `if` get a guard that words its errors less well."""
    copy: JsonObject = jsontext.loads(jsontext.dumps(schema))
    for part in list(subschemas(copy)):
        if "$ref" in part:
            allowed, reference = {KEYWORD: True}, {"$ref": part.pop("$ref")}
            guarded: JsonObject = (
                {"if": allowed, "then": reference, "else": False}
                if has_if
                else {"anyOf": [{"not": allowed}, reference]}
            )
            part["allOf"] = [*part.get("allOf", ()), guarded]
    return copy


def _references(schema: Json) -> list[str]:
    return [part["$ref"] for part in subschemas(schema) if isinstance(part.get("$ref"), str)]
