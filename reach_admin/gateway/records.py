"""What the ledger is told of a call."""

from contextlib import suppress
from itertools import chain

from connectors import InvalidArguments, Json, JsonObject, jsontext, placeholders
from reach_admin.audit import terms
from reach_admin.audit.entries import Entry
from reach_admin.audit.redaction import Paths, Scrubber, compile_paths, redact, texts_in
from reach_admin.gateway.call import Call
from reach_admin.jobs.outcomes import Outcome

LARGEST_RESULT = 256 * 1024
LARGEST_REFUSED_PAYLOAD = 16 * 1024
_OUR_TOKENS = Scrubber(())
_WHAT_WAS_ASKED = ("payload", "before", "resources", "on_behalf_of")


def entry(call: Call, event: str, status: str | None, outcome: Outcome | None = None, **extra: Json) -> Entry:
    """The arguments are in a call's first entry only. `extra` goes in the body."""
    body: JsonObject = {name: value for name, value in extra.items() if value is not None}
    if not call.request_recorded:
        body |= _asked(call)
    if outcome:
        body |= _answered(call, outcome)
    redacted = redacted_body(call, body)
    exact = {name: value for name, value in body.items() if redacted[name] != value}
    if call.actions:
        redacted["actions"] = call.actions
    started_by = call.origin.started_by if not call.job else None
    actor = started_by or (call.caller.name if call.caller else call.origin.agent) or "unknown"
    facts = _facts(call, status, outcome)
    facts["actor_kind"] = "person" if started_by else "agent"
    return Entry(
        event, actor, facts, redacted, exact, () if call.request_recorded else _terms(call, redacted)
    )


def redacted_body(call: Call, body: JsonObject) -> JsonObject:
    """Sensitive fields are removed, and then their values from whatever may repeat them.

    Not from other arguments, or an agent could blank its record by sending a path as a "password" too.
    """
    paths: Paths = call.tool.sensitive if call.resolved else {}
    if call.inherited_paths:
        paths = compile_paths([*call.inherited_paths, *(call.tool.spec.sensitive if call.resolved else ())])
    removed: list[Json] = []
    if "payload" not in body:
        redact(call.payload, paths, removed)
    redacted: JsonObject = {name: redact(value, paths, removed) for name, value in body.items()}
    inherited = list(texts_in(call.inherited_secrets))
    if not removed:
        return _scrubbed(redacted, inherited)
    asked = {name: redacted.pop(name) for name in _WHAT_WAS_ASKED if name in redacted}
    named = _in_resource(call, asked["payload"]) if "resources" in asked and "payload" in asked else removed
    resources = {"resources": asked.pop("resources")} if "resources" in asked else {}
    return {
        **_scrubbed(asked, inherited),
        **_scrubbed(resources, [*texts_in(named), *inherited]),
        **_scrubbed(redacted, [*texts_in(removed), *inherited]),
    }


def _scrubbed(parts: JsonObject, texts: list[str]) -> JsonObject:
    scrubber = Scrubber(texts) if texts else _OUR_TOKENS
    return dict(zip(parts, scrubber.scrub(list(parts.values())), strict=True))


def _in_resource(call: Call, redacted_payload: JsonObject) -> list[Json]:
    """The sensitive arguments that the operation's resource is made from."""
    sensitive = []
    for name in placeholders.names(call.tool.spec.resource):
        with suppress(InvalidArguments):
            value = placeholders.lookup(name, call.payload)
            sensitive.append(value)
            if placeholders.lookup(name, redacted_payload) == value:
                sensitive.pop()
    return sensitive


def sensitive_values(call: Call) -> list[Json]:
    removed = list(call.inherited_secrets)
    redact(call.payload, call.tool.sensitive, removed)
    return removed


def _asked(call: Call) -> JsonObject:
    ask = call.ask
    if call.caller is None and not call.origin.on_authority:
        return {}  # What a stranger sends is not worth disk space.
    asked: JsonObject = {"payload": call.payload}
    accepted = call.verdict is not None and call.verdict.decision != "deny"
    if (
        not accepted
        and not call.origin.on_authority
        and (size := _size(call.payload)) > LARGEST_REFUSED_PAYLOAD
    ):
        asked = {"payload_bytes": size}
    if not call.resolved:
        # Without an operation there is no telling which values are sensitive.
        asked = {"arguments": [name[:100] for name in list(call.payload)[:100]]}
        if ask.tool or ask.connection:
            asked["asked_for"] = ask.tool or f"{ask.connection}.{ask.operation}"
    for name, value in (
        ("resources", list(call.resources)),
        ("reason", ask.reason),
        ("on_behalf_of", ask.on_behalf_of),
    ):
        if value:
            asked[name] = value
    return asked


def _answered(call: Call, outcome: Outcome) -> JsonObject:
    if error := outcome.error:
        if _size(error) > LARGEST_RESULT:
            stage = {"stage": error["details"].get("stage")}
            error = {**error, "message": "This error was too large to keep.", "details": stage}
        return {"error": error}
    results = {"result": call.result.data if call.result else outcome.data}
    if outcome.data is not results["result"]:
        results["given"] = outcome.data
    answered: JsonObject = {}
    for name, value in results.items():
        size = _size(value)
        answered.update({name: value} if size <= LARGEST_RESULT else {f"{name}_bytes": size})
    return answered


def _size(value: Json) -> int:
    return len(jsontext.dumps(value))


def _facts(call: Call, status: str | None, outcome: Outcome | None) -> JsonObject:
    origin, caller = call.origin, call.caller
    facts: JsonObject = call.job.facts() if call.job else {"call": call.id, "trace": call.trace_id}
    facts |= {
        "status": status,
        "via": origin.via,
        "span": call.caller_span,
        "address": origin.address and str(origin.address),
        "config": call.snapshot.version,
        "ms": call.elapsed_ms,
        "stages": call.timings,
        **call.extra_facts,
    }
    if call.parent_id or call.purpose:
        facts |= {"parent": call.parent_id, "purpose": call.purpose}
    if caller:
        facts |= {"team": caller.team, "agent": caller.name, "session": call.ask.session_id}
        facts["key_prefix"] = call.key and call.key.prefix
    if call.resolved:
        tool = call.tool
        facts |= {"owner": tool.listing.team, "connector": tool.listing.name}
        facts |= {"operation": tool.name, "effect": tool.effect}
        if origin.on_authority:
            # No rule gave the agent's team this result, so only the connector's own people may read it.
            facts["team"] = tool.listing.team
    if call.verdict:
        facts |= {"verdict": call.verdict.decision, "rules": [rule.label for rule in call.verdict.rules]}
    if call.read_untrusted:
        facts["read_untrusted"] = True
    if outcome and outcome.error:
        facts["error"] = outcome.error["type"]
    elif outcome and (confidence := outcome.meta.get("confidence", "full")) != "full":
        facts["confidence"] = confidence
    return facts


def _terms(call: Call, body: JsonObject) -> list[str]:
    resources, person = body.get("resources", []), body.get("on_behalf_of")
    named = [call.tool.name] if call.resolved else []
    found = terms.words(chain(named, resources, texts_in([body.get("payload"), body.get("reason")])))
    found += [terms.exact("resource", resource) for resource in resources]
    return [*found, terms.exact("on_behalf_of", person)] if person else found
