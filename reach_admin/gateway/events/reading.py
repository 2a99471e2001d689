"""The stage that answers `events.poll` from the store, in place of an upstream."""

import asyncio
import time
from typing import TYPE_CHECKING

from connectors import JsonObject, Result
from reach_admin import keyring
from reach_admin.gateway import untrusted
from reach_admin.gateway.call import Call
from reach_admin.gateway.stages.admission import authenticate, check_pause, decide
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.catalog import Listing

if TYPE_CHECKING:
    from reach_admin.gateway.runtime import Runtime

USUAL_LIMIT = 20
LARGEST_REPLY = 2**20
LOOKS_EVERY = 0.1
NEWEST = "SELECT coalesce(max(number), 0) FROM reach_event WHERE stream = %s"
_WANTED = """FROM reach_event WHERE stream = %(stream)s AND number > %(after)s AND number <= %(until)s
    AND (cardinality(%(types)s::text[]) = 0 OR type = ANY (%(types)s::text[]))"""
_KEPT = "sealed IS NOT NULL AND expires_at > now()"
_READ = f"""
    SELECT number, sealed FROM (
        SELECT number, sealed, sum(length(sealed)) OVER (ORDER BY number) - length(sealed) AS before
        {_WANTED} AND {_KEPT} ORDER BY number LIMIT %(limit)s) AS first
    WHERE before < {LARGEST_REPLY} ORDER BY number"""
_MISSED = f"SELECT count(*) {_WANTED} AND NOT ({_KEPT})"

_last_seen: dict[str, tuple[float, int]] = {}
"""When this process last asked for each stream's newest number, and the answer."""


def stream_of(listing: Listing) -> str:
    return f"{listing.name} {listing.row.created_at.timestamp()}"


async def read_events(call: Call) -> None:
    runtime, listing, asked = call.runtime, call.tool.listing, call.payload
    stream, deadline = stream_of(listing), time.monotonic() + asked.get("wait", 0)
    reply = await _after(runtime, stream, asked.get("cursor", 0), asked)
    while not (reply["events"] or reply["missed"]) and time.monotonic() < deadline:
        await asyncio.sleep(LOOKS_EVERY)
        if call.snapshot is not runtime.watcher.snapshot:
            await _judge_again(call)
        if await _newest_lately(runtime, stream) > reply["cursor"]:
            reply = await _after(runtime, stream, reply["cursor"], asked)
    if reply["events"] and call.caller and not call.origin.on_authority:
        await untrusted.mark(runtime.durable, call.caller, untrusted.lasts(call.tool.listing))
    call.result = Result(reply)


async def _after(runtime: Runtime, stream: str, cursor: int, asked: JsonObject) -> JsonObject:
    link, limit = runtime.durable, asked.get("limit", USUAL_LIMIT)
    [(newest,)] = await link.fetch(NEWEST, [stream])
    if cursor > newest:
        raise Failure(
            "invalid_arguments", f"This connector has given no such cursor: its newest is {newest}."
        )
    if cursor == newest:
        return {"events": [], "cursor": cursor, "more": False, "missed": 0}
    span = {"stream": stream, "after": cursor, "until": newest, "types": asked.get("types", [])}
    rows = await link.fetch(_READ, {**span, "limit": limit})
    is_full = len(rows) == limit or sum(len(sealed) for _, sealed in rows) >= LARGEST_REPLY
    reached = rows[-1][0] if is_full else newest
    [(missed,)] = await link.fetch(_MISSED, {**span, "until": reached}) if "cursor" in asked else [(0,)]
    events = [keyring.decrypt(sealed) for _, sealed in rows]
    return {"events": events, "cursor": reached, "more": reached < newest, "missed": missed}


async def _newest_lately(runtime: Runtime, stream: str) -> int:
    """Any number of waiting agents share one query."""
    asked_at, newest = _last_seen.get(stream, (0.0, 0))
    if (now := time.monotonic()) - asked_at >= LOOKS_EVERY:
        _last_seen[stream] = now, newest
        [(newest,)] = await runtime.durable.fetch(NEWEST, [stream])
        _last_seen[stream] = now, newest
    return newest


async def _judge_again(call: Call) -> None:
    """A revocation or a change of rules holds for a poll that is already waiting."""
    call.snapshot = call.runtime.watcher.snapshot
    listing = call.snapshot.listings.get(call.tool.listing.name)
    if not (
        listing and stream_of(listing) == stream_of(call.tool.listing) and call.tool.name in listing.tools
    ):
        raise Failure("unknown_operation", "This operation has just been removed.")
    call.tool = listing.tools[call.tool.name]
    for stage in (authenticate, decide, check_pause):
        await stage(call)
    if call.verdict and call.verdict.decision == "hold" and not call.job:
        raise Failure("forbidden", call.verdict.reason)
