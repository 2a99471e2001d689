"""Agents compiled for use, with their keys and with their roles' rules."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

from reach_admin.access.models import Agent, Role
from reach_admin.access.rules import Rule
from reach_admin.access.specs import AgentSpec, RoleSpec
from reach_admin.registry.catalog import Tool
from reach_admin.registry.validation import validate


class RoleRules:
    def __init__(self, row: Role) -> None:
        self.row = row

    @cached_property
    def rules(self) -> list[Rule]:
        specs = validate(RoleSpec, self.row.definition).rules
        return [Rule(spec, f"role {self.row.name}", number) for number, spec in enumerate(specs, 1)]


class Caller:
    """One agent at one revision."""

    def __init__(self, row: Agent, roles: Mapping[str, RoleRules]) -> None:
        self.row = row
        self.name = row.name
        self.team = row.team.name
        self.keys = {key.prefix: key for key in row.keys.all()}
        self.roles = [roles[name] for name in row.definition.get("roles", ())]
        self._about: WeakKeyDictionary[Tool, list[Rule]] = WeakKeyDictionary()

    @cached_property
    def spec(self) -> AgentSpec:
        return validate(AgentSpec, {**self.row.definition, **self.row.unsealed()})

    @cached_property
    def rules(self) -> list[Rule]:
        own = [Rule(spec, f"agent {self.name}", number) for number, spec in enumerate(self.spec.rules, 1)]
        return own + [rule for role in self.roles for rule in role.rules]

    @cached_property
    def minds_untrusted(self) -> bool:
        """Whether any rule asks if it has read untrusted content, which costs a query to find out."""
        return any("read_untrusted" in (rule.spec.when or "") for rule in self.rules)

    @cached_property
    def _by_target(self) -> dict[str, list[Rule]]:
        """Under the one operation that a rule names, or else its one connector, or else `*`."""
        found: dict[str, list[Rule]] = {}
        for rule in self.rules:
            targets = (rule.spec.pattern, rule.spec.pattern.partition(".")[0])
            found.setdefault(next((one for one in targets if "*" not in one), "*"), []).append(rule)
        return found

    def rules_near(self, tool: Tool) -> list[Rule]:
        """All that may be about it, in no order. A whole catalogue is too much to hold against every rule."""
        targets = (tool.full_name, tool.listing.name, "*")
        return [rule for target in targets for rule in self._by_target.get(target, ())]

    def rules_about(self, tool: Tool) -> list[Rule]:
        found = self._about.get(tool)
        if found is None:
            found = self._about[tool] = [rule for rule in self.rules if rule.is_about(tool)]
        return found


def role_rules(names: Iterable[str] | None = None) -> dict[str, RoleRules]:
    rows = Role.objects.all() if names is None else Role.objects.filter(name__in=names)
    return {row.name: RoleRules(row) for row in rows}


def callers(roles: Mapping[str, RoleRules], names: Iterable[str] | None = None) -> dict[str, Caller]:
    rows = Agent.objects.select_related("team").prefetch_related("keys")
    return {row.name: Caller(row, roles) for row in (rows if names is None else rows.filter(name__in=names))}
