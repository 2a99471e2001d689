"""The outcome of a call that ended without ever being a job, from the ledger."""

from reach_admin.access.callers import Caller
from reach_admin.audit.models import Body
from reach_admin.audit.models import Call as RecordedCall
from reach_admin.jobs.models import erased_outcome
from reach_admin.jobs.outcomes import ERROR_TYPES, Outcome

SEEN_BY_THE_AGENT = (None, "step")


def recorded_outcome(caller: Caller, call_id: str) -> Outcome | None:
    call = RecordedCall.objects.filter(id=call_id, agent=caller.name, at__gte=caller.row.created_at).first()
    if call is None or call.purpose not in SEEN_BY_THE_AGENT:
        return None
    body = (
        Body.objects.filter(entry__call_id=call.id, entry__event="call.finished")
        .select_related("entry")
        .first()
    )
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
