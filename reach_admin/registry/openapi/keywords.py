"""The keywords of one schema that hold no other schema, in JSON Schema 2020-12's terms."""

import json
import math
from contextlib import suppress
from functools import lru_cache

import jsonschema_rs

from connectors.jsontext import Json, JsonObject, as_text
from reach_admin.registry.openapi.document import is_true, listed, strings, text

_TYPES = {name: name for name in ("string", "number", "integer", "boolean", "array", "object", "null")} | {
    "file": "string", "int": "integer", "int32": "integer", "int64": "integer", "long": "integer",
    "float": "number", "double": "number", "bool": "boolean",
}  # fmt: skip
_COUNTS = {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_OFTEN_MISUSED = ("duration", "time", "date", "date-time")
_MAX_DESCRIPTION = 2000


def types_of(schema: JsonObject) -> list[str]:
    """Empty if the schema takes any type, or names one that does not exist."""
    stated = schema.get("type")
    names = [_TYPES.get(str(name or "null").lower()) for name in listed(stated) or filter(None, [stated])]
    return [] if None in names else list(dict.fromkeys(filter(None, names)))


def is_file(schema: JsonObject) -> bool:
    if schema.get("type") == "file" or "binary" in (schema.get("format"), schema.get("contentEncoding")):
        return True
    media_type = text(schema.get("contentMediaType"))
    return bool(media_type) and "json" not in media_type and "contentEncoding" not in schema


def annotations(schema: JsonObject) -> JsonObject:
    found: JsonObject = {}
    if description := text(schema.get("description"), _MAX_DESCRIPTION):
        found["description"] = description
    if schema.get("deprecated") is True:
        found["deprecated"] = True
    return found


def constraints(schema: JsonObject) -> JsonObject:
    found: JsonObject = {}
    if types := types_of(schema):
        found["type"] = types if types[1:] else types[0]
    for key, value in schema.items():
        if key in _COUNTS or key in _BOUNDS or key == "multipleOf":
            value = typed(value, ["number"])
        number = type(value) is int or (type(value) is float and math.isfinite(value))
        if key in _COUNTS and number and 0 <= value < 2**53:
            found[key] = int(value)
        elif (key in _BOUNDS and number) or (key == "multipleOf" and number and value > 0):
            found[key] = value
        elif key in ("format", "contentEncoding", "contentMediaType") and isinstance(value, str):
            found[key] = text(value, 100)
        elif key == "pattern" and isinstance(value, str) and (pattern := usable_pattern(value)):
            found[key] = pattern
        elif key == "const" or (key == "uniqueItems" and value is True):
            found[key] = value
        elif key == "enum" and listed(value):
            found[key] = [typed(item, types) for item in value]
        elif key == "required" and strings(value):
            found[key] = list(dict.fromkeys(strings(value)))
    # The gateway enforces formats, and vendors use names such as "duration" for notations of their own.
    example = schema.get("example")
    if found.get("format") in _OFTEN_MISUSED and not accepts({"format": found["format"]}, example):
        del found["format"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if is_true(schema.get(flag)) and bound in found:
            found[flag] = found.pop(bound)
    return found


def typed(value: Json, types: list[str]) -> Json:
    """Mends a value written in the wrong type: `"20"` for an integer, `1` for a string."""
    wanted = [name for name in types if name != "null"]
    if wanted == ["string"] and isinstance(value, int | float):
        return as_text(value)
    if isinstance(value, str) and wanted in (["integer"], ["number"], ["boolean"]):
        with suppress(ValueError):
            return json.loads(value[:100].lower(), parse_constant=str)
    return value


def accepts(schema: JsonObject, value: Json) -> bool:
    try:
        return jsonschema_rs.Draft202012Validator(schema, offline=True, validate_formats=True).is_valid(value)
    except ValueError:
        return False


@lru_cache(maxsize=4096)
def usable_pattern(pattern: str) -> str | None:
    """None for one in another dialect, such as Java's. The upstream still checks it."""
    if len(pattern) > 10_000 or pattern.startswith(("/^", "\\A")):
        return None
    pattern = pattern.replace("\0", r"\x00")
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern}, offline=True)
    except ValueError:
        return None
    return pattern


def nullable(schema: JsonObject) -> JsonObject:
    if schema.keys() & {"$ref", "allOf", "anyOf", "const", "not"}:
        notes = {key: schema[key] for key in ("description", "deprecated") if key in schema}
        rest = {key: value for key, value in schema.items() if key not in notes}
        return notes | {"anyOf": [*(rest["anyOf"] if list(rest) == ["anyOf"] else [rest]), {"type": "null"}]}
    if (types := types_of(schema)) and "null" not in types:
        schema["type"] = [*types, "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
