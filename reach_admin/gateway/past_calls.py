"""What the ledger says of a call that has ended, for the gateway's own use."""

from collections.abc import Iterator

from connectors import Json
from reach_admin.access.callers import Caller
from reach_admin.audit.models import Body
from reach_admin.audit.models import Call as RecordedCall
from reach_admin.jobs.models import erased_outcome
from reach_admin.jobs.outcomes import ERROR_TYPES, Outcome

SEEN_BY_THE_AGENT = (None, "step")


def recorded_outcome(caller: Caller, call_id: str) -> Outcome | None:
    """For a call that was never a job."""
    call = RecordedCall.objects.filter(id=call_id, agent=caller.name, at__gte=caller.row.created_at).first()
    if call is None or call.purpose not in SEEN_BY_THE_AGENT:
        return None
    body = _last_body(call_id)
    kept = body.unredacted() if body else {}
    part = "given" if "given" in kept or "given_bytes" in kept else "result"
    if error := kept.get("error"):
        outcome = Outcome(call.status, ERROR_TYPES[error["type"]].http_status, error=error)
    elif body and part in kept:
        outcome = Outcome(
            call.status, data=kept[part], meta={"confidence": body.entry.fact.get("confidence", "full")}
        )
    else:
        outcome = erased_outcome(call.status)
    source = call.connector and f"{call.connector}.{call.operation}"
    known = {"call_id": str(call.id), "trace_id": call.trace_id and call.trace_id.hex, "cost_ms": call.ms}
    outcome.meta = {**known, "source": source, "confidence": "full", **outcome.meta}
    return outcome


def redacted_from_projection(call_id: str) -> list[Json]:
    """The sensitive values in what its agent was given, whose names there may say nothing of that."""
    body = _last_body(call_id)
    return list(hidden_values(body.unredacted().get("given"), body.redacted.get("given"))) if body else []


def hidden_values(exact: Json, shown: Json) -> Iterator[Json]:
    """What redaction took out of a value."""
    if isinstance(exact, dict) and isinstance(shown, dict):
        for name, value in exact.items():
            yield from hidden_values(value, shown[name]) if name in shown else (name, value)
    elif isinstance(exact, list) and isinstance(shown, list):
        for value, item in zip(exact, shown, strict=True):
            yield from hidden_values(value, item)
    elif exact != shown:
        yield exact


def _last_body(call_id: str) -> Body | None:
    bodies = Body.objects.filter(entry__call_id=call_id, entry__event="call.finished")
    return bodies.select_related("entry").last()
