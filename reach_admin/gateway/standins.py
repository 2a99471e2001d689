"""Second connectors: a fallback for reads that fail, and a shadow that gets a copy of each call."""

from connectors import JsonObject
from reach_admin.audit.entries import Entry
from reach_admin.gateway import children
from reach_admin.gateway.call import Call
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.registry.catalog import Tool
from reach_admin.registry.changes import differences

MOST_SHADOWS = 100
_MOST_DIFFERENCES = 20


async def fall_back(call: Call, failure: Failure) -> Outcome | None:
    """Judged by the agent's rules for the other connector. If that fails too, the first failure stands."""
    if not call.resolved or call.is_write or not call.is_agents_own or call.request is None:
        return None
    if failure.status != "failed" or not failure.retryable or failure.type in ("unavailable", "paused"):
        return None
    named = call.tool.spec.fallback or f"{call.tool.listing.spec.fallback or ''}.{call.tool.name}"
    target = _reachable(call, *named.split(".", 1), judged=not call.origin.on_authority)
    if target is None or target.effect != "read":
        return None
    standing_in = children.child(
        call, "fallback", target.listing.name, target.name, call.payload, on_authority=False
    )
    outcome = await call.runtime.run(standing_in)
    call.note("fallback", to=target.full_name, because=failure.type, status=outcome.status)
    if outcome.status != "succeeded":
        return None
    call.inherited_paths = target.spec.sensitive
    kept = {name: value for name, value in outcome.meta.items() if name not in ("call_id", "cost_ms")}
    partial = {"partial": True} if kept["confidence"] == "partial" else {}
    return Outcome("succeeded", data=outcome.data, meta={**kept, **partial, "confidence": "fallback"})


def shadow(call: Call, outcome: Outcome) -> None:
    """Off the caller's path, and dropped rather than left to pile up behind a slow shadow."""
    name = call.tool.listing.spec.shadow
    if not name or not call.is_agents_own or call.stage not in ("execute", "shape") or outcome.is_open:
        return
    if call.runtime.shadows < MOST_SHADOWS and (
        target := _reachable(call, name, call.tool.name, judged=False)
    ):
        call.runtime.shadows += 1
        call.runtime.spawn(_compare(call, outcome, target))


async def _compare(call: Call, outcome: Outcome, target: Tool) -> None:
    took = outcome.meta["cost_ms"]
    copy = children.child(call, "shadow", target.listing.name, target.name, call.payload, on_authority=True)
    try:
        echo = await call.runtime.run(copy)
        places = _differing_places(call, echo) if echo.status == outcome.status == "succeeded" else None
        facts: JsonObject = {
            "call": copy.id,
            "parent": call.id,
            "trace": call.trace_id,
            "team": call.caller and call.caller.team,
            "owner": call.tool.listing.team,
            "connector": call.tool.listing.name,
            "operation": call.tool.name,
            "shadow": target.listing.name,
            "statuses": [outcome.status, echo.status],
            "latencies": [took, echo.meta["cost_ms"]],
            "same_result": None if places is None else not places,
        }
        await call.runtime.writer.commit(Entry("call.compared", "system", facts, {"differences": places}))
    finally:
        call.runtime.shadows -= 1


def _differing_places(call: Call, echo: Outcome) -> list[str]:
    found = differences({"result": call.result and call.result.data}, {"result": echo.data})
    return [one["place"] for one, _ in zip(found, range(_MOST_DIFFERENCES), strict=False)]


def _reachable(call: Call, connector: str, operation: str = "", *, judged: bool) -> Tool | None:
    """A call that no rules judge cannot be held, so it may not make another team's high-risk read."""
    listing, team = call.snapshot.listings.get(connector), call.tool.listing.team
    tool = listing.tools.get(operation) if listing and listing.reachable_by(team) else None
    unheld = tool and tool.high_risk and tool.effect == "read" and not judged
    return None if unheld and listing and listing.team != team else tool
