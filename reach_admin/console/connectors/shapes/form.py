"""The form for a shape. It contains itself: its details hold its fields, each with a shape."""

from connectors import Json, JsonObject
from reach_admin.console.connectors.shapes import keywords
from reach_admin.console.connectors.shapes.keywords import (
    COMBINED,
    LIMITS,
    OFFERED_AT_THE_TOP,
    OFFERED_FOR,
    VALUED,
)
from reach_admin.console.connectors.shapes.levels import FIELD, ITEM, Level
from reach_admin.console.connectors.shapes.words import KINDS, gist
from reach_admin.console.schemaforms.alternatives import TYPES
from reach_admin.console.schemaforms.parts import Lens

_DESCRIPTION = {"type": "string", "x-placeholder": "Description, for a model"}
_DETAILS: JsonObject = {}


def _more(**layout: Json) -> JsonObject:
    in_view = ["fields", "items", "how", "shapes"]
    return {"properties": _DETAILS, "x-basic": in_view, "x-more": "Limits and defaults", **layout}


_DRILLED = _more(title="Details", **{"x-part": "drill", "x-gist": gist})
_IN_PLACE = _more(**{"x-part": "bare"})


def _head(level: Level) -> JsonObject:
    return {
        "type": {"title": "Type", "enum": list(KINDS), "default": level.starts_as, "x-labels": KINDS},
        "named": {
            "title": "Named shape",
            "type": "string",
            "x-placeholder": "Its name",
            "x-names-a-shape": True,
            "x-for": ("type", OFFERED_FOR["named"]),
        },
        "description": _DESCRIPTION,
    }


def _nameless(level: Level, more: JsonObject, *, keeps_blank: bool = False) -> JsonObject:
    return {
        "properties": {**_head(level), "more": more},
        "x-sentence": "{type}{named}{description}",
        "x-lens": Lens(level.to_form, level.from_form, keeps_blank),
    }


def _rows(title: str, add: str, level: Level, *, are_fields: bool) -> JsonObject:
    needed = {"needed": {"title": "Required", "type": "boolean", "default": False}} if are_fields else {}
    name = {"title": "Name", "type": "string", "x-placeholder": "name"}
    row = {
        "properties": {"name": name, **_head(level), **needed, "more": _DRILLED},
        "x-sentence": "{name}{type}{named}" + "{needed}" * are_fields + "{description}",
        "x-lens": Lens(level.entry_to_form, level.entry_from_form),
    }
    return {"title": title, "type": "array", "items": row, "x-add": add}


def _valued(keyword: str, sort: str) -> JsonObject:
    value = {} if sort == "any" else {"type": sort}
    said = {"description": "Filled in when the agent leaves it out."} if keyword == "default" else {}
    listed = {"type": "array", "items": value, "x-add": "Add a value"}
    return {"title": VALUED[keyword], **said, **(listed if keyword == "enum" else value)}


def _offered(details: JsonObject, table: dict[str, tuple[str, ...]]) -> JsonObject:
    return {
        key: one | ({"x-for": ("^type", table[key])} if key in table else {}) for key, one in details.items()
    }


_DETAILS |= _offered(
    {
        "fields": _rows("Fields", "Add a field", FIELD, are_fields=True),
        "items": {
            **_nameless(ITEM, _IN_PLACE | {"x-more": "Limits of each item"}),
            "title": "Each item",
            "x-open": True,
        },
        "how": {"title": "It must also be", "enum": list(COMBINED), "default": "anyOf", "x-labels": COMBINED},
        "shapes": {
            "title": "Shapes",
            "type": "array",
            "items": _nameless(FIELD, _DRILLED, keeps_blank=True),
            "x-add": "Add a shape",
        },
        **{f"{keyword}_{sort}": _valued(keyword, sort) for keyword in VALUED for sort in keywords.SORTS},
        **{keyword: control for keyword, (_, control) in LIMITS.items()},
        "extra": {
            "title": "Fields that are not listed",
            "enum": [False, True, "shaped"],
            "x-labels": {
                "": "Refused if any are listed",
                "false": "Refused",
                "true": "Accepted",
                "shaped": "Accepted with this shape",
            },
        },
        "extra_shape": {**_nameless(ITEM, _IN_PLACE), "title": "", "x-when": {"extra": ["shaped"]}},
        "required": {"title": "Requires these fields", "type": "array", "items": {"type": "string"}},
        "also": {"title": "Also accepts", "type": "array", "items": {"enum": list(TYPES)}, "x-labels": TYPES},
        "other": {
            "title": "Other keywords",
            "description": "Anything else that JSON Schema can say, such as `examples` or `not`.",
            "type": "object",
            "x-add": "Add a keyword",
        },
    },
    OFFERED_FOR,
)
_NAMED = {
    "$defs": _rows("Named shapes", "Add a named shape", Level("object"), are_fields=False)
    | {"description": "Write a shape once and give it to several fields. A shape may contain itself."},
    "definitions": _rows("Definitions", "Add a definition", Level("object"), are_fields=False)
    | {"x-for": ("^type", ())},
}


def _arguments() -> JsonObject:
    level = Level("object", is_whole=True, offered=OFFERED_AT_THE_TOP)
    head = {key: {**one, "x-for": ("type", ())} for key, one in _head(level).items()}
    details = _offered({**_NAMED, **_DETAILS}, OFFERED_AT_THE_TOP)
    details["fields"] = {**details["fields"], "title": "Arguments", "x-add": "Add an argument"}
    details["extra"] = {**details["extra"], "title": "Arguments that are not listed"}
    more = {
        "properties": details,
        "title": "",
        "x-basic": ["fields"],
        "x-more": "Named shapes and other arguments",
    }
    # Arguments are always an object, so that choice is not shown.
    head["type"] = {**_head(level)["type"], "x-hidden": True}
    return {"title": "", "properties": {**head, "more": more}, "x-lens": Lens(level.to_form, level.from_form)}


ARGUMENTS = _arguments()
RESULT = {
    **_nameless(Level("any", is_whole=True), {**_IN_PLACE, "properties": {**_DETAILS, **_NAMED}}),
    "title": "Shape of the result",
    "description": "Shown to agents.",
}
