"""References to a schema's named shapes."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from connectors import Json, JsonObject, jsontext
from reach_admin.registry.schema_parts import subschemas, unescaped

_NAMED = re.compile(r"#/(\$defs|definitions)/([^/]+)(.*)", re.S)


def _step(name: str) -> str:
    return quote(name.replace("~", "~0").replace("/", "~1"))


def written(reference: str) -> str:
    """The bare name where that says all, and otherwise the reference itself."""
    found = _NAMED.fullmatch(reference)
    return unescaped(found[2]) if found and found[1] == "$defs" and not found[3] else reference


def reference(text: str) -> str:
    return text if text.startswith("#") else f"#/$defs/{_step(text)}"


def _holders(schema: Json) -> Iterator[JsonObject]:
    """Each schema within that refers to a named shape."""
    return (one for one in subschemas(schema) if _NAMED.fullmatch(str(one.get("$ref"))))


def undefined(schema: JsonObject) -> set[str]:
    used = (_NAMED.findall(one["$ref"])[0] for one in _holders(schema))
    return {unescaped(step) for home, step, _ in used if unescaped(step) not in (schema.get(home) or ())}


def renamed(schema: JsonObject, home: str, new_names: Mapping[str | None, str]) -> JsonObject:
    """With each reference to a name that is gone following its shape."""
    if not (
        moves := {old: new for old, new in new_names.items() if old is not None and old not in schema[home]}
    ):
        return schema
    # Its parts still belong to the configuration that is in force.
    schema = dict(jsontext.loads(jsontext.dumps(schema)))
    for holder in _holders(schema):
        where, step, rest = _NAMED.findall(holder["$ref"])[0]
        if where == home and unescaped(step) in moves:
            holder["$ref"] = f"#/{home}/{_step(moves[unescaped(step)])}{rest}"
    return schema
