"""The one way in. REST, MCP, the console, previews, pre-checks and resumed jobs all come through `run`."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence

import psycopg

from connectors import DriverError
from reach_admin import logs
from reach_admin.audit.writer import NotCommitted
from reach_admin.gateway import claims, standins
from reach_admin.gateway.call import Call
from reach_admin.gateway.events.reading import read_events
from reach_admin.gateway.flows.progress import as_told
from reach_admin.gateway.flows.stages import (
    check_flow,
    explain_refusal,
    resume_flow,
    simulate_flow,
    start_flow,
    wake_flow,
)
from reach_admin.gateway.stages.admission import (
    Postponed,
    authenticate,
    check_pause,
    decide,
    limit,
    resolve,
    validate,
)
from reach_admin.gateway.stages.claiming import claim, reconcile, record_intent
from reach_admin.gateway.stages.ending import meta, postpone, record_failure, record_outcome
from reach_admin.gateway.stages.execution import as_failure, execute
from reach_admin.gateway.stages.holding import Recorded, hold_or_queue, repeat, simulate
from reach_admin.gateway.stages.permits import reserve
from reach_admin.gateway.stages.prechecks import precheck
from reach_admin.gateway.stages.shaping import mark_untrusted, shape, shape_failure, shape_fallback
from reach_admin.jobs.models import open_outcome
from reach_admin.jobs.outcomes import Failure, Outcome

logger = logging.getLogger(__name__)

Stage = Callable[[Call], Awaitable[Outcome | None]]

JUDGING: tuple[Stage, ...] = (authenticate, resolve, limit, validate, decide)
RUNNING: tuple[Stage, ...] = (
    check_pause,
    check_flow,
    reconcile,
    precheck,
    simulate,
    hold_or_queue,
    claim,
    mark_untrusted,
    reserve,
    record_intent,
    execute,
    shape,
)
"""A stage passes the call on, returns its outcome, or raises. Then the outcome is recorded."""

WITHOUT_AN_UPSTREAM: dict[str, tuple[Stage, ...]] = {
    "flow": (check_pause, resume_flow, simulate_flow, hold_or_queue, mark_untrusted, start_flow),
    "events": (check_pause, hold_or_queue, record_intent, read_events, shape),
}
"""What follows judging for these kinds of connector, in place of RUNNING."""

_SHORTEST_TIMING = 0.05


async def run(call: Call) -> Outcome:
    """Never raises. Waits for a job's outcome as long as the caller asked to."""
    logs.trace_id.set(call.trace_id)
    wait = 0.0
    try:
        outcome = await _recorded_outcome(call)
    except Recorded as stopped:
        outcome, wait = stopped.outcome, max(stopped.wait, call.ask.wait)
    except claims.LeaseLost:
        outcome, wait = open_outcome("running", call.id, None), 1.0
    except NotCommitted, psycopg.Error:
        outcome = _unrecorded(call)
    finally:
        release(call)
    outcome.meta = meta(call) | outcome.meta
    if outcome.is_open and wait and not call.job:
        return as_told(await call.runtime.jobs.outcome_within(outcome, wait))
    if call.job and call.purpose == "step":
        await wake_flow(call)
    if call.resolved:
        standins.shadow(call, outcome)
    return as_told(outcome)


async def pass_through(call: Call, stages: Sequence[Stage]) -> Outcome | None:
    """Raises Failure for whatever goes wrong in a stage, saying which."""
    began = time.perf_counter()
    for stage in stages:
        call.stage = stage.__name__
        try:
            if outcome := await stage(call):
                return outcome
        except Recorded, Postponed, claims.LeaseLost, NotCommitted:
            raise
        except Exception as error:
            failure = _as_failure(call, error)
            failure.details.setdefault("stage", call.stage)
            raise failure from None
        finally:
            ended = time.perf_counter()
            if (took := (ended - began) * 1000) >= _SHORTEST_TIMING:
                call.timings[call.stage] = round(took, 2)
            began = ended
    return None


def release(call: Call) -> None:
    call.release_permit()
    if call.lease and call.runtime.leases.get(call.id) == call.lease:
        del call.runtime.leases[call.id]
    if call.resolved:
        call.upstream.calls -= 1


async def _recorded_outcome(call: Call) -> Outcome:
    try:
        await pass_through(call, JUDGING)
        if call.is_dry_run and not call.ask.dry_run:
            await _answer_if_repeat(call)
        outcome = await pass_through(call, WITHOUT_AN_UPSTREAM.get(call.tool.listing.row.kind, RUNNING))
        assert outcome
    except Postponed as postponed:
        call.release_permit()
        return await postpone(call, postponed)
    except Failure as failure:
        call.release_permit()
        try:
            await _answer_if_repeat(call)
        except Failure as conflict:
            return await record_failure(call, conflict)
        if call.job and failure.type == "unavailable":
            return await postpone(call, Postponed("the gateway's database", 1))
        if call.job:
            await explain_refusal(call, failure)
        outcome = await _fall_back(call, failure)
        if outcome is None:
            return await record_failure(call, failure)
    return await record_outcome(call, outcome)


async def _fall_back(call: Call, failure: Failure) -> Outcome | None:
    outcome = await standins.fall_back(call, failure)
    try:
        return outcome and await shape_fallback(call, outcome)
    except Failure:
        return None


async def _answer_if_repeat(call: Call) -> None:
    """An authorised repeat gets its first call's state, even if a new one would be refused or simulated."""
    allowed = call.verdict and call.verdict.decision != "deny"
    key = claims.idempotency(call) if allowed and call.lease is None else None
    if key and (job := await call.runtime.jobs.with_idempotency(key)):
        raise await repeat(call, job)


def _as_failure(call: Call, error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, DriverError):
        if call.resolved:
            return shape_failure(call, as_failure(call, error))
        return Failure(error.type, error.message)
    if isinstance(error, psycopg.Error):
        return _unavailable()
    logger.error("A call failed at the stage %s", call.stage, exc_info=error)
    call.in_doubt |= call.stage in ("execute", "shape") and call.is_write
    return Failure("internal_error", "The gateway failed. Its log has the cause, under this trace id.")


def _unavailable() -> Failure:
    return Failure("unavailable", "The gateway cannot reach its ledger just now.", retry_after=1)


def _unrecorded(call: Call) -> Outcome:
    """A job that is still leased may yet be run by a worker, so its write cannot be said to have failed."""
    failure = _unavailable()
    failure.details["stage"] = "record"
    unsettled = call.in_doubt or (call.lease is not None and call.is_write)
    return (failure.as_unknown() if unsettled else failure).outcome()
