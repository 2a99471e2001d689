"""The generic operations, as a model sees them."""

from connectors.base import Builtin
from connectors.jsontext import JsonObject

DEFAULT_TOP_K = 5
MAX_ITEMS = 100
COMPARISONS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


def _object(properties: JsonObject, *required: str) -> JsonObject:
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def _list(item: JsonObject, description: str, most: int = MAX_ITEMS) -> JsonObject:
    return {"type": "array", "items": item, "minItems": 1, "maxItems": most, "description": description}


_ID = {"type": ["string", "integer"], "description": "The item's id."}
_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_VECTOR = _list({"type": "number"}, "An embedding, if you have one. Otherwise give text.", 16_000)
_CONDITION = _object(
    {
        "in": _list(_SCALAR, "Equal to any of these."),
        "ne": {**_SCALAR, "description": "Not equal to this."},
        **{name: {"type": ["string", "number"], "description": sign} for name, sign in COMPARISONS.items()},
    }
)
_FILTER = {
    "type": "object",
    "maxProperties": 20,
    "additionalProperties": {"anyOf": [_SCALAR, {**_CONDITION, "minProperties": 1}]},
    "description": 'Conditions on metadata, all of which must hold: {"lang": "en", "year": {"gte": 2024}}.',
}
_TOP_K = {"type": "integer", "minimum": 1, "maximum": MAX_ITEMS, "default": DEFAULT_TOP_K}


def _text(description: str) -> JsonObject:
    return {"type": "string", "minLength": 1, "maxLength": 100_000, "description": description}


_ITEM = _object(
    {
        "id": _ID,
        "text": _text("The text to store. It is embedded unless a vector is given."),
        "vector": _VECTOR,
        "metadata": {"type": "object", "description": "Fields that a search can filter on."},
    },
    "id",
)

BUILTINS = {
    "vector.search": Builtin(
        "Find the stored items that are closest in meaning to a text or a vector. Returns matches, best "
        "first, each with its id, score, text and metadata.",
        "read",
        _object(
            {
                "text": _text("What to search for, in plain words."),
                "vector": _VECTOR,
                "top_k": {**_TOP_K, "description": "How many matches to return."},
                "filter": _FILTER,
            }
        ),
    ),
    "vector.upsert": Builtin(
        "Store items for searching, all or none. An item whose id exists is replaced whole.",
        "write",
        _object({"items": _list(_ITEM, "Each has an id, and a text or a vector.")}, "items"),
    ),
    "vector.delete": Builtin(
        "Delete items by id. Returns how many existed.",
        "write",
        _object({"ids": _list(_ID, "The ids of the items to delete.")}, "ids"),
        tags=("delete",),
    ),
}
