from collections.abc import Mapping
from urllib.parse import urlsplit

from django.db import transaction

from connectors import HostAccess, JsonObject
from reach_admin import keyring
from reach_admin.access.checks import rule_problems
from reach_admin.access.models import Agent, Role
from reach_admin.access.specs import AgentSpec
from reach_admin.audit.recording import record
from reach_admin.errors import Invalid, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import DEFAULT_TEAM
from reach_admin.registry.catalog import Listing
from reach_admin.registry.changes import Change, adopt, check_revision, team_named
from reach_admin.registry.checks import needs_own_machine, secret_sources
from reach_admin.registry.models import Installation
from reach_admin.registry.validation import public, revealed, validate, with_stored_secrets


def administered(actor: Actor, name: str) -> Agent:
    row = Agent.objects.visible_to(actor).select_related("team").filter(name=name).first()
    if row is None:
        raise NotFound(f"There is no agent '{name}'.")
    actor.require("admin", team=row.team.name)
    return row


def save_agent(
    actor: Actor,
    name: str,
    row: Agent | None,
    document: JsonObject,
    listings: Mapping[str, Listing],
    *,
    revision: int | None = None,
) -> Change | None:
    """A step of applying configuration, which holds the transaction and the lock, and has read the row."""
    if row:
        actor.require("admin", team=row.team.name)
    check_revision(row.revision if row else None, revision)
    before = row.document() if row else None
    row = row or Agent(name=name)
    given = with_stored_secrets(document, row.unsealed())
    spec = validate(AgentSpec, given)
    team = spec.team or DEFAULT_TEAM
    actor.require("admin", team=team)
    if problems := [*_role_problems(spec, team), *rule_problems(spec.rules, team, listings)]:
        raise Invalid(*problems)
    callback_changed = _take_callback(actor, row, spec, secret_kept=given != document)
    was = row.configured
    adopt(row, row.team if row.belongs_to(team) else team_named(actor, team), public(spec))
    if row.configured == was and not callback_changed:
        return None
    row.revision = Installation.next_version()
    row.save(force_insert=before is None)
    change = Change("agent", name, before, row.document(), callback_changed)
    change.record(actor, row.revision, team=team, agent=name)
    return change


@transaction.atomic
def delete_agent(actor: Actor, name: str) -> Change:
    Installation.locked()
    row = administered(actor, name)
    change = Change("agent", name, row.document(), None)
    change.record(actor, Installation.next_version(), team=row.team.name, agent=name)
    row.delete()
    return change


@transaction.atomic
def pause_agent(actor: Actor, name: str, *, paused: bool) -> None:
    Installation.locked()
    row = administered(actor, name)
    row.paused, row.revision = paused, Installation.next_version()
    row.save()
    event = "agent.paused" if paused else "agent.resumed"
    record(actor, event, subject=name, agent=name, team=row.team.name, config=row.revision)


def _role_problems(spec: AgentSpec, team: str) -> list[Problem]:
    if not spec.roles:
        return []
    owners = dict(Role.objects.filter(name__in=spec.roles).values_list("name", "team__name"))
    return [
        Problem(("roles", index), f"there is no role '{name}' that the team {team} may use")
        for index, name in enumerate(spec.roles)
        if name not in owners or owners[name] not in (None, team)
    ]


def _take_callback(actor: Actor, row: Agent, spec: AgentSpec, *, secret_kept: bool) -> bool:
    stored, callback = row.unsealed().get("callback"), spec.callback
    if callback is None:
        row.sealed, row.local = None, False
        return False
    if revealed(callback) == stored:
        return False
    if secret_kept:
        raise Invalid(Problem(("callback",), "the address has changed, so enter its secret again"))
    reached = [HostAccess("address", urlsplit(callback.url).hostname or ""), *secret_sources(callback)]
    row.local = needs_own_machine(actor, reached, "callback")
    row.sealed = keyring.encrypt({"callback": revealed(callback)})
    return True
