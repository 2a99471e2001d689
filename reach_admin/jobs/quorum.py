"""Who may decide a held call, and when enough of them have.

A requirement names its deciders by labels, and a person holds labels. One shared label makes them eligible.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import TypedDict

from reach_admin import tokens
from reach_admin.access.rules import Rule
from reach_admin.people.actor import Actor
from reach_admin.registry.catalog import Tool
from reach_admin.registry.specs import Approval


class Requirement(TypedDict):
    who: str
    deciders: list[str]
    quorum: int


def requirements(tool: Tool, team: str, holds: Sequence[Rule], person: str | None) -> list[Requirement]:
    """All must be met. `team` is the agent's, and `person` is whoever the call is made for."""
    own = tool.spec.approval
    asked = [rule.spec.approval or Approval() for rule in holds]
    approvals = [one if one.team or one.self else own.model_copy(update=_quorum(one, own)) for one in asked]
    # A rule may choose who decides in place of the connector's approvers, but not for another team's
    # connector, and not in place of those whom the operation itself names.
    replaced = approvals and team == tool.listing.team and not (own.team or own.self)
    if replaced:
        approvals = [one if one.self else one.model_copy(update=_quorum(one, own)) for one in approvals]
    if not approvals or (tool.high_risk and (not replaced or own.quorum > max(a.quorum for a in approvals))):
        approvals.append(own)
    strictest: dict[str, Requirement] = {}
    for approval in sorted(approvals, key=lambda one: one.quorum):
        requirement = _requirement(approval, tool, team, person)
        strictest[requirement["who"]] = requirement
    return sorted(strictest.values(), key=lambda one: one["who"])


def lifetime(tool: Tool, holds: Sequence[Rule]) -> float:
    """The shortest expiry that anyone set."""
    approvals = [tool.spec.approval, *filter(None, (rule.spec.approval for rule in holds))]
    stated = [one.expires for one in approvals if "expires" in one.model_fields_set]
    return min(stated, default=tool.spec.approval.expires)


def _quorum(asked: Approval, own: Approval) -> dict[str, int]:
    return {"quorum": max(asked.quorum, own.quorum)}


def _requirement(approval: Approval, tool: Tool, team: str, person: str | None) -> Requirement:
    if approval.self and person:
        named = person_label(person)
        return {"who": "the person it is made for", "deciders": [named, f"{named}@{team}"], "quorum": 1}
    if approval.team:
        who, deciders = f"approvers of the team {approval.team}", [f"member:{approval.team}"]
    else:
        who = f"approvers of {tool.listing.name}"
        deciders = ["everywhere", f"team:{tool.listing.team}", f"connector:{tool.listing.name}"]
    return {"who": who, "deciders": deciders, "quorum": approval.quorum}


def person_label(name: str) -> str:
    # A digest, so that a job's plain columns hold no name that erasure would have to find.
    return f"person:{tokens.digest(name.strip().casefold())[:32]}"


def names(actor: Actor) -> set[str]:
    user = actor.user
    known = (user.username, user.email) if user and user.is_active else ()
    return {person_label(name) for name in known if name}


def own_labels(actor: Actor) -> set[str]:
    """A name that only one team's admin vouched for stands for that person within that team alone."""
    team = actor.user and actor.user.named_by_team
    return {f"{name}@{team}" if team else name for name in names(actor)}


def labels(actor: Actor) -> set[str]:
    return {
        *own_labels(actor),
        *(["everywhere"] if actor.has("approver") else []),
        *(f"team:{team}" for team in actor.teams("approver")),
        *(f"member:{team}" for team in actor.member_of if actor.has("approver", team=team)),
        *(f"connector:{connector}" for connector in actor.connectors("approver")),
    }


def unmet(required: Iterable[Requirement], votes: Sequence[Collection[str]]) -> list[Requirement]:
    """What is still needed, given the labels of each person who has approved."""
    remaining: list[Requirement] = [
        {**one, "quorum": one["quorum"] - sum(not set(one["deciders"]).isdisjoint(vote) for vote in votes)}
        for one in required
    ]
    return [one for one in remaining if one["quorum"] > 0]


def in_words(required: Iterable[Requirement]) -> str:
    return " and ".join(
        one["who"] if one["deciders"][0].startswith("person:") else f"{one['quorum']} of the {one['who']}"
        for one in required
    )
