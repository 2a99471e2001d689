"""An agent's view of its own earlier calls."""

from uuid import UUID

from reach_admin.access.callers import Caller
from reach_admin.audit.models import Body
from reach_admin.audit.models import Call as RecordedCall
from reach_admin.database import in_thread
from reach_admin.errors import Conflict
from reach_admin.gateway.runtime import Runtime
from reach_admin.jobs.actions import settling
from reach_admin.jobs.models import Job, erased_outcome
from reach_admin.jobs.outcomes import ERROR_TYPES, Failure, Outcome
from reach_admin.people.actor import Actor

_SEEN_BY_THE_AGENT = (None, "step")


async def outcome_of(runtime: Runtime, caller: Caller, call_id: str, wait: float = 0) -> Outcome:
    job = await _own_job(runtime, caller, call_id)
    outcome = job.outcome() if job else await in_thread(_from_ledger, caller, call_id)
    return await runtime.jobs.outcome_within(outcome, wait) if outcome.is_open and wait else outcome


async def cancel(runtime: Runtime, caller: Caller, call_id: str) -> Outcome:
    if await _own_job(runtime, caller, call_id) is None:
        status = (await in_thread(_from_ledger, caller, call_id)).status
        raise Failure("too_late", f"This call is already {status}, so it cannot be cancelled.")
    try:
        return (await in_thread(settling.cancel, Actor(caller.name, "agent"), call_id)).outcome()
    except Conflict as conflict:
        raise Failure("too_late", str(conflict)) from None


async def _own_job(runtime: Runtime, caller: Caller, call_id: str) -> Job | None:
    try:
        job = await runtime.jobs.get(str(UUID(call_id)))
    except ValueError:
        raise _not_found() from None
    if job and not (job.agent == caller.name and job.created_at >= caller.row.created_at):
        raise _not_found()
    return job


def _from_ledger(caller: Caller, call_id: str) -> Outcome:
    """For a call that ended without ever being a job."""
    call = RecordedCall.objects.filter(id=call_id, agent=caller.name, at__gte=caller.row.created_at).first()
    if call is None or call.purpose not in _SEEN_BY_THE_AGENT:
        raise _not_found()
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


def _not_found() -> Failure:
    return Failure("not_found", "This agent has made no call with that id.")
