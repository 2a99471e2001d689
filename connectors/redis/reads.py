"""One function for each read. `key` already has the connector's prefix."""

import re
from collections.abc import Awaitable, Callable

from connectors import JsonObject, Result
from connectors.redis.pool import Link
from connectors.redis.values import as_fields, as_name, as_value

_SCAN_STEP = 500
_SCAN_ROUNDS = 100
_ENOUGH_KEYS = 100


async def _keys(link: Link, key: str, payload: JsonObject) -> Result:
    pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", key) + "*"
    hidden = len(key.encode()) - len(payload["prefix"].encode())
    cursor = payload.get("cursor", "0")
    found: set[bytes] = set()
    for _ in range(_SCAN_ROUNDS):
        cursor, names = await link.one("SCAN", cursor, "MATCH", pattern, "COUNT", _SCAN_STEP)
        found.update(names)
        if cursor == b"0" or len(found) >= _ENOUGH_KEYS:
            break
    keys = [as_name(name[hidden:]) for name in sorted(found)]
    return _page({"keys": keys}, None if cursor == b"0" else cursor.decode())


async def _get(link: Link, key: str, payload: JsonObject) -> Result:
    value, ttl = await link.ask(("GET", key), ("TTL", key))
    return Result({"value": as_value(value), "ttl": ttl if ttl >= 0 else None})


async def _hash_get(link: Link, key: str, payload: JsonObject) -> Result:
    if names := payload.get("fields"):
        values = await link.one("HMGET", key, *names)
        return _page({"fields": dict(zip(names, map(as_value, values), strict=True))}, None)
    cursor, flat = await link.one("HSCAN", key, payload.get("cursor", "0"), "COUNT", _SCAN_STEP)
    return _page({"fields": as_fields(flat)}, None if cursor == b"0" else cursor.decode())


async def _list_range(link: Link, key: str, payload: JsonObject) -> Result:
    length = await link.one("LLEN", key)
    start = payload["start"] if payload["start"] >= 0 else max(length + payload["start"], 0)
    end = start + payload["limit"]
    values = [as_value(value) for value in await link.one("LRANGE", key, start, end - 1)]
    return _page({"values": values, "length": length}, end if end < length else None)


async def _stream_read(link: Link, key: str, payload: JsonObject) -> Result:
    command, first, last = ("XREVRANGE", "+", "-") if payload.get("newest_first") else ("XRANGE", "-", "+")
    if "after" in payload:
        first = f"({payload['after']}"
    limit = payload["limit"]
    found = await link.one(command, key, first, last, "COUNT", limit + 1)
    entries = [{"id": name.decode(), "fields": as_fields(flat)} for name, flat in found[:limit]]
    return _page({"entries": entries}, entries[-1]["id"] if len(found) > limit else None)


def _page(data: JsonObject, following: str | int | None) -> Result:
    return Result(data | {"next": following}, partial=following is not None)


READS: dict[str, Callable[[Link, str, JsonObject], Awaitable[Result]]] = {
    "redis.keys": _keys,
    "redis.get": _get,
    "redis.hash_get": _hash_get,
    "redis.list_range": _list_range,
    "redis.stream_read": _stream_read,
}
