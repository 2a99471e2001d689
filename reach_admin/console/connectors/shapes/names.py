"""References to a schema's named shapes."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from connectors import Json, JsonObject, jsontext

_NAMED = re.compile(r"#/(\$defs|definitions)/([^/]+)(.*)", re.S)
_DATA = ("const", "default", "enum", "examples")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def _step(name: str) -> str:
    return quote(name.replace("~", "~0").replace("/", "~1"))


def _name(step: str) -> str:
    return unquote(step).replace("~1", "/").replace("~0", "~")


def written(reference: str) -> str:
    """The bare name where that says all, and otherwise the reference itself."""
    found = _NAMED.fullmatch(reference)
    return _name(found[2]) if found and found[1] == "$defs" and not found[3] else reference


def reference(text: str) -> str:
    return text if text.startswith("#") else f"#/$defs/{_step(text)}"


def _holders(schema: Json) -> Iterator[JsonObject]:
    """Each schema within that refers to a named shape."""
    if isinstance(schema, list):
        for one in schema:
            yield from _holders(one)
    elif isinstance(schema, dict):
        if _NAMED.fullmatch(str(schema.get("$ref"))):
            yield schema
        for keyword, value in schema.items():
            if keyword not in _DATA:
                yield from _holders(
                    list(value.values()) if keyword in _BY_NAME and isinstance(value, dict) else value
                )


def undefined(schema: JsonObject) -> set[str]:
    used = (_NAMED.findall(one["$ref"])[0] for one in _holders(schema))
    return {_name(step) for home, step, _ in used if _name(step) not in (schema.get(home) or ())}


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
        if where == home and _name(step) in moves:
            holder["$ref"] = f"#/{home}/{_step(moves[_name(step)])}{rest}"
    return schema
