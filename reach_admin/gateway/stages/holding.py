"""The stages at which a call stops short of running: simulated, held or queued."""

from connectors import JsonObject
from reach_admin.audit.writer import NotCommitted
from reach_admin.gateway import budgets, claims, records, untrusted
from reach_admin.gateway.call import Call
from reach_admin.gateway.reviewing import Hold, Review, review
from reach_admin.gateway.stages.admission import Postponed
from reach_admin.jobs.models import Job, open_outcome
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.quorum import Requirement

PREVIEW_RETRIED_AFTER = 10


class Recorded(Exception):
    """The call has stopped with this outcome, and the ledger already says so."""

    def __init__(self, outcome: Outcome, *, wait: float = 0) -> None:
        super().__init__(outcome.status)
        self.outcome = outcome
        self.wait = wait
        """How long its caller waits for the job even without asking to."""


async def simulate(call: Call) -> Outcome | None:
    if not (call.is_write and call.is_dry_run) or call.purpose == "preview":
        return None
    assert call.request
    if call.in_doubt:
        raise Postponed("the dry run to end", 5)
    holds = [*filter(None, [hold_of(call)]), *await budgets.foreseen(call)]
    data = {
        "request": call.upstream.scrubber(for_data=True).scrub(call.upstream.driver.describe(call.request)),
        "would_be_held": bool(holds) if call.verdict else call.tool.high_risk,
        "held_because": Hold.of_all(holds).reason or None,
    }
    return Outcome("simulated", data=data, meta={"confidence": "simulated"})


async def hold_or_queue(call: Call) -> None:
    if call.job:
        return await _check_approval(call, call.job)
    if hold_of(call):
        await hold_for_approval(call)
    if call.is_agents_own and call.caller and _is_routed_to_queue(call):
        await accept(call, {"state": "queued", "waiting_for": "its turn in the queue"})
    return None


async def hold_for_approval(call: Call, *causes: Hold, seen: Review | None = None) -> None:
    """Always raises: the call stops here."""
    if call.purpose == "fallback":
        raise Failure("forbidden", "A fallback cannot wait for approval.")
    if call.in_doubt:
        raise Failure("target_changed", "It would need approving again before it could be resent.")
    hold, seen = await all_holds(call, *causes), seen or await review(call)
    if call.lease is None:
        await accept(call, seen.job_fields(hold), held_because=hold.reason)
    earlier = call.job.review if call.job else {}
    changes = seen.changes_since(earlier) if earlier else []
    fields: JsonObject = {
        **seen.job_fields(hold, changes),
        "round": (call.job.round if call.job else 0) + 1,
        "sent_at": None,
    }
    event, places = "call.returned" if earlier else "call.held", [change["place"] for change in changes]
    await claims.advance(call, fields, event, held_because=hold.reason, changed=places or None)
    raise Recorded(open_outcome("pending_approval", call.id, fields["waiting_for"]))


async def accept(call: Call, fields: JsonObject, *, intent: bool = False, **body: str) -> None:
    """Make the call a job. Returns only if it is now running, under this call's lease."""
    try:
        answer = await claims.admit(call, fields, intent=intent, **body)
    except NotCommitted as error:
        # A job that was committed after all could still run, so the caller must not be told that it failed.
        call.in_doubt = error.perhaps_committed and call.is_write
        raise
    match answer["result"]:
        case "repeat":
            raise await repeat(call, await call.runtime.jobs.get(answer["id"]))
        case "over_budget":
            call.release_permit()
            await hold_for_approval(call, *budgets.past_budgets(call, answer["charges"]))
        case "queued" | "pending_approval" as state:
            if state == "queued":
                call.runtime.wake_worker()
            outcome = open_outcome(
                state, call.id, fields.get("waiting_for", "another write to the same resource")
            )
            if "expires_at" in fields:
                outcome.meta["expires_at"] = fields["expires_at"].isoformat(timespec="seconds")
            raise Recorded(outcome, wait=0 if state == fields["state"] else patience(call))


async def repeat(call: Call, job: Job | None) -> Recorded:
    """Answer with the state of the job that this call repeats or joins."""
    assert job
    if not claims.is_same_request(call, job):
        message = "This idempotency key was already used for another request. Use a new key for each."
        raise Failure("idempotency_conflict", message, call_id=str(job.id), stage="claim")
    call.request_recorded = True
    entry = records.entry(call, "call.repeated" if call.idempotency_key else "call.joined", None)
    entry.facts["call"] = str(job.id)
    await call.runtime.writer.commit(entry)
    outcome = job.outcome()
    outcome.meta["repeat"] = True
    if call.caller and not outcome.is_open:
        await untrusted.mark_for_source(call.runtime, call.caller, outcome.meta["source"])
    if outcome.error and outcome.error["retryable"]:
        outcome.error["retryable"] = False
        outcome.error["message"] += (
            " This is the first call's outcome: to try again, use a new idempotency key."
        )
    return Recorded(outcome, wait=patience(call) if job.state == "running" and not job.waiting_for else 0)


def patience(call: Call) -> float:
    """How long a caller that expected an answer at once waits for a job instead."""
    return call.upstream.gate(call.tool).policy.timeout


def hold_of(call: Call) -> Hold | None:
    verdict = call.verdict
    if verdict and verdict.decision == "hold":
        return Hold(verdict.reason, verdict.matched("hold"))
    if call.purpose == "rerun":
        return Hold("A person asked to run this write again.", [])
    return None


def _is_routed_to_queue(call: Call) -> bool:
    connector, defaults = call.tool.listing.spec, call.snapshot.settings.defaults
    route = call.tool.spec.route or connector.route or defaults.route
    if route == "auto":
        return call.upstream.standing.is_slow(connector.route_threshold or defaults.route_threshold)
    return route == "queue"


async def _check_approval(call: Call, job: Job) -> None:
    """Under the lock: what was approved is what runs, or it goes back with the difference."""
    hold = hold_of(call)
    if not job.approved:
        return await hold_for_approval(call) if hold else None
    seen = await review(call) if not call.in_doubt else Review(call, job.review["preview"], None)
    if seen.preview_error:
        waited = (job.updated_at - job.created_at).total_seconds()
        raise Postponed("its preview to work again", min(PREVIEW_RETRIED_AFTER, 1 + waited / 10))
    newly_required = hold and any(not _is_met(one, job) for one in hold.requirements(call))
    if newly_required or seen.changes_since(job.review):
        await hold_for_approval(call, seen=seen)
    return None


def _is_met(required: Requirement, job: Job) -> bool:
    return any(
        required["deciders"] == one["deciders"] and required["quorum"] <= one["quorum"]
        for one in job.requirements or ()
    )


async def all_holds(call: Call, *causes: Hold) -> Hold:
    """Everything that holds the call, so that no rule's or budget's approvers are passed over."""
    hold = Hold.of_all([hold_of(call), *causes, *await budgets.foreseen(call)])
    if hold.reason or not (call.job and call.caller):
        return hold
    # Nothing holds it as things stand, but it is going back to those who were asked before.
    earlier = call.job.review
    return Hold(
        earlier["held_because"], [rule for rule in call.caller.rules if rule.label in earlier["rules"]]
    )
