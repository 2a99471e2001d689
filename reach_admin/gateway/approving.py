"""Approving, with or without an edit, one call or many."""

from collections.abc import Callable, Iterable
from uuid import UUID

from connectors import JsonObject, jsontext
from reach_admin.errors import ActionError, Conflict, Invalid, Problem
from reach_admin.gateway import claims, pipeline, records
from reach_admin.gateway.ask import check_values
from reach_admin.gateway.pump import resumed
from reach_admin.gateway.reviewing import review
from reach_admin.gateway.runtime import Runtime, on_runtime
from reach_admin.gateway.stages.admission import Postponed
from reach_admin.gateway.stages.holding import all_holds
from reach_admin.gateway.stages.prechecks import precheck
from reach_admin.jobs.actions import deciding
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure
from reach_admin.people.actor import Actor

MOST_AT_ONCE = 200


def approve(
    actor: Actor, call_id: UUID | str, digest: str, comment: str = "", payload: JsonObject | None = None
) -> Job:
    """With a payload that differs, the edit is validated and judged as the agent's own call would be."""
    if payload is not None:
        job = deciding.pending_job(actor, call_id, digest)
        # As text, because Python takes true for 1.
        if jsontext.dumps(payload, sort_keys=True) != jsontext.dumps(job.request["payload"], sort_keys=True):
            amendment = on_runtime(lambda runtime: _amendment(runtime, job, payload))
            return deciding.amend(actor, call_id, digest, amendment, comment)
    return deciding.approve(actor, call_id, digest, comment)


def decide_many(
    actor: Actor, calls: Iterable[tuple[UUID | str, str]], *, approved: bool, comment: str = ""
) -> list[JsonObject]:
    """Each pair of id and digest is decided on its own, so one that has changed holds up no other."""
    calls = list(calls)
    if len(calls) > MOST_AT_ONCE:
        raise Invalid(f"At most {MOST_AT_ONCE} calls can be decided at once.")
    decide: Callable[[UUID | str, str], Job] = (
        (lambda call_id, digest: deciding.approve(actor, call_id, digest, comment))
        if approved
        else (lambda call_id, _: deciding.reject(actor, call_id, comment))
    )
    results: list[JsonObject] = []
    for call_id, digest in calls:
        try:
            results.append({"call_id": str(call_id), "status": decide(call_id, digest).state})
        except ActionError as error:
            results.append({"call_id": str(call_id), "error": {"type": error.type, "message": str(error)}})
    return results


async def _amendment(runtime: Runtime, job: Job, payload: JsonObject) -> deciding.Amendment:
    call = resumed(runtime, job)
    call.ask.payload, call.lease = payload, None
    try:
        check_values({"payload": payload})
        try:
            await pipeline.pass_through(call, pipeline.JUDGING)
        except Postponed as postponed:
            raise Conflict(f"It cannot be edited while it is waiting for {postponed.waiting_for}.") from None
        await pipeline.pass_through(call, [precheck])
        hold, seen = await all_holds(call), await review(call)
    except Failure as failure:
        raise Invalid(Problem(("payload",), failure.message)) from None
    finally:
        pipeline.release(call)
    versions = {"before": job.request["payload"], "payload": call.payload, "resources": list(call.resources)}
    fields = {**seen.terms(hold), "locks": claims.lock_names(call)}
    return deciding.Amendment(
        call.payload, records.redacted_body(call, versions), seen.document(hold), fields
    )
