from collections.abc import Mapping

from django.db import transaction

from reach_admin.access.checks import rule_problems
from reach_admin.access.models import Agent, Role
from reach_admin.access.specs import RoleSpec
from reach_admin.errors import Conflict, Invalid, NotFound
from reach_admin.people.actor import Actor
from reach_admin.registry.catalog import Listing
from reach_admin.registry.changes import Change, check_revision, team_named
from reach_admin.registry.models import Installation
from reach_admin.registry.validation import public


@transaction.atomic
def save_role(
    actor: Actor, name: str, spec: RoleSpec, listings: Mapping[str, Listing], *, revision: int | None = None
) -> Change | None:
    Installation.locked()
    row = Role.objects.filter(name=name).first()
    change = Change("role", name, row.document() if row else None, public(spec))
    # A team's export holds the shared roles that it can see, and must apply cleanly.
    if change.before == change.after and spec.team is None and not actor.has("admin"):
        return None
    actor.require("admin", team=spec.team)
    if row:
        actor.require("admin", team=row.definition.get("team"))
    check_revision(row.revision if row else None, revision)
    if problems := list(rule_problems(spec.rules, spec.team, listings)):
        raise Invalid(*problems)
    if change.before == change.after:
        return None
    if row and spec.team and any(agent.team.name != spec.team for agent in _holders(name)):
        raise Conflict(f"Agents of other teams have the role '{name}', so it cannot become one team's.")
    team, version = team_named(actor, spec.team) if spec.team else None, Installation.next_version()
    Role(name=name, team=team, definition=change.after, revision=version).save()
    change.record(actor, version, team=spec.team)
    return change


@transaction.atomic
def delete_role(actor: Actor, name: str) -> Change:
    Installation.locked()
    row = Role.objects.visible_to(actor).filter(name=name).first()
    if row is None:
        raise NotFound(f"There is no role '{name}'.")
    team = row.definition.get("team")
    actor.require("admin", team=team)
    if holders := _holders(name):
        raise Conflict(f"The agent '{holders[0].name}' still has the role '{name}'.")
    change = Change("role", name, row.document(), None)
    change.record(actor, Installation.next_version(), team=team)
    row.delete()
    return change


def _holders(role: str) -> list[Agent]:
    return [
        agent for agent in Agent.objects.select_related("team") if role in agent.definition.get("roles", ())
    ]
