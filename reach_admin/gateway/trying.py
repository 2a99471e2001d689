"""A person's own calls: the console's test button, and "may this agent make this call, and why"."""

from ipaddress import IPv4Address, IPv6Address

from connectors import JsonObject
from reach_admin.access.actions import agents
from reach_admin.access.models import Agent
from reach_admin.errors import Invalid, NotFound
from reach_admin.gateway import pipeline
from reach_admin.gateway.ask import Ask, parse
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.runtime import Runtime, on_runtime
from reach_admin.gateway.stages import admission
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.people.actor import Actor
from reach_admin.registry.actions import connectors


def try_call(actor: Actor, body: JsonObject, agent: str | None = None) -> Outcome:
    """`body` is as for /api/call, with `connection` and `operation`.

    As an agent, it meets that agent's rules and approvals. With none, it runs on the authority of the
    connector's admin: a read is real and a write is simulated.
    """
    try:
        ask = parse(body)
    except Failure as failure:
        return failure.outcome()
    if agent:
        agents.administered(actor, agent)
    elif ask.connection:
        connectors.administered(actor, ask.connection)
    else:
        raise Invalid("Without an agent, give `connection` and `operation` in place of `tool`.")
    origin = Origin("console", agent=agent, started_by=actor.name, on_authority=not agent)
    return on_runtime(lambda runtime: runtime.submit(Call(runtime, origin, ask)))


def explain(
    actor: Actor, agent: str, body: JsonObject, address: IPv4Address | IPv6Address | None = None
) -> JsonObject:
    """The verdict that the call would get now, with its rules. Nothing is sent, counted or recorded."""
    if not Agent.objects.visible_to(actor).filter(name=agent).exists():
        raise NotFound(f"There is no agent '{agent}'.")
    origin = Origin("console", agent=agent, started_by=actor.name, address=address)
    try:
        ask = parse(body)
    except Failure as failure:
        return {"decision": "invalid", "reason": failure.message, "rules": [], "resources": []}
    return on_runtime(lambda runtime: _explained(runtime, origin, ask))


async def _explained(runtime: Runtime, origin: Origin, ask: Ask) -> JsonObject:
    call = Call(runtime, origin, ask, purpose="explain")
    try:
        await pipeline.pass_through(call, (*pipeline.JUDGING, admission.check_pause))
        assert call.verdict
        decision: str = call.verdict.decision
        reason = call.verdict.reason or "A rule allows it, and none holds it."
    except Failure as failure:
        decision, reason = "invalid" if failure.status == "invalid" else "deny", failure.message
    finally:
        pipeline.release(call)
    rules = [rule.label for rule in call.verdict.rules] if call.verdict else []
    return {"decision": decision, "reason": reason, "rules": rules, "resources": list(call.resources)}
