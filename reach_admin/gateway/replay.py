"""Running recorded calls again, under today's configuration.

A replay is judged as its agent and leaves that agent as it was: its session, budgets and queue are not
touched. It gives nobody access that they lack. Only someone who could make the call themselves sees what
it reads; for anyone else the result is compared and dropped, so the ledger cannot show it to them either.
"""

from dataclasses import dataclass, field, replace
from itertools import islice
from uuid import UUID, uuid4

from reach_admin.access.models import Agent
from reach_admin.audit import models, search
from reach_admin.audit.entries import Entry
from reach_admin.audit.filters import Filters
from reach_admin.audit.recording import record
from reach_admin.audit.trace import Trace, trace
from reach_admin.audit.writer import NotCommitted
from reach_admin.errors import Conflict, Invalid, NotAllowed, NotFound, Unavailable
from reach_admin.gateway import pipeline, records
from reach_admin.gateway.call import Call
from reach_admin.gateway.replay_comparison import Comparison, comparison, differing_places
from reach_admin.gateway.replay_request import Again
from reach_admin.gateway.runtime import on_runtime
from reach_admin.gateway.stages.admission import check_pause
from reach_admin.gateway.stages.execution import execute
from reach_admin.gateway.stages.holding import hold_of, simulate
from reach_admin.gateway.stages.permits import reserve
from reach_admin.gateway.stages.prechecks import precheck
from reach_admin.gateway.stages.shaping import shape
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.states import OPEN
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.actions import connectors
from reach_admin.registry.models import Connector

MOST_CALLS = 50
MOST_DIFFERENCES = 50


@dataclass
class Replayed:
    comparisons: list[Comparison] = field(default_factory=list)
    skipped: list[tuple[models.Call, str]] = field(default_factory=list)
    """Each with the reason."""


def replay(
    actor: Actor, call_id: UUID | str, connector: str | None = None, *, trace_id: str = ""
) -> Comparison:
    """Against its own connector, or another that has the same operation."""
    original = trace(actor, call_id)
    again = Again.of(actor, original, connector)
    live = _may_read_live(actor, original, again.ask.connection or "")
    again.ask.dry_run = True
    _ = original.outcome  # Read now: the event loop cannot query.

    replay_id = on_runtime(
        lambda runtime: runtime.spawn(_run(again.call(runtime, "replay", trace_id), original, live=live))
    )
    _note(actor, original, "call.replayed", replay_id)
    return comparison(actor, replay_id)


def replay_trace(actor: Actor, trace_id: UUID | str, connector: str | None = None) -> Replayed:
    """Each call in order, with its recorded arguments. `connector` takes those whose operation it has."""
    found = search.calls(actor, Filters.parse({"trace_id": trace_id}), limit=MOST_CALLS)
    if not found.calls:
        raise NotFound(f"There is no trace {trace_id} that you may read.")
    if found.next:
        raise Invalid(f"At most {MOST_CALLS} calls can be replayed at once, and this trace has more.")
    target = _visible_connector(actor, connector) if connector else None
    offered = (
        {*target.document().get("operations", ()), *target.definition.get("builtins", ())} if target else ()
    )
    replayed, new_trace = Replayed(), uuid4().hex
    for call in reversed(found.calls):
        try:
            against = connector if call.operation in offered else None
            replayed.comparisons.append(replay(actor, call.id, against, trace_id=new_trace))
        except (Conflict, NotAllowed, NotFound) as refusal:
            replayed.skipped.append((call, str(refusal)))
    return replayed


def rerun(actor: Actor, call_id: UUID | str) -> Outcome:
    """A write, for real, as a new call of its agent's. It always waits for someone else's approval."""
    original = trace(actor, call_id)
    recorded = original.call
    if recorded.effect != "write" or not recorded.agent:
        raise Conflict("Only an agent's write can be run again. Replay a read instead.")
    actor.require("admin", team=_agent(original).team.name)
    if recorded.status in (*OPEN, "unknown"):
        raise Conflict("This write has no settled outcome yet, so running it again could apply it twice.")
    again = Again.of(actor, original)
    again.ask.session_id, again.ask.reason = None, f"{actor.name} asks to run the call {recorded.id} again."
    outcome = on_runtime(lambda runtime: runtime.submit(again.call(runtime, "rerun")))
    _note(actor, original, "call.rerun", outcome.meta["call_id"])
    # A dry run's data would spell out the exact arguments.
    return replace(outcome, data=None)


def _may_read_live(actor: Actor, original: Trace, connector: str) -> bool:
    """As with the console's test button: an admin of the agent, or of the connector."""
    if original.call.agent is None:
        connectors.administered(actor, connector)
        return True
    team = _agent(original).team.name
    if connector != original.call.connector or not actor.has(*READERS, team=team):
        _visible_connector(actor, connector)
    owner = Connector.objects.filter(name=connector).values_list("team__name", flat=True).first()
    return actor.has("admin", team=team) or actor.has("admin", team=owner, connector=connector)


def _agent(original: Trace) -> Agent:
    call = original.call
    agent = Agent.objects.select_related("team").filter(name=call.agent, team__name=call.team).first()
    if agent is None or agent.created_at > call.at:
        raise Conflict(f"The agent '{call.agent}' that made this call has been removed, or has changed team.")
    return agent


def _visible_connector(actor: Actor, name: str) -> Connector:
    row = Connector.objects.visible_to(actor).filter(name=name).first()
    if row is None:
        raise NotFound(f"There is no connector '{name}'.")
    return row


def _note(actor: Actor, original: Trace, event: str, new_call: str) -> None:
    call = original.call
    place = {"team": call.team, "owner": call.owner, "agent": call.agent, "connector": call.connector}
    record(actor, event, None, call=str(call.id), new_call=new_call, **place)


async def _run(call: Call, original: Trace, *, live: bool) -> str:
    # A pre-check's read is a call of its own, whose result the ledger would keep.
    checks = (precheck,) if live else ()
    stages = (*pipeline.JUDGING, check_pause, leave_session, *checks, stop_short, reserve, execute, shape)
    try:
        outcome = await pipeline.pass_through(call, stages)
        assert outcome
    except Failure as failure:
        outcome = failure.outcome()
    finally:
        pipeline.release(call)
    await leave_session(call)
    entry = records.entry(call, "call.finished", outcome.status, outcome)
    if (
        outcome.status == original.call.status == "succeeded"
        and "result" in entry.body.keys() & original.outcome
    ):
        places = differing_places(original.outcome["result"], entry.body["result"])
        entry.body["differences"] = list(islice(places, MOST_DIFFERENCES))
    if not live:
        _withhold(entry, call)
    try:
        await call.runtime.writer.commit(entry)
    except NotCommitted:
        raise Unavailable("The replay could not be recorded, so its result is not shown.") from None
    return call.id


async def leave_session(call: Call) -> None:
    """The rules have seen the session's id. Nothing is saved in it."""
    call.ask.session_id = None


async def stop_short(call: Call) -> Outcome | None:
    """A write, a read that would wait for approval, and a flow or an event feed are judged and not run."""
    hold, has_upstream = hold_of(call), call.tool.listing.row.kind not in pipeline.WITHOUT_AN_UPSTREAM
    if has_upstream and call.is_write:
        return await simulate(call)
    if has_upstream and not hold:
        return None
    data = {"would_be_held": hold is not None, "held_because": hold and hold.reason}
    return Outcome("simulated", data=data, meta={"confidence": "simulated"})


def _withhold(entry: Entry, call: Call) -> None:
    """Drops whatever came from the upstream, and a request spelt from the exact arguments."""
    body = entry.body
    if call.stage in ("execute", "shape"):
        entry.facts["withheld"] = True
        for name in ("tokens_before", "tokens_after"):
            entry.facts.pop(name, None)
        for name in ("result", "result_bytes", "given", "given_bytes", "error"):
            body.pop(name, None)
    elif "result" in body:
        body["result"] = {name: value for name, value in body["result"].items() if name != "request"}
    entry.exact = {name: value for name, value in (entry.exact or {}).items() if name == "payload"}
