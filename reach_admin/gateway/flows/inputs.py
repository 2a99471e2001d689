"""Fills a flow's templates from its arguments and its steps' results, in one pass."""

from connectors import Json, JsonObject, placeholders, selectors
from connectors.flow import SELECT
from reach_admin.gateway.sessions import value_at
from reach_admin.jobs.outcomes import Failure


class _NotGiven(Failure):
    """An optional argument of the flow that the agent left out."""


def filled(template: Json, payload: JsonObject, steps: JsonObject, *, strict: bool = True) -> Json:
    """A field that is only an argument which was not given is left out. Unless `strict`, gaps are null."""
    if isinstance(template, str):
        values = {name: _value(name, payload, steps, strict) for name in placeholders.names(template)}
        return placeholders.fill_json(template, values)
    if isinstance(template, list):
        return [filled(item, payload, steps, strict=strict) for item in template]
    if not isinstance(template, dict):
        return template
    if list(template) == [SELECT]:
        return _selected(str(template[SELECT]), payload, steps)
    fields = {}
    for name, item in template.items():
        try:
            fields[name] = filled(item, payload, steps, strict=strict)
        except _NotGiven as missing:
            if item != f"{{{missing.details['argument']}}}":
                raise
    return fields


def _value(name: str, payload: JsonObject, steps: JsonObject, strict: bool) -> Json:
    from_a_step = name.startswith("steps.")
    try:
        return value_at(name, {"steps": steps} if from_a_step else payload)
    except LookupError as missing:
        if not strict:
            return None
        if from_a_step:
            raise Failure("connector_misconfigured", f"The flow has {missing}") from None
        raise _NotGiven("invalid_arguments", f"The argument '{name}' is required.", argument=name) from None


def _selected(expression: str, payload: JsonObject, steps: JsonObject) -> Json:
    try:
        return selectors.select(expression, {"payload": payload, "steps": steps})
    except ValueError:
        raise Failure("connector_misconfigured", f"`{expression}` does not fit the results.") from None
