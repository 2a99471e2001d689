"""Who can reach what, worked out from the rules for pages that show many agents or operations at once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from reach_admin.access.callers import Caller
from reach_admin.access.decision import offered
from reach_admin.access.rules import Rule
from reach_admin.console.connectors.common import tools_of
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.catalog import Listing, Tool


@dataclass(frozen=True)
class Access:
    words: str
    tone: str


ALWAYS, SOMETIMES = Access("Held", "warn"), Access("May be held", "warn")
ALLOWED, LIMITED = Access("Allowed", "good"), Access("With limits", "info")


def access(tool: Tool, team: str, rules: Sequence[Rule]) -> Access | None:
    about = [rule for rule in rules if rule.is_about(tool)]
    approval = offered(tool, team, None, about)
    if approval != "never":
        return approval and (ALWAYS if approval == "always" else SOMETIMES)
    is_free = any(
        rule.action == "allow" and rule.always_matches(tool) and not rule.spec.budget for rule in about
    )
    return ALLOWED if is_free and all(rule.action != "deny" for rule in about) else LIMITED


@dataclass(frozen=True)
class User:
    """An agent that may call something of one connector."""

    caller: Caller
    rules: list[Rule]
    tools: Collection[Tool]

    def access(self, tool: Tool) -> Access | None:
        return access(tool, self.caller.team, self.rules)

    def count(self) -> int:
        return sum(offered(tool, self.caller.team, None, self.rules) is not None for tool in self.tools)


def users_of(
    snapshot: Snapshot, actor: Actor, listing: Listing, tools: Collection[Tool] | None = None
) -> list[User]:
    """Among the agents that the actor may see."""
    if tools is None:
        tools = listing.tools.values() if tools_of(listing) else ()
    found, start = [], f"{listing.name}."
    verdicts: dict[tuple[str, ...], bool] = {}
    for _, caller in sorted(snapshot.callers.items()):
        if not (listing.reachable_by(caller.team) and actor.has(*READERS, team=caller.team)):
            continue
        rules = [rule for rule in caller.rules if _could_match(rule.spec.pattern, start)]
        # Most agents share their rules with others, through roles or by copying.
        alike = tuple(rule.text for rule in rules)
        if alike not in verdicts:
            verdicts[alike] = bool(rules) and any(offered(tool, caller.team, None, rules) for tool in tools)
        if verdicts[alike]:
            found.append(User(caller, rules, tools))
    return found


def _could_match(pattern: str, start: str) -> bool:
    fixed, wildcard, _ = pattern.partition("*")
    return fixed.startswith(start) or bool(wildcard and start.startswith(fixed))
