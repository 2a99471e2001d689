"""The rule editor, in which each rule is a sentence: Allow | reads of | orders.* | when | a condition."""

from django.http import HttpResponse

from connectors import JsonObject
from reach_admin.access.specs import DAYS, RuleSpec
from reach_admin.config.actions import Section, save_item
from reach_admin.console.connectors.common import tools_of
from reach_admin.console.pages import Request, show
from reach_admin.console.schemaforms import schema_of, tuned, without
from reach_admin.console.schemaforms.controls import Place
from reach_admin.console.schemaforms.editing import REFUSALS, Editor
from reach_admin.errors import Invalid, Problem
from reach_admin.gateway.backtest import backtest
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.catalog import Listing

ACTIONS = {"allow": "Allow", "hold": "Hold for approval", "deny": "Deny"}
_EFFECTS = {"": "any call to", "read": "reads of", "write": "writes to"}


def within_reach(snapshot: Snapshot, actor: Actor, team: str | None) -> list[Listing]:
    """The connectors that the team's rules may name. Without a team, any of the actor's teams."""
    teams = {team} if team else actor.teams(*READERS)
    return [
        listing
        for _, listing in sorted(snapshot.listings.items())
        if (team is None and actor.has(*READERS)) or any(map(listing.reachable_by, teams))
    ]


def rules_schema(listings: list[Listing]) -> JsonObject:
    patterns = [f"{listing.name}.*" for listing in listings]
    patterns += [tool.full_name for listing in listings for tool in tools_of(listing).values()]
    rule = without(schema_of(RuleSpec), *ACTIONS)
    chosen = {
        "action": {"enum": list(ACTIONS), "default": "allow", "x-labels": ACTIONS},
        "pattern": {
            "title": "Operations",
            "type": "string",
            "x-placeholder": "connector.operation or connector.*",
            "x-suggestions": patterns,
        },
    }
    rule = tuned(
        {"properties": {**chosen, **rule["properties"]}},
        {
            "": {
                "x-sentence": "{action}{effect}{pattern} when {when}",
                "x-basic": [],
                "x-more": "More conditions",
            },
            "effect": {"x-labels": _EFFECTS},
            "when": {"title": "Condition", "x-placeholder": "always, or payload.amount > 100"},
            "resources": {"x-placeholder": "order:*"},
            "networks": {"x-placeholder": "10.0.0.0/8"},
            "window": {
                "title": "Time window",
                "description": "An end before the start is on the next day.",
                "x-sentence": "from {start} to {end} in the time zone {timezone}",
            },
            "window.days": {
                "description": "",
                "default": list(DAYS),
                "x-labels": {day: day.title() for day in DAYS},
            },
            "approval": {"title": "Approvers", "x-when": {"action": ["allow", "hold"]}},
            "budget": {
                "title": "Daily budget",
                "description": "For each agent. Name an argument to add it up.",
                "x-when": {"action": ["allow"]},
                "x-sentence": "at most {limit}{sum} a day in {timezone} and then {over}",
            },
            "budget.sum": {"title": "Argument to add up", "x-placeholder": "calls"},
            "budget.over": {"title": "Past the limit"},
        },
    )
    said = (
        "In any order: a call needs an allow, a deny always wins, a hold makes it wait. Conditions are CEL."
    )
    return {"title": "Rules", "description": said, "type": "array", "items": rule, "x-add": "Add a rule"}


def backtested(request: Request, editor: Editor, section: Section, name: str) -> HttpResponse:
    """What saving the editor as it stands would have done to recent calls."""

    def change() -> None:
        save_item(request.actor, section, name, from_form(editor.form.document()), revision=editor.revision)

    try:
        return show(request, "agents/backtested.html", {"backtest": backtest(request.actor, change)})
    except REFUSALS as error:
        problems = list(map(_in_words, error.problems)) if isinstance(error, Invalid) else [str(error)]
        return show(request, "agents/backtested.html", {"problems": problems}, status=422)


def _in_words(problem: Problem) -> str:
    number = next((part + 1 for part in problem.place if isinstance(part, int)), None)
    return f"Rule {number}: {problem.cause}." if number and "rules" in problem.place else f"{problem}."


def to_form(document: JsonObject) -> JsonObject:
    def sentence(rule: JsonObject) -> JsonObject:
        action = next(action for action in ACTIONS if rule.get(action))
        return {
            "action": action,
            "pattern": rule[action],
            **{key: one for key, one in rule.items() if key != action},
        }

    return {**document, "rules": list(map(sentence, document["rules"]))} if "rules" in document else document


def from_form(document: JsonObject) -> JsonObject:
    rules = []
    for index, row in enumerate(document.get("rules", ())):
        if not row.get("pattern"):
            raise Invalid(Problem(("rules", index, "pattern"), "say which operations the rule is about"))
        rest = {key: one for key, one in row.items() if key not in ("action", "pattern")}
        rules.append({**rest, row.get("action", "allow"): row["pattern"]})
    return {**document, "rules": rules} if "rules" in document else document


def place_in_form(place: Place) -> Place:
    return (
        (*place[:2], "pattern", *place[3:])
        if place[:1] == ("rules",) and place[2:3] and place[2] in ACTIONS
        else place
    )
