"""`decide`: the one place where a call is judged. It is pure, and the order of rules does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from connectors.wildcards import matches_any
from reach_admin.access.rules import Question, Rule
from reach_admin.registry.catalog import Tool

Approvals = Literal["always", "sometimes", "never"]


@dataclass(slots=True)
class Verdict:
    decision: Literal["allow", "deny", "hold"]
    rules: Sequence[Rule] = ()
    """The rules that matched, or for want of any, the allows whose conditions failed."""
    reason: str = ""
    """Why the call is denied or held."""

    def matched(self, action: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.action == action]


def decide(question: Question, rules: Sequence[Rule]) -> Verdict:
    tool = question.tool
    if not tool.listing.reachable_by(question.team):
        return Verdict("deny", reason=f"No rule allows {tool.full_name}.")
    if question.scope is not None and not matches_any(question.scope, tool.full_name):
        return Verdict("deny", reason=f"{tool.full_name} is outside this key's scope.")
    judged = [(rule, rule.unmet(question)) for rule in rules if rule.is_about(tool)]
    matched = [rule for rule, unmet in judged if unmet is None]
    if denials := [rule for rule in matched if rule.action == "deny"]:
        return Verdict("deny", denials, f"Denied by the rule: {'; '.join(rule.text for rule in denials)}.")
    if not any(rule.action == "allow" for rule in matched):
        near = {rule: unmet for rule, unmet in judged if rule.action == "allow" and unmet}
        because = f" here: {'; or '.join(near.values())}" if near else ""
        return Verdict("deny", list(near), f"No rule allows {tool.full_name}{because}.")
    if holds := [rule for rule in matched if rule.action == "hold"]:
        return Verdict("hold", matched, f"Held by the rule: {'; '.join(rule.text for rule in holds)}.")
    if tool.high_risk:
        return Verdict("hold", matched, f"Held because {tool.full_name} is high-risk.")
    return Verdict("allow", matched)


def offered(tool: Tool, team: str, scope: list[str] | None, rules: Sequence[Rule]) -> Approvals | None:
    """Whether calls need approval, or None if no call to the tool could be allowed."""
    if not tool.listing.reachable_by(team) or (scope is not None and not matches_any(scope, tool.full_name)):
        return None
    about = [rule for rule in rules if rule.is_about(tool)]
    certain = {rule.action for rule in about if rule.always_matches(tool)}
    if "deny" in certain or not any(rule.action == "allow" for rule in about):
        return None
    if tool.high_risk or "hold" in certain:
        return "always"
    may_hold = (
        rule.action == "hold" or (rule.spec.budget and rule.spec.budget.over == "hold") for rule in about
    )
    return "sometimes" if any(may_hold) else "never"
