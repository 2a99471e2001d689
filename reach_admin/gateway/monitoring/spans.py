"""A call's ledger entries as OpenTelemetry spans. Only facts are used, so no argument or result leaves."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from uuid import UUID

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from connectors import JsonObject
from reach_admin.audit.proof.rollups import FAILED

MILLISECOND = 1_000_000
SHORTEST_STAGE_MS = 1
_SCOPE = InstrumentationScope("agent-reach")
_ATTRIBUTES = ("agent", "team", "connector", "operation", "effect", "status", "error", "verdict", "purpose")
_WAITS = {"pending_approval": "waiting for approval", "queued": "waiting in the queue"}


def spans_of(entries: Sequence[JsonObject], resource: Resource) -> Iterator[ReadableSpan]:
    """The facts of one call, up to its outcome. Its span has the id that its upstream was given."""
    entries = [{**entries[0], "began": _arrival(entries[0]["call"])}, *entries[1:]]
    first, last = entries[0], entries[-1]
    own = _context(first["trace"], _span_id(first["call"]))
    caller = _span_id(first["parent"]) if "parent" in first else int(first.get("span", "0"), 16)
    known = {name: value for facts in entries for name, value in facts.items() if name != "error"} | last
    attributes = {f"reach.{name}": known[name] for name in _ATTRIBUTES if name in known}
    yield ReadableSpan(
        f"{known['connector']}.{known['operation']}" if "connector" in known else "call",
        own,
        _context(first["trace"], caller, remote="parent" not in first) if caller else None,
        resource,
        {"reach.call_id": first["call"], **attributes},
        kind=SpanKind.INTERNAL if "parent" in first else SpanKind.SERVER,
        status=Status(StatusCode.ERROR, last.get("error")) if last["status"] in FAILED else Status(),
        start_time=_began(first),
        end_time=_ended(last),
        instrumentation_scope=_SCOPE,
    )
    for number, (name, start, end) in enumerate([*_stages(entries), *_waits(entries)]):
        # Derived, so that a batch which is sent twice holds the same spans.
        span_id = int.from_bytes(hashlib.sha256(f"{first['call']} {number}".encode()).digest()[:8])
        context = _context(first["trace"], span_id)
        yield ReadableSpan(
            name, context, own, resource, start_time=start, end_time=end, instrumentation_scope=_SCOPE
        )


def _stages(entries: Sequence[JsonObject]) -> Iterator[tuple[str, int, int]]:
    start = 0
    for facts in entries:
        # Entries of one run share its beginning, and each has the stages since the one before.
        start = max(start, _began(facts))
        for name, ms in facts.get("stages", {}).items():
            end = start + round(ms * MILLISECOND)
            if ms >= SHORTEST_STAGE_MS or name == "execute":
                yield name, start, end
            start = end


def _waits(entries: Sequence[JsonObject]) -> Iterator[tuple[str, int, int]]:
    since = entries[0]
    for facts in entries[1:]:
        if facts["status"] != since["status"] or "ms" in facts:
            if since["status"] in _WAITS:
                yield _WAITS[since["status"]], _ended(since), max(_ended(since), _began(facts))
            since = facts


def _span_id(call_id: str) -> int:
    return UUID(call_id).int & (2**64 - 1)


def _context(trace: str, span_id: int, *, remote: bool = False) -> SpanContext:
    return SpanContext(int(trace, 16), span_id, remote, TraceFlags(TraceFlags.SAMPLED))


def _ended(facts: JsonObject) -> int:
    return round(datetime.fromisoformat(facts["at"]).timestamp() * 1_000_000) * 1000


def _began(facts: JsonObject) -> int:
    return int(facts.get("began") or _ended(facts) - round(facts.get("ms", 0) * MILLISECOND))


def _arrival(call_id: str) -> int:
    """From the id, since an entry's own time includes its wait for a commit."""
    number = UUID(call_id).int
    return (number >> 80) * MILLISECOND + (number >> 64 & 0xFFF) * MILLISECOND // 4096
