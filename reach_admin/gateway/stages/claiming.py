"""Taking a job's locks, and committing its intent before anything is sent."""

from datetime import UTC, datetime

from connectors import JsonObject
from reach_admin.gateway import budgets, children, claims
from reach_admin.gateway.call import Call
from reach_admin.gateway.stages.admission import Postponed
from reach_admin.gateway.stages.holding import accept, hold_for_approval
from reach_admin.gateway.stages.prechecks import has_prechecks, precheck
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.registry.conditions import on_result
from reach_admin.registry.specs import Reconcile

RECONCILE_RETRIED_AFTER = 2


def needs_job(call: Call) -> bool:
    """Every write has a job, and so has a read that a budget counts."""
    return call.purpose != "preview" and (call.is_write or bool(budgets.budgeted_rules(call)))


async def claim(call: Call) -> None:
    """Pre-checks on a resource must hold under its lock. Any other call claims with its intent."""
    if call.job and not call.in_doubt and set(call.job.locks) != set(claims.lock_names(call)):
        raise Postponed("the lock on its operation's new resource", 0)
    if call.lease is None and call.resources and has_prechecks(call) and needs_job(call):
        await accept(call, {"state": "running"})
        await precheck(call)


async def record_intent(call: Call) -> None:
    if call.lease is None:
        if needs_job(call):
            await accept(call, {"state": "running"}, intent=True)
        return
    if not needs_job(call):
        return
    fields = {"state": "running", **claims.sending(call)}
    answer = await claims.advance(call, fields, "call.intent", intent=True)
    if answer["result"] == "over_budget":
        call.release_permit()
        await hold_for_approval(call, *budgets.past_budgets(call, answer["charges"]))


async def reconcile(call: Call) -> Outcome | None:
    """A write in doubt goes on only if it is found not to have been applied, or resending is safe."""
    if not call.in_doubt:
        return None
    assert call.job and call.job.sent_at
    spec = call.tool.spec
    if call.job.sent_to != claims.destination(call):
        raise Failure(
            "target_changed", "The connector's address or key header has changed since the write was sent."
        )
    if spec.reconcile is None:
        if not spec.idempotency_header:
            raise Failure("interrupted", "The operation no longer says how to tell whether it was applied.")
        return None
    # Measured before the read: only a read that began after the settle time proves anything.
    unsettled = spec.reconcile.settle - (datetime.now(UTC) - call.job.sent_at).total_seconds()
    outcome = await children.run_read(call, "reconcile", spec.reconcile)
    applied = _was_applied(call, spec.reconcile, outcome)
    if applied:
        call.note("reconciled", applied=True)
        return Outcome("succeeded", meta={"confidence": "partial", "settled_by": spec.reconcile.operation})
    if applied is None and not (outcome.error and outcome.error["retryable"]):
        raise Failure("interrupted", f"The read {spec.reconcile.operation} could not tell what happened.")
    if applied is None or unsettled > 0:
        delay = RECONCILE_RETRIED_AFTER if applied is None else min(unsettled, 1 + spec.reconcile.settle / 4)
        raise Postponed("the upstream to show whether it was applied", delay)
    call.note("reconciled", applied=False)
    call.in_doubt = False
    if call.job.attempts >= call.upstream.gate(call.tool).policy.attempts:
        raise Failure("upstream_error", "The upstream kept failing.")
    return None


def _was_applied(call: Call, read: Reconcile, outcome: Outcome) -> bool | None:
    if outcome.error:
        return False if children.found_nothing(outcome) else None
    values: JsonObject = {"payload": call.payload, "result": outcome.data, "call_id": call.id}
    applied = on_result(read.when).holds(values)
    # Part of a list proves nothing by lacking the write.
    return None if not applied and outcome.meta["confidence"] == "partial" else applied
