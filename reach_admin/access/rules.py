"""One rule, compiled: which operations it is about, and whether it matches a call."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address
from zoneinfo import ZoneInfo

from connectors import JsonObject, jsontext
from connectors.wildcards import matches, matches_any
from reach_admin.access.specs import DAYS, RuleSpec, Window
from reach_admin.registry.catalog import Tool
from reach_admin.registry.conditions import Condition, condition

VARIABLES = (
    *("payload", "agent", "connection", "operation", "effect", "resources"),
    *("on_behalf_of", "session_id", "read_untrusted"),
)


@dataclass(slots=True)
class Question:
    """All that a verdict depends on, apart from the rules."""

    agent: str
    team: str
    tool: Tool
    payload: JsonObject
    resources: tuple[str, ...]
    at: datetime | None
    """None asks whether the call could pass at some time: windows then count in the caller's favour."""
    address: IPv4Address | IPv6Address | None = None
    on_behalf_of: str | None = None
    session_id: str | None = None
    read_untrusted: bool = False
    scope: list[str] | None = None
    """The key's own narrower scope."""

    def variables(self) -> JsonObject:
        return {
            "payload": self.payload,
            "agent": self.agent,
            "connection": self.tool.listing.name,
            "operation": self.tool.name,
            "effect": self.tool.effect,
            "resources": list(self.resources),
            "on_behalf_of": self.on_behalf_of or "",
            "session_id": self.session_id or "",
            "read_untrusted": self.read_untrusted,
        }


class Rule:
    def __init__(self, spec: RuleSpec, source: str, number: int) -> None:
        """`source` is `agent NAME` or `role NAME`, and `number` counts from 1."""
        self.spec = spec
        self.source = source
        self.number = number
        self.action = spec.action
        self._conditional = bool(spec.resources or spec.when or spec.window or spec.networks)

    @cached_property
    def text(self) -> str:
        """The rule as a phrase."""
        spec, window = self.spec, self.spec.window
        parts = [
            f"{self.action} {spec.pattern}",
            spec.effect and f"({spec.effect}s)",
            spec.tags and f"tagged {' or '.join(spec.tags)}",
            spec.resources and f"on {', '.join(spec.resources)}",
            spec.when and f"when {spec.when}",
            window and f"during {_window_text(window)}",
            spec.networks and f"from {', '.join(map(str, spec.networks))}",
            spec.budget and f"up to {spec.budget.limit:.15g} {spec.budget.sum or 'calls'} a day",
        ]
        return " ".join(part for part in parts if part)

    @cached_property
    def label(self) -> str:
        """How the ledger cites it."""
        return f"{self.source} #{self.number}: {self.text}"

    @cached_property
    def budget_id(self) -> str:
        """Survives reordering and a change of limit, so that neither forgets what was spent today."""
        counted = self.spec.model_dump(mode="json", include={"allow", "effect", "tags", "resources", "when"})
        counted["sum"] = self.spec.budget and self.spec.budget.sum
        return hashlib.sha256(jsontext.dumps(counted, sort_keys=True)).hexdigest()[:16]

    @cached_property
    def condition(self) -> Condition | None:
        return condition(self.spec.when, VARIABLES) if self.spec.when else None

    def is_about(self, tool: Tool) -> bool:
        spec = self.spec
        return (
            matches(spec.pattern, tool.full_name)
            and spec.effect in (None, tool.effect)
            and (spec.tags is None or any(tag in tool.tags or tag in tool.tagged_when for tag in spec.tags))
        )

    def always_matches(self, tool: Tool) -> bool:
        """For a tool that it is about."""
        return not self._conditional and self._has_tag(tool, {})

    def _has_tag(self, tool: Tool, payload: JsonObject) -> bool:
        if self.spec.tags is None or not tool.tagged_when:
            return True
        carried = [tag for tag, (name, value) in tool.tagged_when.items() if payload.get(name) == value]
        return any(tag in tool.tags or tag in carried for tag in self.spec.tags)

    def unmet(self, question: Question) -> str | None:
        """The condition that keeps it from matching, or None. Any doubt goes against the caller."""
        if not self._has_tag(question.tool, question.payload):
            return f"the call must be tagged {' or '.join(self.spec.tags or ())}"
        if not self._conditional:
            return None
        spec, grants = self.spec, self.action == "allow"
        if spec.resources:
            covered = [matches_any(spec.resources, resource) for resource in question.resources]
            if not (all(covered) and covered if grants else any(covered) or not covered):
                return f"the call must touch only {', '.join(spec.resources)}"
        if spec.networks:
            address = question.address
            if grants if address is None else not any(address in network for network in spec.networks):
                return f"the call must come from the network {', '.join(map(str, spec.networks))}"
        if self.condition:
            holds = self.condition.holds(question.variables())
            if holds is False:
                return f"the condition `{spec.when}` must hold"
            if holds is None and grants:
                return f"the condition `{spec.when}` could not be evaluated for these arguments"
        if spec.window and not (grants if question.at is None else _is_open(spec.window, question.at)):
            return f"the call must be made in the time window {_window_text(spec.window)}"
        return None


def _is_open(window: Window, at: datetime) -> bool:
    local = at.astimezone(ZoneInfo(window.timezone))
    clock, today, yesterday = f"{local:%H:%M}", DAYS[local.weekday()], DAYS[local.weekday() - 1]
    if window.start < window.end:
        return today in window.days and window.start <= clock < window.end
    return (today in window.days and clock >= window.start) or (
        yesterday in window.days and clock < window.end
    )


def _window_text(window: Window) -> str:
    days = "" if len(set(window.days)) == len(DAYS) else f"{', '.join(window.days)} "
    return f"{days}{window.start}-{window.end} {window.timezone}"
