"""Takes a flow as far as it can go now. Each step is a call of the flow's agent, through the pipeline."""

import asyncio

from connectors import JsonObject, jsontext
from connectors.flow import VARIABLES, Step
from reach_admin.config.links import step_problem
from reach_admin.database import in_thread
from reach_admin.gateway import children, claims
from reach_admin.gateway.ask import LARGEST_BODY, check_values
from reach_admin.gateway.call import Call
from reach_admin.gateway.flows.inputs import filled
from reach_admin.gateway.flows.progress import PASSED, UNSETTLED, Progress, StepState
from reach_admin.gateway.past_calls import recorded_outcome, redacted_from_projection
from reach_admin.gateway.stages.shaping import with_sensitive
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.states import OPEN
from reach_admin.registry.conditions import condition

DRY_RUN_WAITS = 10
"""Seconds, for a read that is queued: a dry run has no job to park."""
_TURNED_AWAY_FOR_NOW = ("rate_limited", "too_many_waiting", "unavailable")
# A flow can always be taken up again, and from its first step nobody may be told that it has not run.
# Once it has written, it forgets its charges, so that no failure gives them back to a budget.
_SAVE = """
    WITH held AS (
        UPDATE reach_job SET recoverable = true, sent_at = coalesce(sent_at, now()),
            charges = CASE WHEN NOT %s THEN charges END
        WHERE id = %s AND lease = %s AND state = 'running' RETURNING id)
    INSERT INTO reach_flow_run (call_id, waiting_on, sealed) SELECT id, %s::uuid[], %s FROM held
    ON CONFLICT (call_id) DO UPDATE SET waiting_on = excluded.waiting_on, sealed = excluded.sealed
    RETURNING call_id"""


class Runner:
    def __init__(self, call: Call, progress: Progress, *, durable: bool = True) -> None:
        self.call, self.progress, self._durable = call, progress, durable
        self.put_off: dict[str, float] = {}
        """Steps that a limit turned away, and the seconds after which each may be tried again."""

    async def catch_up(self) -> None:
        """Learn what became of the steps that were under way. One that left no record has not run."""
        call = self.call
        assert call.caller
        for name, call_id in self.progress.calls(*UNSETTLED).items():
            job = await call.runtime.jobs.get(call_id)
            outcome = job.outcome() if job else await in_thread(recorded_outcome, call.caller, call_id)
            # The ledger does not keep a large result, so that read must be made again.
            if outcome is None or (not job and (outcome.meta.get("erased") or _is_put_off(outcome))):
                del self.progress.steps[name]
            else:
                await self._take(name, outcome)

    async def run(self) -> None:
        """Each step's id is committed before it starts, and its result before another uses it."""
        runtime = self.call.runtime
        running: dict[asyncio.Task[Outcome], str] = {}
        while True:
            starting = self._ready_steps()
            await self.save()
            running |= {runtime.spawn(runtime.run(step)): name for name, step in starting.items()}
            if not running:
                return
            ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                name, outcome = running.pop(task), task.result()
                if self._durable and _is_put_off(outcome):
                    self.put_off[name] = outcome.retry_after or 1
                    self.progress.steps[name].call_id = outcome.meta["call_id"]
                else:
                    await self._take(name, outcome)

    async def save(self) -> None:
        if self._durable:
            call = self.call
            waiting_on = [one for name, one in self.progress.calls(*OPEN).items() if name not in self.put_off]
            wrote = self.progress.has_written("succeeded", "unknown")
            row = [wrote, call.id, call.lease, waiting_on, self.progress.sealed()]
            if not await call.runtime.durable.fetch(_SAVE, row):
                raise claims.LeaseLost

    def _ready_steps(self) -> dict[str, Call]:
        progress = self.progress
        starting: dict[str, Call] = {}
        while not progress.stopped_at() and (name := self._next_name()):
            try:
                step = self._step_call(name, progress.flow.steps[name])
            except Failure as failure:
                progress.steps[name] = StepState(failure.status, error=failure.outcome().error)
                for other in starting:
                    del progress.steps[other]
                return {}
            if step:
                starting[name] = step
        return starting

    def _next_name(self) -> str | None:
        progress = self.progress
        for name in progress.named("not_run"):
            step = progress.flow.steps[name]
            # In a dry run a write has no result, so what would read it cannot be tried.
            if all(progress.status(one) in PASSED for one in step.needs) and not any(
                progress.status(one) == "simulated" for one in step.reads
            ):
                return name
        return None

    def _step_call(self, name: str, step: Step) -> Call | None:
        """None if the step is skipped."""
        flow, progress = self.call, self.progress
        results = {one: progress.steps[one].data for one in step.reads}
        if any(progress.status(one) == "skipped" for one in step.inputs) or not self._holds(step, results):
            progress.steps[name] = StepState("skipped")
            return None
        if problem := step_problem(step, flow.tool, flow.snapshot.listings):
            raise Failure("connector_misconfigured", f"An admin must fix the flow: {problem}.")
        payload = filled(step.payload, flow.payload, results)
        if len(jsontext.dumps(payload)) > LARGEST_BODY:
            raise Failure("too_large", "Its arguments are past 1 MiB.")
        check_values({"payload": payload})
        connector, _, operation = step.call.partition(".")
        call = children.child(flow, "step", connector, operation, payload, on_authority=False)
        call.ask.reason, call.ask.dry_run = flow.ask.reason, flow.is_dry_run
        call.ask.wait = 0 if self._durable else DRY_RUN_WAITS
        call.inherited_secrets += progress.secrets
        call.read_untrusted = flow.read_untrusted
        # No agent can send this character in a key of its own.
        call.idempotency_key = f"{flow.id}\x1f{name}"
        writes = flow.snapshot.listings[connector].defined[operation].effect == "write"
        progress.steps[name] = StepState("running", call.id, writes)
        return call

    def _holds(self, step: Step, results: JsonObject) -> bool:
        if step.when is None:
            return True
        holds = condition(step.when, VARIABLES).holds({"payload": self.call.payload, "steps": results})
        if holds is None:
            raise Failure("connector_misconfigured", f"Its condition `{step.when}` could not be evaluated.")
        return holds

    async def _take(self, name: str, outcome: Outcome) -> None:
        progress, meta = self.progress, outcome.meta
        partial = meta.get("confidence") == "partial" or bool(meta.get("partial"))
        writes = progress.steps[name].writes
        progress.steps[name] = StepState(
            outcome.status, meta["call_id"], writes, outcome.data, outcome.error, partial
        )
        connector, _, operation = (meta["source"] or "").partition(".")
        listing = self.call.snapshot.listings.get(connector)
        if listing and (tool := listing.defined.get(operation)):
            if outcome.data and tool.spec.result and tool.spec.result.select:
                progress.secrets += await in_thread(redacted_from_projection, meta["call_id"])
            progress.secrets = with_sensitive(progress.secrets, [outcome.data, outcome.error], tool)


def _is_put_off(outcome: Outcome) -> bool:
    return bool(outcome.error and outcome.error["type"] in _TURNED_AWAY_FOR_NOW)
