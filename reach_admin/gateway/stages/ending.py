"""Recording how a call ended. No reply leaves before this has committed."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from connectors import JsonObject
from reach_admin.audit.writer import NotCommitted
from reach_admin.gateway import claims, records
from reach_admin.gateway.call import Call
from reach_admin.gateway.reviewing import sealed
from reach_admin.gateway.stages.admission import Postponed
from reach_admin.gateway.stages.execution import jittered
from reach_admin.gateway.stages.holding import Recorded, patience
from reach_admin.jobs.models import open_outcome
from reach_admin.jobs.outcomes import Failure, Outcome

LONGEST_BACKOFF = 3600
KEEPS_TRYING_FOR = 120


async def record_outcome(call: Call, outcome: Outcome) -> Outcome:
    outcome.meta = meta(call) | outcome.meta
    if call.lease is None:
        if not _is_part_of_a_flood(call, outcome):
            await call.runtime.writer.commit(records.entry(call, "call.finished", outcome.status, outcome))
        return outcome
    fields: JsonObject = {"state": outcome.status, "sealed_reply": sealed(outcome.envelope())}
    if outcome.status not in ("succeeded", "unknown"):
        fields["sent_at"] = None
    try:
        await claims.advance(call, fields, "call.finished", outcome)
    except NotCommitted:
        call.runtime.spawn(_keep_trying(call, fields, outcome), drained=False)
        call.in_doubt = call.is_write
        raise
    return outcome


async def record_failure(call: Call, failure: Failure) -> Outcome:
    """A job that can usefully be tried again goes back to the queue; any other failure is the outcome."""
    if call.lease and call.resolved:
        policy = call.upstream.gate(call.tool).policy
        attempts = call.job.attempts + 1 if call.job else 1
        sent = failure.details.get("stage") == "execute"
        # An upstream that deduplicates answers 409 while it is still working on the first request.
        resendable = failure.retryable or failure.details.get("upstream_status") == 409
        backoff = jittered(min(policy.backoff * 3 ** (attempts - 1), LONGEST_BACKOFF))
        backoff = max(failure.retry_after or 0, backoff)
        if call.in_doubt and sent and call.tool.spec.reconcile:
            await _requeue(call, "the upstream to show whether it was applied", 0, failure, attempts)
        if call.in_doubt and resendable and call.tool.spec.idempotency_header and attempts < policy.attempts:
            await _requeue(
                call, "another attempt, which the upstream deduplicates", backoff, failure, attempts
            )
        if not call.in_doubt and call.job and failure.retryable:
            if attempts < policy.attempts:
                await _requeue(call, "another attempt", backoff, failure, attempts)
            failure.as_dead()
    if call.in_doubt:
        failure.as_unknown()
    return await record_outcome(call, failure.outcome())


async def postpone(call: Call, postponed: Postponed) -> Outcome:
    """The ledger hears of a new cause of waiting, not of each time that it is found to go on."""
    news = call.job is None or call.job.waiting_for != postponed.waiting_for
    fields: JsonObject = {"state": "queued", "waiting_for": postponed.waiting_for}
    if not call.in_doubt:
        fields["sent_at"] = None
        if call.stage == "claim":
            fields["locks"] = claims.lock_names(call)
    event = "call.queued" if news else None
    await claims.advance(call, fields, event, delay=postponed.seconds, waiting_for=postponed.waiting_for)
    call.runtime.wake_worker(postponed.seconds)
    return open_outcome("queued", call.id, postponed.waiting_for, in_doubt=call.in_doubt)


def meta(call: Call) -> JsonObject:
    return {
        "call_id": call.id,
        "trace_id": call.trace_id,
        "cost_ms": call.elapsed_ms,
        "source": call.tool.full_name if call.resolved else None,
        "confidence": "full",
    }


async def _requeue(call: Call, waiting_for: str, delay: float, failure: Failure, attempts: int) -> None:
    fields: JsonObject = {"state": "queued", "waiting_for": waiting_for, "attempts": attempts}
    # A settle time runs from the last moment at which the write could have been on its way.
    fields["sent_at"] = datetime.now(UTC) if call.in_doubt else None
    body: JsonObject = {"waiting_for": waiting_for, "error": failure.outcome().error}
    await claims.advance(call, fields, "call.queued", delay=delay, **body)
    call.runtime.wake_worker(delay)
    raise Recorded(open_outcome("queued", call.id, waiting_for, in_doubt=call.in_doubt), wait=patience(call))


async def _keep_trying(call: Call, fields: JsonObject, outcome: Outcome) -> None:
    """The caller has had its 503, but the true outcome spares a person from settling the write."""
    for _ in range(KEEPS_TRYING_FOR * 2):
        await asyncio.sleep(0.5)
        with suppress(NotCommitted):
            with suppress(claims.LeaseLost):
                await claims.advance(call, fields, "call.finished", outcome)
            return


def _is_part_of_a_flood(call: Call, outcome: Outcome) -> bool:
    if outcome.http_status not in (401, 429) or not outcome.error:
        return False
    team, agent = (call.caller.team, call.caller.name) if call.caller else (None, None)
    return call.runtime.floods.absorbs(outcome.error["type"], team, agent, str(call.origin.address))
