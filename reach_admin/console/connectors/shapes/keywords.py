"""Which of a schema's keywords has which control, and for which kinds of shape it is offered."""

from decimal import Decimal

from connectors import Json, JsonObject

COMBINED = {"anyOf": "One of these shapes", "oneOf": "Exactly one of these", "allOf": "All of these shapes"}
NUMBERS = ("number", "integer")
HOMES = ("$defs", "definitions")
"""Where a whole schema keeps its named shapes."""

LIMITS: dict[str, tuple[tuple[str, ...], JsonObject]] = {
    "minimum": (NUMBERS, {"type": "number", "title": "At least"}),
    "maximum": (NUMBERS, {"type": "number", "title": "At most"}),
    "multipleOf": (NUMBERS, {"type": "number", "title": "A multiple of"}),
    "minLength": (("string",), {"type": "integer", "title": "Fewest characters"}),
    "maxLength": (("string",), {"type": "integer", "title": "Most characters"}),
    "format": (
        ("string",),
        {"type": "string", "title": "Format", "x-suggestions": ["date", "date-time", "email", "uri", "uuid"]},
    ),
    "pattern": (("string",), {"type": "string", "title": "Pattern", "description": "A regular expression."}),
    "minItems": (("array",), {"type": "integer", "title": "Fewest items"}),
    "maxItems": (("array",), {"type": "integer", "title": "Most items"}),
    "uniqueItems": (("array",), {"type": "boolean", "title": "No item twice", "default": False}),
}
VALUED = {"enum": "Only these values", "default": "Default", "const": "Always this value"}
SORTS = {
    "string": ("string",),
    "number": NUMBERS,
    "boolean": ("boolean",),
    "any": ("any", "array", "object", "named", *COMBINED),
}
"""A box cannot tell the text 42 from the number, so each of VALUED has a control for each sort."""

OFFERED_FOR: dict[str, tuple[str, ...]] = {
    "named": ("named",),
    "fields": ("object",),
    "items": ("array",),
    "how": (),
    "shapes": tuple(COMBINED),
    "extra": ("object",),
    "extra_shape": ("object",),
    "required": ("any",),
    "also": ("string", *NUMBERS, "boolean", "array", "object"),
    **{keyword: kinds for keyword, (kinds, _) in LIMITS.items()},
    **{f"{keyword}_{sort}": kinds for keyword in VALUED for sort, kinds in SORTS.items()},
    "enum_boolean": (),
    "enum_any": ("any",),
    "const_any": (),
}
OFFERED_AT_THE_TOP = OFFERED_FOR | {"how": ("object",), "shapes": ("object",), "also": (), "default_any": ()}


def is_of(sort: str, value: Json) -> bool:
    """Whether the plain control of that JSON type can hold it."""
    if sort in NUMBERS:
        return type(value) in (int, float, Decimal)
    return isinstance(value, {"string": str, "boolean": bool}.get(sort, object))


def is_lines(value: Json, sort: str = "string") -> bool:
    return (
        isinstance(value, list)
        and all(is_of(sort, one) for one in value)
        and all(one.splitlines() == [one.strip()] for one in value if isinstance(one, str))
    )


def slot(keyword: str, kind: str, value: Json) -> str:
    """The control for one of VALUED."""
    sort = next((sort for sort, kinds in SORTS.items() if kind in kinds), "any")
    fits = is_lines(value, sort) and sort != "boolean" if keyword == "enum" else is_of(sort, value)
    return f"{keyword}_{sort if fits else 'any'}"
