"""A flow's stages in the pipeline. The flow is a job, which is parked in the queue while a step waits."""

from contextlib import suppress

import psycopg
from django.db import OperationalError

from connectors import Result
from reach_admin.database import in_thread
from reach_admin.gateway.call import Call
from reach_admin.gateway.flows import actions
from reach_admin.gateway.flows.inputs import filled
from reach_admin.gateway.flows.progress import AWAITING_APPROVAL, UNSETTLED, Progress
from reach_admin.gateway.flows.runner import Runner
from reach_admin.gateway.stages.admission import Postponed
from reach_admin.gateway.stages.claiming import record_intent
from reach_admin.gateway.stages.ending import postpone
from reach_admin.gateway.stages.holding import Recorded, accept, patience
from reach_admin.gateway.stages.shaping import shape
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.states import OPEN
from reach_admin.people.actor import Actor

RECHECKED_AFTER = 300
WAKE = """
    UPDATE reach_job SET run_at = now() WHERE id IN (
        SELECT flow.id FROM reach_flow_run AS run JOIN reach_job AS flow ON flow.id = run.call_id
        WHERE flow.state = 'queued' AND flow.run_at > now()
            AND (%(flow)s::uuid IS NULL OR run.call_id = %(flow)s::uuid)
            AND EXISTS (SELECT FROM reach_job AS step WHERE step.id = ANY (run.waiting_on)
                AND step.state NOT IN ('pending_approval', 'queued', 'running'))
        FOR UPDATE OF flow SKIP LOCKED)
    RETURNING id"""
"""Makes due each parked flow, or the one named, that waits on a step which has ended."""


async def resume_flow(call: Call) -> Outcome | None:
    if call.origin.on_authority or call.purpose in ("step", "fallback"):
        raise Failure(
            "forbidden", "A flow runs only when an agent calls it: its steps are judged as that agent."
        )
    progress = await _stored(call) if call.job else None
    if progress is None:
        call.in_doubt = False
        return None
    return await _advance(Runner(call, progress))


async def simulate_flow(call: Call) -> Outcome | None:
    """Reads are real and writes are simulated. There is no job, so no step is left waiting."""
    if not (call.is_write and call.is_dry_run):
        return None
    runner = Runner(call, _fresh(call), durable=False)
    await runner.run()
    if runner.progress.named(*OPEN):
        await in_thread(actions.wind_up, Actor.system(), call.id, runner.progress)
        raise _explained(call, runner.progress, Failure("step_failed", "A dry run cannot wait for a step."))
    return await _outcome(call, runner.progress)


async def start_flow(call: Call) -> Outcome:
    if call.lease is None:
        joinable = bool(call.ask.session_id) and not call.idempotency_key
        await accept(call, {"state": "running", "recoverable": True, "joinable": joinable}, intent=True)
    else:
        await record_intent(call)
    return await _advance(Runner(call, _fresh(call)))


async def check_flow(call: Call) -> None:
    """A step that waited runs only while its flow still wants it."""
    if call.job and call.parent_id and call.purpose == "step" and not call.in_doubt:
        flow = await call.runtime.jobs.get(call.parent_id)
        if flow is None or flow.state not in UNSETTLED:
            raise Failure("forbidden", "This step's flow has ended, so the step did not run.")


async def wake_flow(step: Call) -> None:
    """For speed only: a task finds every flow whose step has ended."""
    with suppress(psycopg.Error):
        if await step.runtime.durable.fetch(WAKE, {"flow": step.parent_id}):
            step.runtime.wake_worker()


async def explain_refusal(call: Call, failure: Failure) -> None:
    """A parked flow is judged again when it resumes. If it is refused then, some steps are already done."""
    if "steps" not in failure.details and (progress := await _stored(call)):
        await in_thread(actions.wind_up, Actor.system(), call.id, progress)
        if progress.has_written("succeeded"):
            await call.runtime.durable.fetch("UPDATE reach_job SET charges = NULL WHERE id = %s", [call.id])
        _explained(call, progress, failure)


async def _advance(runner: Runner) -> Outcome:
    call, progress = runner.call, runner.progress
    call.in_doubt = True
    try:
        await runner.catch_up()
        await runner.run()
        if progress.stopped_at() and progress.named(*OPEN):
            await in_thread(actions.wind_up, Actor.system(), call.id, Progress.unsealed(progress.sealed()))
            await runner.catch_up()
            await runner.save()
    except psycopg.Error, OperationalError:
        raise Postponed("the gateway's database", 1) from None
    if waiting := progress.named(*OPEN):
        await _park(runner, waiting)
    return await _outcome(call, progress)


async def _park(runner: Runner, waiting: list[str]) -> None:
    call, held = runner.call, runner.progress.named("pending_approval")
    cause = f"{AWAITING_APPROVAL} {', '.join(held)}" if held else f"its step {', '.join(waiting)}"
    outcome = await postpone(call, Postponed(cause, min(runner.put_off.values(), default=RECHECKED_AFTER)))
    raise Recorded(outcome, wait=0 if held else patience(call))


async def _outcome(call: Call, progress: Progress) -> Outcome:
    if name := progress.stopped_at():
        raise _explained(call, progress, _step_failure(progress, name))
    if (rehearsed := progress.named("simulated")) and progress.has_written("succeeded"):
        cause = f"Its step {', '.join(rehearsed)} is in a dry run, but other steps wrote for real."
        raise _explained(call, progress, Failure("step_failed", cause, stage="flow"))
    call.in_doubt = False
    call.inherited_secrets = [*call.inherited_secrets, *progress.secrets]
    results, returns = progress.results(), progress.flow.returns
    simulated = bool(rehearsed) or (
        call.is_write and call.is_dry_run and not progress.has_written("succeeded")
    )
    call.result = Result(results, partial=any(step.partial for step in progress.steps.values()))
    if returns is not None and not simulated:
        try:
            call.result.data = filled(returns, call.payload, results, strict=False)
        except Failure:
            call.result = Result(None, partial=True)  # Every step is done, so the flow has not failed.
    outcome = await shape(call)
    outcome.meta["steps"] = progress.report()
    if simulated:
        outcome.status = outcome.meta["confidence"] = "simulated"
    return outcome


def _step_failure(progress: Progress, name: str) -> Failure:
    step = progress.steps[name]
    error = step.error or {"type": "step_failed", "message": f"It is {step.status}."}
    wrote = progress.has_written("succeeded", "unknown")
    # While nothing has changed, a refusal is the flow's own, and the agent can correct its call.
    kind = error["type"] if step.status in ("denied", "invalid") and not wrote else "step_failed"
    message = f"The flow stopped at its step {name}: {error['message']}"
    return Failure(kind, message, stage="flow", step=name, cause=error)


def _explained(call: Call, progress: Progress, failure: Failure) -> Failure:
    call.inherited_secrets = [*call.inherited_secrets, *progress.secrets]
    call.in_doubt, failure.retryable = progress.explain(failure), False
    return failure


def _fresh(call: Call) -> Progress:
    return Progress(call.tool.spec.binding or {})


async def _stored(call: Call) -> Progress | None:
    query = "SELECT sealed FROM reach_flow_run WHERE call_id = %s"
    return next(
        (Progress.unsealed(one) for (one,) in await call.runtime.durable.fetch(query, [call.id])), None
    )
