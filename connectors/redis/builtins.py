"""The generic operations, as a model sees them."""

from connectors import Builtin, JsonObject
from connectors.inputs import arguments

MOST_ITEMS = 1000


def _text(description: str, **more: object) -> JsonObject:
    return {"type": "string", "description": description, **more}


def _integer(description: str, least: int, most: int = 2**63 - 1, **more: object) -> JsonObject:
    return {"type": "integer", "description": description, "minimum": least, "maximum": most, **more}


def _array(description: str, items: JsonObject) -> JsonObject:
    return {
        "type": "array",
        "description": description,
        "items": items,
        "minItems": 1,
        "maxItems": MOST_ITEMS,
    }


def _on_key(required: JsonObject | None = None, **optional: JsonObject) -> JsonObject:
    return arguments({"key": _text("The key.", minLength=1, maxLength=1024), **(required or {})}, **optional)


_STORED = "A string is stored as it is, and anything else as JSON text."
_VALUE = {"type": ["string", "number", "boolean", "object", "array"], "description": _STORED}
_FIELDS = {
    "type": "object",
    "description": f"Values by field name. {_STORED}",
    "additionalProperties": _VALUE,
    "minProperties": 1,
    "maxProperties": MOST_ITEMS,
}
_CURSOR = _text("The `next` of the previous reply, to go on from there.", pattern="^[0-9]{1,20}$")
_LIMIT = _integer("The most items to return.", 1, MOST_ITEMS, default=100)
_TTL = _integer("Seconds until the key expires.", 1, 2**31)

BUILTINS = {
    "redis.keys": Builtin(
        "List keys, in no order. If `next` is not null there may be more, even after an empty page.",
        "read",
        arguments({}, prefix=_text("Only keys that start with this text.", default=""), cursor=_CURSOR),
    ),
    "redis.get": Builtin(
        "Read a string or a counter, and the seconds until it expires. `value` is null for a missing key.",
        "read",
        _on_key(),
    ),
    "redis.set": Builtin(
        "Store a value, replacing whatever the key holds. Without `ttl` it never expires.",
        "write",
        _on_key(
            {"value": _VALUE},
            ttl=_TTL,
            if_absent={"type": "boolean", "description": "Leave the key alone if it already exists."},
        ),
        summary="Set {key}",
    ),
    "redis.delete": Builtin(
        "Delete a key of any type.", "write", _on_key(), tags=("delete",), summary="Delete {key}"
    ),
    "redis.expire": Builtin(
        "Have a key of any type deleted after some seconds.",
        "write",
        _on_key({"ttl": _TTL}),
        tags=("delete",),
        summary="Expire {key} in {ttl} s",
    ),
    "redis.increment": Builtin(
        "Add to a counter, which starts at 0, and return its new value.",
        "write",
        _on_key(by=_integer("How much to add; negative to subtract.", 1 - 2**63, default=1)),
        summary="Add {by} to {key}",
    ),
    "redis.hash_get": Builtin(
        "Read the fields of a hash. If `next` is not null there are more.",
        "read",
        _on_key(
            fields=_array("Only these fields; a missing one is null.", {"type": "string"}), cursor=_CURSOR
        ),
    ),
    "redis.hash_set": Builtin(
        "Set fields of a hash, and keep its others.",
        "write",
        _on_key({"fields": _FIELDS}),
        summary="Set fields of {key}",
    ),
    "redis.hash_delete": Builtin(
        "Delete fields of a hash.",
        "write",
        _on_key({"fields": _array("The names of the fields.", {"type": "string"})}),
        tags=("delete",),
        summary="Delete fields of {key}",
    ),
    "redis.list_range": Builtin(
        "Read items of a list without removing them.",
        "read",
        _on_key(
            start=_integer(
                "The first index: 0 is the head, -10 the tenth from the end.", -(2**32), 2**32, default=0
            ),
            limit=_LIMIT,
        ),
    ),
    "redis.list_push": Builtin(
        "Add items to a list, and return its new length.",
        "write",
        _on_key(
            {"values": _array(f"The items. {_STORED}", _VALUE)},
            side=_text("The end to add to.", enum=["left", "right"], default="right"),
        ),
        summary="Add to the list {key}",
    ),
    "redis.list_pop": Builtin(
        "Remove and return one item of a list. `value` is null if the list is empty.",
        "write",
        _on_key(side=_text("The end to take from.", enum=["left", "right"], default="left")),
        tags=("delete",),
        summary="Take an item from the list {key}",
    ),
    "redis.stream_read": Builtin(
        "Read entries of a stream. If `next` is not null, pass it as `after` for more.",
        "read",
        _on_key(
            after=_text("The id of the last entry already seen.", pattern="^[0-9]{1,20}-[0-9]{1,20}$"),
            newest_first={"type": "boolean", "description": "Read backwards from the latest entry."},
            limit=_LIMIT,
        ),
    ),
    "redis.stream_add": Builtin(
        "Append an entry to a stream, and return its id.",
        "write",
        _on_key({"fields": _FIELDS}),
        summary="Append to the stream {key}",
    ),
}
