"""Applying configuration. The file, the console and the admin API all come through here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from django.db import transaction
from pydantic import Field

from connectors import JsonObject, Model
from reach_admin.access.actions.agents import delete_agent, save_agent
from reach_admin.access.actions.roles import delete_role, save_role
from reach_admin.access.models import Agent, Role
from reach_admin.access.specs import RoleSpec
from reach_admin.config import links
from reach_admin.errors import Invalid, NotAllowed, Problem
from reach_admin.people.actor import Actor
from reach_admin.registry import advice
from reach_admin.registry.actions.connectors import delete_connector, save_connector
from reach_admin.registry.actions.installation import save_settings
from reach_admin.registry.catalog import LazyListings
from reach_admin.registry.changes import Change
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.models import Connector, Installation
from reach_admin.registry.specs import ConnectorSpec, Name
from reach_admin.registry.validation import validate

Section = Literal["connectors", "roles", "agents"]
DELETE: dict[Section, Callable[[Actor, str], Change]] = {
    "agents": delete_agent,
    "roles": delete_role,
    "connectors": delete_connector,
}
_READ_TOGETHER = 10


class _Items(Model):
    connectors: dict[Name, ConnectorSpec] = Field(default_factory=dict)
    roles: dict[Name, RoleSpec] = Field(default_factory=dict)
    agents: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """Validated by their action, once their stored secrets are filled in."""


@dataclass
class Applied:
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@transaction.atomic
def apply(actor: Actor, document: JsonObject, *, prune: bool = False) -> Applied:
    """All or nothing. With `prune`, whatever the actor administers and the document lacks is removed."""
    sections = {name: document[name] for name in InstallationSpec.model_fields if name in document}
    named = {name: value for name, value in document.items() if name not in sections and value is not None}
    items = validate(_Items, named)
    applying = _Applying(actor, prune=prune)
    if sections or (prune and actor.has("admin")):
        applying.keep(save_settings(actor, sections, prune=prune))
    applying.save(items)
    if prune:
        applying.remove_all_but(items)
    applied = applying.finish(items)
    if changed := [one.name for one in applied.changes if one.kind == "connector" and one.after]:
        tools = [tool for name in sorted(changed) for tool in applying.known[name].tools.values()]
        applied.warnings += advice.in_brief(advice.advise(tools, advice.invalid_shares(actor, changed)))
    return applied


@transaction.atomic
def save_item(
    actor: Actor, section: Section, name: str, document: JsonObject, *, revision: int | None = None
) -> Applied:
    """Replace one connector, role or agent whole. A problem's place starts with the section and name.

    `revision` is the one that the editor started from, or 0 for something new.
    """
    items = validate(_Items, {section: {name: document}})
    applying = _Applying(actor, prune=True, revision=revision)
    applying.save(items)
    return applying.finish(items)


@contextmanager
def rolled_back() -> Iterator[None]:
    """A dry run: the same actions and checks, and then nothing is kept."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def _stored_connectors(names: list[str]) -> Iterator[Connector | None]:
    """A few at a time, so that a large catalogue is not in memory once more."""
    for start in range(0, len(names), _READ_TOGETHER):
        some = names[start : start + _READ_TOGETHER]
        yield from map(Connector.objects.whole().in_bulk(some).get, some)


class _Applying:
    known: LazyListings
    """The connectors, once they are saved."""

    def __init__(self, actor: Actor, *, prune: bool, revision: int | None = None) -> None:
        if not actor.has_anywhere("admin"):
            raise NotAllowed("Changing the configuration needs an admin.")
        Installation.locked()
        self.actor, self.prune, self.revision = actor, prune, revision
        self.applied = Applied()
        self.problems: list[Problem] = []

    def keep(self, change: Change | None) -> None:
        if change:
            self.applied.changes.append(change)

    def save(self, items: _Items) -> None:
        actor, revision = self.actor, self.revision
        specs = links.shared_with_teamless_agents(items.connectors, items.agents)
        for (name, spec), row in zip(specs, _stored_connectors(list(items.connectors)), strict=True):
            with self._at("connectors", name):
                self.keep(save_connector(actor, name, row, spec, prune=self.prune, revision=revision))
        self._stop_at_problems()
        known = self.known = LazyListings(items.connectors)
        for name, role in items.roles.items():
            with self._at("roles", name):
                self.keep(save_role(actor, name, role, known, revision=revision))
        self._stop_at_problems()
        agents = Agent.objects.select_related("team").in_bulk(items.agents)
        for name, agent in items.agents.items():
            with self._at("agents", name):
                self.keep(save_agent(actor, name, agents.get(name), agent, known, revision=revision))
        self._stop_at_problems()

    def remove_all_but(self, items: _Items) -> None:
        administered = self.actor.scope("admin", teams=("team__name",))
        for section, rows in zip(DELETE, (Agent.objects, Role.objects, Connector.objects), strict=True):
            for name in rows.filter(administered).values_list("name", flat=True):
                if name not in getattr(items, section):
                    self.keep(DELETE[section](self.actor, name))
        self.known = LazyListings(items.connectors)

    def finish(self, items: _Items) -> Applied:
        warnings, known = self.applied.warnings, self.known
        altered = {one.name for one in self.applied.changes if one.kind == "connector" and one.before}
        for name in items.connectors:
            with self._at("connectors", name):
                if problems := list(links.link_problems(known[name], known)):
                    raise Invalid(*problems)
            warnings.extend(filter(None, [links.nothing_to_call(known[name])]))
        self._stop_at_problems()
        warnings.extend(links.teams_that_cannot_decide(self.applied.changes))
        if altered:
            warnings.extend(links.stale_rules(self.actor, known, altered))
        modes: list[tuple[Any, JsonObject]] = [
            (Connector.objects, {name: spec.mode for name, spec in items.connectors.items()}),
            (Agent.objects, {name: agent.get("mode") for name, agent in items.agents.items()}),
        ]
        for rows, wanted in modes:
            for name in rows.filter(paused=True, name__in=wanted).values_list("name", flat=True):
                if wanted[name] != "paused":
                    warnings.append(f"{name} stays paused: only `resume` lifts a pause.")
        return self.applied

    @contextmanager
    def _at(self, *place: str) -> Iterator[None]:
        try:
            yield
        except Invalid as invalid:
            self.problems += invalid.under(*place).problems
        except NotAllowed as refusal:
            raise NotAllowed(f"{'.'.join(place)}: {refusal}") from None

    def _stop_at_problems(self) -> None:
        if self.problems:
            raise Invalid(*self.problems)
