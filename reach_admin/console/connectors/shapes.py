"""A JSON Schema as rows of named fields, so that nobody has to write one.

Keywords that the rows do not show, and fields nested deeper than they go, pass through unchanged.
"""

from connectors import Json, JsonObject
from reach_admin.errors import Invalid, Problem

LEVELS = 3
_TYPES = {
    "string": "Text",
    "number": "Number",
    "integer": "Whole number",
    "boolean": "Yes or no",
    "array": "List",
    "object": "Object",
    "any": "Anything",
}
_LABELS = _TYPES | {f'["{name}","null"]': f"{label}, or null" for name, label in _TYPES.items()}


def _only_for(*types: str) -> JsonObject:
    return {"x-when": {"_type": list(types)}}


_LIMITS = {
    "enum": {
        "title": "Only these values",
        "type": "array",
        "x-lines": True,
        **_only_for("string", "number", "integer", "any"),
    },
    "default": {"description": "Filled in when the agent leaves it out."},
    "minimum": {"type": "number", **_only_for("number", "integer")},
    "maximum": {"type": "number", **_only_for("number", "integer")},
    "maxLength": {"title": "Most characters", "type": "integer", **_only_for("string")},
    "maxItems": {"title": "Most items", "type": "integer", **_only_for("array")},
    "pattern": {"type": "string", "description": "A regular expression.", **_only_for("string")},
    "format": {"type": "string", "x-placeholder": "date, date-time, email, uri, uuid", **_only_for("string")},
}


def _type(default: str) -> JsonObject:
    return {"title": "Type", "enum": list(_TYPES), "default": default, "x-labels": _LABELS}


def fields_schema(levels: int = LEVELS, noun: str = "a field") -> JsonObject:
    row: JsonObject = {
        "_name": {"title": "Name", "type": "string", "x-placeholder": "name"},
        "_type": _type("string"),
        "_needed": {"title": "Required", "type": "boolean", "default": False},
        "description": {"type": "string", "x-placeholder": "What a model should put here"},
        **_inside(levels - 1),
        **_LIMITS,
    }
    layout = {
        "x-sentence": "{_name}{_type}{_needed}{description}",
        "x-basic": ["_fields", "items"],
        "x-more": "Limits",
    }
    return {
        "title": "Fields",
        "type": "array",
        "items": {"properties": row, **layout},
        "x-add": f"Add {noun}",
    }


def shape_schema(levels: int = LEVELS, *, may_be_list: bool = True) -> JsonObject:
    """For a value without a name: a result, or a list's item."""
    inside = _inside(levels, may_be_list=may_be_list)
    return {"properties": {"_type": _type("any"), **inside}}


def _inside(levels: int, *, may_be_list: bool = True) -> JsonObject:
    inside = {"_fields": {**fields_schema(levels), **_only_for("object")}} if levels else {}
    if may_be_list:
        item = shape_schema(levels, may_be_list=False)
        inside["items"] = {"title": "Each item", "x-open": True, **item, **_only_for("array")}
    return inside


def as_shape(schema: Json) -> JsonObject:
    if not isinstance(schema, dict):
        return {"_type": "any", "_literal": schema}
    shape = {**schema, "_type": schema.get("type", "any")}
    if isinstance(schema.get("properties"), dict):
        needed = schema.get("required", ())
        shape["properties"] = {}
        shape["_fields"] = [
            {"_name": name, "_needed": name in needed, **as_shape(one)}
            for name, one in schema["properties"].items()
        ]
        shape["_declared"] = list(schema["properties"])
    if "items" in schema:
        shape["items"] = as_shape(schema["items"])
    return shape


def as_schema(shape: JsonObject, place: tuple[str | int, ...], default_type: str = "any") -> Json:
    schema = {
        key: value
        for key, value in shape.items()
        if key not in ("_name", "_needed", "_type", "_fields", "_declared", "_literal")
    }
    kind = shape.get("_type", default_type)
    if kind == "any":
        schema.pop("type", None)
    else:
        schema = {"type": kind, **schema} | {"type": kind}
    if kind == "string":
        # A box cannot tell the text 42 from the number, but the type can.
        schema |= {key: _as_text(schema[key]) for key in ("enum", "default") if key in schema}
    if "items" in shape:
        schema["items"] = as_schema(shape["items"], (*place, "items"))
    if "_fields" in shape or "_declared" in shape:
        _put_fields(schema, shape, place)
    return shape["_literal"] if "_literal" in shape and not schema else schema


def _put_fields(schema: JsonObject, shape: JsonObject, place: tuple[str | int, ...]) -> None:
    properties: JsonObject = {}
    for index, row in enumerate(shape.get("_fields", ())):
        at, name = (*place, "_fields", index), row.get("_name")
        if not name or name in properties:
            raise Invalid(Problem((*at, "_name"), "this name is used twice" if name else "give it a name"))
        properties[name] = as_schema(row, at, "string")
    needed = [row["_name"] for row in shape.get("_fields", ()) if row.get("_needed")]
    declared, before = shape.get("_declared", ()), shape.get("required")
    required = [name for name in before or () if name in needed or name not in declared]
    schema |= {"properties": properties, "required": list(dict.fromkeys([*required, *needed]))}
    if not schema["required"] and before != []:
        del schema["required"]


def _as_text(value: Json) -> Json:
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return str(value).lower() if isinstance(value, int | float) else value
