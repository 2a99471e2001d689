"""Reads that must hold before a call goes on."""

from connectors import Json, jsontext, selectors
from reach_admin.access.decision import decide
from reach_admin.gateway import children, untrusted
from reach_admin.gateway.call import Call
from reach_admin.gateway.stages.shaping import with_sensitive
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.registry.conditions import on_result
from reach_admin.registry.specs import Choices, Precheck

MOST_CHOICES_SHOWN = 50
_ON_BEHALF_OF_A_CALL = ("preview", "precheck", "choices", "reconcile")


def has_prechecks(call: Call) -> bool:
    # Or two reads that check each other would never end.
    return (
        bool(call.tool.spec.prechecks or call.tool.spec.choices) and call.purpose not in _ON_BEHALF_OF_A_CALL
    )


async def precheck(call: Call) -> None:
    """A write in doubt is not checked: its own effect could be what now fails the check."""
    if call.in_doubt or not has_prechecks(call):
        return
    for name, choices in call.tool.spec.choices.items():
        if name in call.payload:
            await _check_choice(call, name, choices)
    for check in call.tool.spec.prechecks:
        await _check(call, check)


async def _check(call: Call, check: Precheck) -> None:
    outcome = await children.run_read(call, "precheck", check)
    if not children.found_nothing(outcome):
        values = {"payload": call.payload, "result": _data(outcome, check.operation), "call_id": call.id}
        if on_result(check.when).holds(values):
            return
    cause = "found nothing" if outcome.error else f"does not meet `{check.when}`"
    raise Failure("precheck_failed", check.message or f"A pre-check failed: {check.operation} {cause}.")


async def _check_choice(call: Call, name: str, choices: Choices) -> None:
    read = children.read_call(call, "choices", choices)
    listed = _data(await call.runtime.run(read), choices.operation)
    try:
        valid = selectors.select(choices.select, listed)
    except ValueError:
        valid = None
    if not isinstance(valid, list):
        raise Failure("connector_misconfigured", f"The choices for '{name}' did not come back as a list.")
    given = call.payload[name]
    if all(value in valid for value in (given if isinstance(given, list) else [given])):
        return
    message = f"The argument '{name}' is not one of the valid choices."
    if not _may_see(call, read):
        raise Failure("precheck_failed", message, argument=name)
    call.inherited_secrets = with_sensitive(call.inherited_secrets, listed, read.tool)
    if call.caller and call.is_agents_own:
        await untrusted.mark(call.runtime.durable, call.caller, untrusted.lasts(read.tool.listing))
    shown, more = valid[:MOST_CHOICES_SHOWN], len(valid) - MOST_CHOICES_SHOWN
    named = ", ".join(map(jsontext.as_text, shown)) + (f", and {more} more" if more > 0 else "")
    raise Failure("precheck_failed", f"{message} They are: {named}.", argument=name, choices=shown)


def _may_see(call: Call, read: Call) -> bool:
    """The list is the read's result, so it goes only to an agent that could have called that read."""
    if call.caller is None:
        return True
    shaped = read.tool.spec.result
    verdict = decide(read.question(call.caller), call.caller.rules_about(read.tool))
    return verdict.decision == "allow" and not (shaped and (shaped.mask or shaped.select))


def _data(outcome: Outcome, operation: str) -> Json:
    if outcome.error:
        # The read's own message could hold what the agent may not read.
        kind = outcome.error["type"] if outcome.status == "failed" else "precheck_failed"
        kind = "upstream_unreachable" if outcome.error["retryable"] else kind
        raise Failure(kind, f"The pre-check {operation} could not be made ({outcome.error['type']}).")
    return outcome.data
