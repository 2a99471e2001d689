"""Sending the request: one timeout and retry policy for every driver."""

import asyncio
import logging
import random
import time

from connectors import Context, DriverError, Interrupted, Rejected, Result, TargetChanged, Unreachable
from reach_admin.gateway import claims
from reach_admin.gateway.call import Call
from reach_admin.gateway.stages.holding import hold_for_approval
from reach_admin.gateway.stages.permits import Permit, connector_wait
from reach_admin.jobs.outcomes import Failure

logger = logging.getLogger(__name__)


class TimedOut(Interrupted):
    type = "upstream_timeout"


def as_failure(call: Call, error: DriverError) -> Failure:
    message, details = call.upstream.scrubber(for_data=False).scrub([error.message, error.details])
    return Failure(error.type, message, retry_after=error.retry_after, **details)


async def execute(call: Call) -> None:
    assert call.permit
    permit = call.permit
    try:
        call.result = await _with_retries(call, permit)
    except DriverError as error:
        # An upstream that refuses a request is working: only its own faults count against it.
        permit.healthy = False if error.transient else True if isinstance(error, Rejected) else None
        call.release_permit()
        if isinstance(error, TargetChanged) and call.job and call.job.approved:
            await hold_for_approval(call)
        raise
    permit.healthy, call.in_doubt = True, False
    call.release_permit()
    call.upstream.standing.retries.earn()
    call.result.data = call.upstream.scrubber(for_data=True).scrub(call.result.data)


async def _with_retries(call: Call, permit: Permit) -> Result:
    attempt = 0
    while True:
        attempt += 1
        began = time.perf_counter()
        try:
            return await _attempt(call, permit.gate.policy.timeout)
        except DriverError as error:
            call.in_doubt |= error.may_have_applied and call.is_write and call.purpose != "preview"
            took = round((time.perf_counter() - began) * 1000, 2)
            call.note("attempt_failed", attempt=attempt, error=error.type, ms=took)
            pause = await _pause_before_retry(call, permit, error, attempt)
            if pause is None:
                raise
        finally:
            call.upstream.standing.measured(time.perf_counter() - began)
        call.note("retry", after=round(pause, 3))
        await asyncio.sleep(pause)
        if call.lease and call.is_write:
            # The lease may have run out meanwhile, and the job gone to a worker.
            await claims.advance(call, {"state": "running"}, "call.intent", intent=True)


async def _attempt(call: Call, timeout: float) -> Result:
    assert call.request
    context = Context(
        call.id,
        call.caller.name if call.caller else call.origin.started_by or "system",
        timeout,
        call.traceparent,
        call.ask.on_behalf_of,
        call.tool.spec.idempotency_header,
    )
    if call.job and call.job.approved and not call.tool.spec.preview:
        context.approved_preview = call.job.review["preview"]
    sent = False
    try:
        async with asyncio.timeout(timeout):
            driver = await call.upstream.connected()
            sent = True
            if call.purpose == "preview" and call.is_write:
                return Result(await driver.preview(call.request, context))
            return await driver.execute(call.request, context)
    except DriverError as error:
        if sent or not error.may_have_applied:
            raise
    except TimeoutError:
        if sent:
            raise TimedOut(f"The upstream did not answer within {timeout:g} s.") from None
    except Exception as error:
        logger.exception("The driver of %s failed", call.tool.listing.name)
        if sent:
            raise Interrupted(f"The connector failed ({type(error).__name__}).") from None
    raise Unreachable("The connector could not be set up.")


async def _pause_before_retry(call: Call, permit: Permit, error: DriverError, attempt: int) -> float | None:
    """None if there is to be no retry here. A job's retries wait in the queue instead."""
    policy = permit.gate.policy
    safe = not call.in_doubt or call.tool.spec.idempotency_header
    if not (error.transient and safe) or attempt > policy.retries or call.job or permit.is_trial:
        return None
    if call.purpose in ("probe", "shadow"):
        return None
    if (error.retry_after or 0) > policy.timeout:
        cause = "the upstream asked for a longer wait than the timeout"
    elif permit.gate.breaker.wait():
        cause = "the breaker is open"
    elif not call.upstream.standing.retries.spend():
        cause = "the retry budget is spent"
    elif await connector_wait(call):
        cause = "the connector is at its rate limit"
    else:
        return max(error.retry_after or 0, jittered(policy.backoff * 2 ** (attempt - 1)))
    call.note("no_retry", because=cause)
    return None


def jittered(seconds: float) -> float:
    return seconds * random.uniform(0.5, 1)
