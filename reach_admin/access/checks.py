"""A rule that names what does not exist would silently never match, so it is refused when saved."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from connectors.wildcards import matches
from reach_admin.access.rules import Rule
from reach_admin.access.specs import RuleSpec
from reach_admin.errors import Problem
from reach_admin.registry.catalog import Listing, Tool
from reach_admin.registry.conditions import unknown_path


def rule_problems(
    specs: Sequence[RuleSpec], team: str | None, listings: Mapping[str, Listing]
) -> Iterator[Problem]:
    """`team` is None for a role that every team may use."""
    for index, spec in enumerate(specs):
        for field, cause in _problems(Rule(spec, "", index + 1), team, listings):
            yield Problem(("rules", index, field), cause)


def _problems(rule: Rule, team: str | None, listings: Mapping[str, Listing]) -> Iterator[tuple[str, str]]:
    spec = rule.spec
    connector, _, operation = spec.pattern.partition(".")
    if "*" in connector and (operation == "*" or spec.pattern == "*") and not (spec.when or spec.budget):
        return
    named = listings.values() if "*" in connector else filter(None, [listings.get(connector)])
    reachable = [listing for listing in named if team is None or listing.reachable_by(team)]
    if "*" not in connector and not reachable:
        owned = f" that the team {team} owns or that is shared with it" if team else ""
        yield rule.action, f"there is no connector '{connector}'{owned}"
        return
    tools = [tool for listing in reachable for tool in _matching(spec.pattern, listing)]
    if not tools and operation != "*" and spec.pattern != "*":
        names = [tool.full_name for listing in reachable for tool in listing.defined.values()]
        close = get_close_matches(spec.pattern, names, 1)
        yield rule.action, f"no operation matches '{spec.pattern}'" + "".join(f"; is it {c}?" for c in close)
        return
    try:
        yield from _argument_problems(rule, tools)
    except ValueError as error:
        yield "when", str(error)


def _matching(pattern: str, listing: Listing) -> list[Tool]:
    if "*" not in pattern:
        tool = listing.defined.get(pattern.partition(".")[2])
        return [tool] if tool else []
    return [tool for tool in listing.defined.values() if matches(pattern, tool.full_name)]


def _argument_problems(rule: Rule, tools: list[Tool]) -> Iterator[tuple[str, str]]:
    budget = rule.spec.budget
    paths = {
        "when": rule.condition.payload_paths() if rule.condition else [],
        "budget": [budget.sum.split(".")] if budget and budget.sum else [],
    }
    for field, read in paths.items():
        if read and (unknown := unknown_path(read, [tool.definition.get("input", {}) for tool in tools])):
            yield field, f"no operation that the rule covers has the argument '{unknown}'"
