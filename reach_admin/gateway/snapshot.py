"""An immutable view of the configuration, so that a call makes no query to learn what it may do."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from django.db import connection, transaction
from django.db.models.functions import Greatest

from connectors import Misconfigured
from reach_admin.access.callers import Caller, RoleRules, callers, role_rules
from reach_admin.access.decision import Approvals, offered
from reach_admin.access.models import Agent, Key, Role
from reach_admin.registry.catalog import Listing, Tool, listings
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.models import Connector, Installation
from reach_admin.registry.validation import validate


@dataclass(frozen=True)
class Snapshot:
    version: int = -1
    settings: InstallationSpec = field(default_factory=InstallationSpec)
    writes_paused: bool = False
    listings: Mapping[str, Listing] = field(default_factory=dict)
    roles: Mapping[str, RoleRules] = field(default_factory=dict)
    callers: Mapping[str, Caller] = field(default_factory=dict)

    @cached_property
    def keys(self) -> dict[str, Key]:
        """By digest."""
        return {key.digest: key for caller in self.callers.values() for key in caller.keys.values()}

    @cached_property
    def paused_agents(self) -> list[str]:
        return [name for name, caller in self.callers.items() if caller.row.paused]

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """By tool name. A connector whose driver is not installed must not hide the others."""
        found: dict[str, Tool] = {}
        for listing in self.listings.values():
            with suppress(Misconfigured):
                found.update((tool.tool_name, tool) for tool in listing.tools.values())
        return found

    def offered_to(self, caller: Caller, key: Key | None) -> dict[Tool, Approvals]:
        """The tools that this agent may call with this key, and whether their calls need approval."""
        memo = (caller.name, key.prefix if key else None)
        if memo not in self._offers:
            scope = key.scope if key else None
            offers = {
                tool: approval
                for tool in self.tools.values()
                if (approval := offered(tool, caller.team, scope, caller.rules_near(tool)))
            }
            self._offers[memo] = _with_held_steps(offers)
        return self._offers[memo]

    @cached_property
    def _offers(self) -> dict[tuple[str, str | None], dict[Tool, Approvals]]:
        return {}


def _with_held_steps(offers: dict[Tool, Approvals]) -> dict[Tool, Approvals]:
    """A flow that is not held itself may still wait on one of its steps."""
    may_wait = {tool.full_name for tool, approval in offers.items() if approval != "never"}
    for tool, approval in offers.items():
        if approval == "never" and tool.listing.row.kind == "flow":
            steps = tool.definition["binding"]["steps"].values()
            offers[tool] = "sometimes" if any(step["call"] in may_wait for step in steps) else approval
    return offers


def load(previous: Snapshot | None = None) -> Snapshot:
    """The configuration as this transaction sees it, reusing whatever `previous` has that is unchanged."""
    previous, outermost = previous or Snapshot(), not connection.in_atomic_block
    with transaction.atomic():
        if outermost:
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        installation = Installation.objects.get()
        # A restored database can be older than what this process has seen.
        since = previous.version if installation.version >= previous.version else -1
        revisions = Connector.objects.values_list("name", "revision")
        connectors = _refreshed(previous.listings, revisions, since, listings)
        roles = _refreshed(previous.roles, Role.objects.values_list("name", "revision"), since, role_rules)
        changed = {name for name, role in roles.items() if previous.roles.get(name) is not role}
        current = {
            name: caller
            for name, caller in previous.callers.items()
            if not changed or changed.isdisjoint(role.row.name for role in caller.roles)
        }
        latest = Agent.objects.values_list("name", Greatest("revision", "keys_revision"))
        agents = _refreshed(current, latest, since, lambda names: callers(roles, names))
    unchanged = 0 <= installation.revision <= since
    settings = previous.settings if unchanged else validate(InstallationSpec, installation.unsealed())
    snapshot = Snapshot(installation.version, settings, installation.writes_paused, connectors, roles, agents)
    _warm(snapshot)
    return snapshot


def _refreshed[Compiled](
    known: Mapping[str, Compiled],
    revisions: Iterable[tuple[str, int]],
    since: int,
    compile_named: Callable[[list[str]], dict[str, Compiled]],
) -> dict[str, Compiled]:
    current = dict(revisions)
    stale = [name for name, revision in current.items() if revision > since or name not in known]
    fresh = compile_named(stale) if stale else {}
    return {name: fresh[name] if name in fresh else known[name] for name in current}


def _warm(snapshot: Snapshot) -> None:
    """Importing a driver can take half a second, which must not happen on the event loop."""
    for listing in snapshot.listings.values():
        with suppress(Misconfigured):
            _ = listing.driver_class
    _ = snapshot.keys, snapshot.tools
