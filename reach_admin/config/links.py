"""Checks that span several connectors, agents or people."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from connectors import JsonObject
from connectors.flow import SELECT, Step
from connectors.wildcards import matches
from reach_admin.access.checks import rule_problems
from reach_admin.access.models import Agent, Role
from reach_admin.access.specs import RuleSpec
from reach_admin.errors import Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import DEFAULT_TEAM, User
from reach_admin.registry.catalog import Listing, Tool
from reach_admin.registry.changes import Change
from reach_admin.registry.checks import payload_problems
from reach_admin.registry.models import Connector
from reach_admin.registry.specs import ConnectorSpec
from reach_admin.registry.validation import validate


def shared_with_teamless_agents(
    connectors: Mapping[str, ConnectorSpec], agents: JsonObject
) -> Iterator[tuple[str, ConnectorSpec]]:
    """A file that declares a team's connector and allows it by name to an agent of no team shares it."""
    teamless = [agent for agent in agents.values() if isinstance(agent, dict) and "team" not in agent]
    rules = [rule for agent in teamless if isinstance(agent.get("rules"), list) for rule in agent["rules"]]
    allowed = (str(rule.get("allow")).partition(".") for rule in rules if isinstance(rule, dict))
    named = {connector for connector, dot, _ in allowed if dot}
    for name, spec in connectors.items():
        unsaid = spec.team not in (None, DEFAULT_TEAM) and "shared_with" not in spec.model_fields_set
        shares = unsaid and name in named
        yield name, spec.model_copy(update={"shared_with": [DEFAULT_TEAM]}) if shares else spec


def link_problems(listing: Listing, listings: Mapping[str, Listing]) -> Iterator[Problem]:
    """Fallbacks, shadows and flows reach only other connectors that the team may use."""
    if listing.row.kind == "flow":
        yield from _flow_problems(listing, listings)

    def other(name: str) -> Listing | None:
        found = listings.get(name)
        usable = found and found is not listing and found.row.kind != "flow"
        return found if usable and found and found.reachable_by(listing.team) else None

    for field in ("fallback", "shadow"):
        if (name := getattr(listing.spec, field)) and not other(name):
            yield Problem((field,), f"there is no other connector '{name}' that the team may use")
    for tool in listing.defined.values():
        if fallback := tool.definition.get("fallback"):
            connector, _, operation = fallback.partition(".")
            target = found.defined.get(operation) if (found := other(connector)) else None
            if target is None or target.effect != "read":
                cause = f"'{fallback}' is not a read on another connector that the team may use"
                yield Problem(("operations", tool.name, "fallback"), cause)


def step_problem(step: Step, flow: Tool, listings: Mapping[str, Listing]) -> str | None:
    """Asked when the flow is saved, and again before each step, as the other connector may have changed."""
    connector, _, operation = step.call.partition(".")
    listing = listings.get(connector)
    target = listing.defined.get(operation) if listing and listing.reachable_by(flow.listing.team) else None
    if target is None:
        return f"there is no operation '{step.call}' that the team may use"
    if target.listing.row.kind == "flow":
        return "a step cannot be another flow"
    if target.effect == "write" and flow.effect == "read":
        return f"'{step.call}' writes, so the flow's effect must be `write`"
    return None


def _flow_problems(listing: Listing, listings: Mapping[str, Listing]) -> Iterator[Problem]:
    for flow in listing.defined.values():
        for name, step in flow.operation.binding.steps.items():
            place = ("operations", flow.name, "binding", "steps", name)
            connector, _, operation = step.call.partition(".")
            if cause := step_problem(step, flow, listings):
                yield Problem((*place, "call"), cause)
            elif list(step.payload) != [SELECT]:
                for cause in payload_problems(step.payload, listings[connector].defined[operation]):
                    yield Problem((*place, "payload"), cause)


def nothing_to_call(listing: Listing) -> str | None:
    if listing.tools:
        return None
    builtins = ", ".join(listing.driver_class.builtins)
    generic = f", or offer some of its builtins ({builtins})" if builtins else ""
    return f"The connector {listing.name} has nothing to call. Declare or import operations{generic}."


def teams_that_cannot_decide(changes: Iterable[Change]) -> Iterator[str]:
    """Only a team's own members count where `approval` names it, so a call could wait for nobody."""
    asked: dict[str, int] = {}
    for after in filter(None, (change.after for change in changes)):
        for part in (*after.get("rules", ()), *after.get("operations", {}).values()):
            if team := (part.get("approval") or {}).get("team"):
                asked[team] = max(asked.get(team, 1), part["approval"].get("quorum", 1))
    for team, quorum in asked.items():
        members = map(Actor.of, User.objects.filter(groups__name=team))
        if (found := sum(member.has("approver", team=team) for member in members)) < quorum:
            yield (
                f"Held calls need {quorum} of the approvers of the team {team}, and it has {found}. "
                f"Add one with: agent-reach user create NAME --role approver --team {team}"
            )


def stale_rules(actor: Actor, listings: Mapping[str, Listing], altered: Collection[str]) -> Iterator[str]:
    """Rules and flows left naming something that a change to these connectors has just removed or renamed."""
    flows = Connector.objects.administered_by(actor).filter(kind="flow")
    for name in flows.values_list("name", flat=True):
        yield from (f"connectors.{name}.{problem}" for problem in _flow_problems(listings[name], listings))
    holders: list[tuple[str, Role | Agent]] = [("roles", row) for row in Role.objects.select_related("team")]
    holders += [("agents", row) for row in Agent.objects.select_related("team")]
    for section, row in holders:
        team, rules = row.team.name if row.team else None, row.definition.get("rules", [])
        named = [(rule.get("allow") or rule.get("deny") or rule["hold"]).partition(".") for rule in rules]
        affected = any(
            matches(connector, name) and (connector, operation) != ("*", "*")
            for connector, _, operation in named
            for name in altered
        )
        if affected and actor.has("admin", team=team):
            for problem in rule_problems([validate(RuleSpec, rule) for rule in rules], team, listings):
                yield f"{section}.{row.name}.{problem}"
