"""From an MCP tool call into the pipeline."""

from connectors import JsonObject
from reach_admin.api.mcp.door import Visit
from reach_admin.gateway.ask import check_idempotency_key, parse, trace_of
from reach_admin.gateway.call import Call
from reach_admin.gateway.flows.progress import as_told
from reach_admin.jobs.outcomes import Failure, Outcome

USUAL_WAIT = 5
"""Seconds from its arrival within which a held or queued call is answered, unless it sets `wait`."""
_META_PREFIX = "agent-reach/"
_OPTIONS = ("idempotency_key", "session_id", "reason", "on_behalf_of", "dry_run", "wait")
_HEADERS = {
    "idempotency-key": "idempotency_key",
    "x-reach-session": "session_id",
    "x-reach-on-behalf-of": "on_behalf_of",
}


async def call(visit: Visit, asked: JsonObject, meta: JsonObject) -> Outcome:
    """What the program sets, in `_meta` or a header, prevails over what the model asks."""
    traceparent = meta.get("traceparent") or visit.headers.get("traceparent")
    trace_id, span = trace_of(str(traceparent or "")) or ("", None)
    try:
        fields = asked | _options(visit, meta)
        key = fields.pop("idempotency_key", None)
        if not isinstance(key, str | None):
            raise Failure("malformed", "An idempotency key is text.")
        ask, key = parse(fields), check_idempotency_key(key)
    except Failure as failure:
        return await visit.refuse(failure)
    runtime = visit.runtime
    made = Call(runtime, visit.origin, ask, key, trace_id=trace_id, caller_span=span)
    outcome = await runtime.submit(made)
    if outcome.is_open and "wait" not in fields and (left := USUAL_WAIT - made.elapsed_ms / 1000) > 0:
        return as_told(await runtime.jobs.outcome_within(outcome, left))
    return outcome


def _options(visit: Visit, meta: JsonObject) -> JsonObject:
    options = {option: visit.headers[name] for name, option in _HEADERS.items() if name in visit.headers}
    for name, value in meta.items():
        if name.startswith(_META_PREFIX) and value is not None:
            # A misspelt dry_run must not become a real write.
            if (option := name.removeprefix(_META_PREFIX)) not in _OPTIONS:
                raise Failure("malformed", f"The options under {_META_PREFIX} are {', '.join(_OPTIONS)}.")
            options[option] = value
    return options
