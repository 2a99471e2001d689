"""Each write is one command, so it is applied whole or not at all. `key` already has the prefix."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from connectors import Json, JsonObject
from connectors.redis.pool import Command, Link
from connectors.redis.values import as_name, as_value

_SHOWN_BYTES = 16_384
_SIZE_COMMANDS = {"hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN"}


class Write(NamedTuple):
    command: Callable[[str, JsonObject], Command]
    result: Callable[[Any], JsonObject]
    preview: Callable[[Link, str, JsonObject], Awaitable[JsonObject]] | None = None
    """None for a write that only adds: a busy counter or list would void every approval."""


def _set(key: str, payload: JsonObject) -> Command:
    expiry = ("EX", payload["ttl"]) if "ttl" in payload else ()
    return ("SET", key, payload["value"], *expiry, *(["NX"] if payload.get("if_absent") else []))


def _flat(payload: JsonObject) -> list[str]:
    return [part for pair in payload["fields"].items() for part in pair]


def _side(payload: JsonObject) -> str:
    return "L" if payload["side"] == "left" else "R"


async def _preview_set(link: Link, key: str, payload: JsonObject) -> JsonObject:
    before = await _key_rows(link, key, payload)
    if before and payload.get("if_absent"):
        return _key_table([], [])
    return _key_table(before, [[payload["key"], "string", len(payload["value"].encode()), payload["value"]]])


async def _preview_delete(link: Link, key: str, payload: JsonObject) -> JsonObject:
    return _key_table(await _key_rows(link, key, payload), [])


async def _key_rows(link: Link, key: str, payload: JsonObject) -> list[list[Json]]:
    kind = (await link.one("TYPE", key)).decode()
    if kind == "none":
        return []
    if kind == "string":
        size, start = await link.ask(("STRLEN", key), ("GETRANGE", key, 0, _SHOWN_BYTES - 1))
        return [
            [payload["key"], kind, size, as_value(start) if size <= _SHOWN_BYTES else f"{as_name(start)}…"]
        ]
    size = await link.one(_SIZE_COMMANDS[kind], key) if kind in _SIZE_COMMANDS else None
    return [[payload["key"], kind, size, None]]


async def _preview_hash_set(link: Link, key: str, payload: JsonObject) -> JsonObject:
    after = [[name, value] for name, value in sorted(payload["fields"].items())]
    return _table(["field", "value"], await _field_rows(link, key, payload), after)


async def _preview_hash_delete(link: Link, key: str, payload: JsonObject) -> JsonObject:
    return _table(["field", "value"], await _field_rows(link, key, payload), [])


async def _field_rows(link: Link, key: str, payload: JsonObject) -> list[list[Json]]:
    names = sorted(set(payload["fields"]))
    values = await link.one("HMGET", key, *names)
    return [[name, as_value(value)] for name, value in zip(names, values, strict=True) if value is not None]


async def _preview_pop(link: Link, key: str, payload: JsonObject) -> JsonObject:
    item = await link.one("LINDEX", key, 0 if payload["side"] == "left" else -1)
    return _table(["value"], [] if item is None else [[as_value(item)]], [])


def _key_table(before: list[list[Json]], after: list[list[Json]]) -> JsonObject:
    return _table(["key", "type", "size", "value"], before, after)


def _table(columns: list[str], before: list[list[Json]], after: list[list[Json]]) -> JsonObject:
    old, new = ([dict(zip(columns, row, strict=True)) for row in rows] for rows in (before, after))
    return {"columns": columns, "before": old, "after": new, "count": max(len(old), len(new))}


WRITES = {
    "redis.set": Write(_set, lambda reply: {"stored": reply is not None}, _preview_set),
    "redis.delete": Write(
        lambda key, payload: ("UNLINK", key), lambda reply: {"deleted": bool(reply)}, _preview_delete
    ),
    "redis.expire": Write(
        lambda key, payload: ("EXPIRE", key, payload["ttl"]),
        lambda reply: {"exists": bool(reply)},
        _preview_delete,
    ),
    "redis.increment": Write(
        lambda key, payload: ("INCRBY", key, payload["by"]), lambda reply: {"value": reply}
    ),
    "redis.hash_set": Write(
        lambda key, payload: ("HSET", key, *_flat(payload)), lambda reply: {"added": reply}, _preview_hash_set
    ),
    "redis.hash_delete": Write(
        lambda key, payload: ("HDEL", key, *payload["fields"]),
        lambda reply: {"deleted": reply},
        _preview_hash_delete,
    ),
    "redis.list_push": Write(
        lambda key, payload: (f"{_side(payload)}PUSH", key, *payload["values"]),
        lambda reply: {"length": reply},
    ),
    "redis.list_pop": Write(
        lambda key, payload: (f"{_side(payload)}POP", key),
        lambda reply: {"value": as_value(reply)},
        _preview_pop,
    ),
    "redis.stream_add": Write(
        lambda key, payload: ("XADD", key, "*", *_flat(payload)), lambda reply: {"id": reply.decode()}
    ),
}
