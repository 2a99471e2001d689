"""An agent's view of its own earlier calls."""

from uuid import UUID

from reach_admin.access.callers import Caller
from reach_admin.database import in_thread
from reach_admin.errors import Conflict
from reach_admin.gateway import paging, untrusted
from reach_admin.gateway.flows import actions
from reach_admin.gateway.flows.progress import as_told
from reach_admin.gateway.past_calls import recorded_outcome
from reach_admin.gateway.runtime import Runtime
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.people.actor import Actor


async def outcome_of(runtime: Runtime, caller: Caller, call_id: str, wait: float = 0) -> Outcome:
    job = await _own_job(runtime, caller, call_id)
    outcome = job.outcome() if job else await _from_ledger(runtime, caller, call_id)
    if outcome.is_open and wait:
        outcome = await runtime.jobs.outcome_within(outcome, wait)
    if outcome.status in ("succeeded", "failed"):
        await untrusted.mark_for_source(runtime, caller, outcome.meta["source"])
    return as_told(outcome)


async def cancel(runtime: Runtime, caller: Caller, call_id: str) -> Outcome:
    if await _own_job(runtime, caller, call_id) is None:
        status = (await _from_ledger(runtime, caller, call_id)).status
        raise Failure("too_late", f"This call is already {status}, so it cannot be cancelled.")
    try:
        return (await in_thread(actions.cancel, Actor(caller.name, "agent"), call_id)).outcome()
    except Conflict as conflict:
        raise Failure("too_late", str(conflict)) from None


async def _own_job(runtime: Runtime, caller: Caller, call_id: str) -> Job | None:
    try:
        job = await runtime.jobs.get(str(UUID(call_id)))
    except ValueError:
        raise _not_found() from None
    if job and not (job.agent == caller.name and job.created_at >= caller.row.created_at):
        raise _not_found()
    if job and job.purpose == "fallback":  # Its result is as yet unshaped.
        raise _not_found()
    return job


async def _from_ledger(runtime: Runtime, caller: Caller, call_id: str) -> Outcome:
    outcome = await in_thread(recorded_outcome, caller, call_id)
    if outcome is None:
        raise _not_found()
    if outcome.meta["confidence"] != "full" and (first := await paging.stored(runtime, caller, call_id, 1)):
        outcome.meta |= {name: first[name] for name in ("trimmed", "pages", "next_page")}
    return outcome


def _not_found() -> Failure:
    return Failure("not_found", "This agent has made no call with that id.")
