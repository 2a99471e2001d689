"""What a call would take from daily budgets. The database does the adding, exactly."""

from collections.abc import Collection
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from psycopg.types.json import Jsonb

from connectors import InvalidArguments, JsonObject, placeholders
from reach_admin.access.rules import Rule
from reach_admin.access.specs import Budget
from reach_admin.gateway.call import Call
from reach_admin.gateway.reviewing import Hold
from reach_admin.jobs.outcomes import Failure

_LARGEST_AMOUNT = 10**30


def budgeted_rules(call: Call) -> list[Rule]:
    """Every matching allow's budget applies, so that the order of rules cannot matter."""
    return [rule for rule in call.verdict.rules if rule.spec.budget] if call.verdict else []


def charges(call: Call, *, approved_under: Collection[str] = ()) -> list[JsonObject]:
    """A budget that holds is waived only for a call that was approved under its rule, given by label."""
    assert call.caller
    found = []
    for index, rule in enumerate(budgeted_rules(call)):
        budget = rule.spec.budget
        assert budget
        day = datetime.now(ZoneInfo(budget.timezone)).date()
        found.append(
            {
                "name": f"{call.caller.name} {rule.budget_id} {day}",
                "amount": _amount(budget, call.payload),
                "limit": str(budget.limit),
                "waived": budget.over == "hold" and rule.label in approved_under,
                "rule": index,
            }
        )
    return found


async def foreseen(call: Call) -> list[Hold]:
    """What the budgets would make of a call now. Nothing is spent."""
    if not budgeted_rules(call):
        return []
    [(refused,)] = await call.runtime.durable.fetch(
        "SELECT reach_budget_refusals(%s)", [Jsonb(charges(call))]
    )
    return past_budgets(call, refused or [])


def past_budgets(call: Call, refused: list[JsonObject]) -> list[Hold]:
    """Raises if one of the budgets denies what is past it."""
    holds = []
    for charge in refused:
        rule = budgeted_rules(call)[charge["rule"]]
        cause = "The amount cannot be counted against" if charge["amount"] is None else "This would pass"
        message = f"{cause} the daily budget of the rule: {rule.text}."
        if rule.spec.budget and rule.spec.budget.over == "deny":
            raise Failure("budget_exceeded", message, stage="decide", rules=[rule.text])
        holds.append(Hold(message, [rule]))
    return holds


def _amount(budget: Budget, payload: JsonObject) -> str | None:
    """None for what is missing, negative or not a number, any of which could refill the budget."""
    if budget.sum is None:
        return "1"
    try:
        value = placeholders.lookup(budget.sum, payload)
        amount = Decimal(str(value)) if type(value) in (int, float, str, Decimal) else Decimal("NaN")
    except InvalidArguments, ArithmeticError:
        return None
    return f"{amount:.18f}" if amount.is_finite() and 0 <= amount < _LARGEST_AMOUNT else None
