"""The stages that settle who is calling what, and whether they may."""

import time
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from heapq import nlargest
from itertools import pairwise

from connectors import InvalidArguments, Json, jsontext, placeholders
from connectors.wildcards import matches_any
from reach_admin.access import decision
from reach_admin.access.callers import Caller
from reach_admin.access.models import Key
from reach_admin.gateway import sessions
from reach_admin.gateway.ask import LARGEST_BODY, check_values
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.flows.sensitivity import sensitive_paths
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.gateway.watcher import Watcher
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.catalog import Tool

WINDOW_CHECKED_EVERY = 15
_MOST_COMPARED = 2000


class Postponed(Exception):
    """A job cannot run yet, through no fault of its own."""

    def __init__(self, waiting_for: str, seconds: float) -> None:
        super().__init__(waiting_for)
        self.waiting_for, self.seconds = waiting_for, seconds


def identify(snapshot: Snapshot, origin: Origin) -> tuple[Caller | None, Key | None]:
    """The agent and key that an origin names, whether or not they may still be used."""
    if origin.key_digest:
        key = snapshot.keys.get(origin.key_digest)
        return (snapshot.callers[key.agent_id], key) if key else (None, None)
    caller = snapshot.callers.get(origin.agent or "")
    return caller, caller.keys.get(origin.key_prefix or "") if caller else None


def check_identity(origin: Origin, caller: Caller | None, key: Key | None) -> None:
    if caller is None or (origin.key_prefix and key is None):
        message = (
            "The agent no longer exists."
            if origin.agent
            else "Send an agent's key as `Authorization: Bearer KEY`."
        )
        raise Failure("unauthenticated", "This key is not known." if origin.key_digest else message)
    if key and (key.revoked_at or key.expires_at) and key.state != "active":
        raise Failure("unauthenticated", f"This key is {key.state}. Ask an admin for a new one.")


def check_current(watcher: Watcher) -> None:
    if not watcher.is_current:
        raise Failure("unavailable", "The gateway cannot confirm its rules just now.", retry_after=1)


async def authenticate(call: Call) -> None:
    check_current(call.runtime.watcher)
    origin = call.origin
    call.caller, call.key = identify(call.snapshot, origin)
    if origin.on_authority:
        return
    check_identity(origin, call.caller, call.key)
    assert call.caller
    if call.job and call.job.created_at < call.caller.row.created_at:
        raise Failure("unauthenticated", "The agent no longer exists.")
    if origin.key_digest and call.key:
        call.runtime.used_keys.add(call.key.prefix)
    if call.refusal:
        raise call.refusal


async def resolve(call: Call) -> None:
    ask, snapshot = call.ask, call.snapshot
    tool = snapshot.tools.get(ask.tool) if ask.tool else None
    if tool is None:
        connector, _, operation = ask.tool.partition(".") if ask.tool else (ask.connection, "", ask.operation)
        listing = snapshot.listings.get(connector or "")
        tool = listing.tools.get(operation or "") if listing else None
        if tool is None and call.job and listing and operation in listing.defined:
            raise Postponed("an admin to accept the operation's new definition", 5)
    if tool is None:
        raise _unknown_operation(call)
    call.tool, call.resolved = tool, True
    call.upstream = call.runtime.upstreams.get(tool.listing, snapshot)
    call.upstream.calls += 1
    if tool.listing.row.kind == "flow":
        call.inherited_paths = [*call.inherited_paths, *sensitive_paths(tool, snapshot.listings)]


async def limit(call: Call) -> None:
    """Only a caller's own requests count: not jobs that resume, nor the gateway's reads on their behalf."""
    caller, key, ask = call.caller, call.key, call.ask
    if caller is None or call.origin.on_authority:
        return
    if caller.row.paused:
        if call.job:
            raise Postponed("its agent to be resumed", 1)
        raise Failure("agent_paused", "This agent is paused.")
    if call.is_agents_own and not call.job:
        if (
            key
            and key.rate_limit
            and (wait := await call.runtime.rates.take(f"key {key.prefix}", **key.rate_limit))
        ):
            raise rate_limited("key", wait)
        rate = caller.spec.rate_limit
        if rate and (wait := await call.runtime.rates.take(f"agent {caller.name}", rate.rps, rate.burst)):
            raise rate_limited("agent", wait)
        _check_person(call, caller)
        if ask.session_id:
            policy = call.snapshot.settings.sessions
            ask.on_behalf_of = await call.runtime.sessions.enter(
                caller, ask.session_id, ask.on_behalf_of, policy
            )
    _check_person(call, caller)


def rate_limited(subject: str, wait: float) -> Failure:
    message = f"Past the {subject}'s rate limit. Try again in {wait:.2f} s."
    return Failure("rate_limited", message, retry_after=wait, limit=subject)


async def validate(call: Call) -> None:
    tool, caller, payload = call.tool, call.caller, call.ask.payload
    if caller and not call.origin.on_authority:
        # An agent with no way to call the tool learns nothing of its schema from being corrected.
        if not decision.offered(
            tool, caller.team, call.key.scope if call.key else None, caller.rules_about(tool)
        ):
            await decide(call)
        if not (call.job or call.purpose) and sessions.has_references(payload):
            payload = await _with_session_values(call, caller)
    payload = tool.arguments.canonical(payload)
    if problems := tool.arguments.problems(payload):
        listed = "; ".join(f"{one['argument']}: {one['problem']}".removeprefix(": ") for one in problems)
        message = f"The arguments do not fit {tool.full_name}: {listed}."
        raise Failure("invalid_arguments", message, problems=problems, expected=_expected(tool))
    call.request = call.upstream.driver.prepare(tool.operation, payload)
    call.resources = resources(tool, call.request.payload, call.request.resources)


def resources(tool: Tool, payload: Json, reported: tuple[str, ...]) -> tuple[str, ...]:
    """A declared operation's own word on what it touches stands in place of the driver's."""
    if tool.spec.resource:
        with suppress(InvalidArguments):
            declared = placeholders.fill(tool.spec.resource, payload, _resource_part)
            return (declared, *reported) if tool.is_builtin else (declared,)
    return reported


async def decide(call: Call) -> None:
    caller = call.caller
    if caller is None or call.origin.on_authority:
        return
    if caller.minds_untrusted and not call.read_untrusted:
        query = "SELECT 1 FROM reach_untrusted WHERE agent = %s AND until > now()"
        call.read_untrusted = bool(await call.runtime.durable.fetch(query, [caller.name]))
    question, rules = call.question(caller), caller.rules_about(call.tool)
    call.verdict = decision.decide(question, rules)
    if call.verdict.decision != "deny":
        return
    if call.job and decision.decide(replace(question, at=None), rules).decision != "deny":
        raise Postponed("its time window to open", WINDOW_CHECKED_EVERY - time.time() % WINDOW_CHECKED_EVERY)
    rules_cited = [rule.text for rule in call.verdict.rules]
    raise Failure("forbidden", call.verdict.reason, stage="decide", rules=rules_cited)


async def check_pause(call: Call) -> None:
    if call.tool.listing.row.paused and call.purpose != "probe":
        subject = f"the connector {call.tool.listing.name}"
    elif call.snapshot.writes_paused and call.is_write and not call.is_dry_run:
        subject = "all writes"
    else:
        return
    if call.job:
        raise Postponed(f"an admin to resume {subject}", 1)
    raise Failure("paused", f"An admin has paused {subject}. Nothing was sent.")


def _check_person(call: Call, caller: Caller) -> None:
    person = call.ask.on_behalf_of
    if person and not matches_any(caller.spec.on_behalf_of, person):
        message = "This agent may not act for that person. An admin lists whom it may name in `on_behalf_of`."
        raise Failure("forbidden", message)


async def _with_session_values(call: Call, caller: Caller) -> Json:
    if not call.ask.session_id:
        raise Failure("invalid_arguments", "A `$session` reference needs a `session_id`.")
    saved = await call.runtime.sessions.values(caller, call.ask.session_id, call.inherited_secrets)
    # Sized before it is built into text: many references to one large value would multiply it.
    references = jsontext.dumps(call.ask.payload).count(b'{"$session":')
    if references > sessions.MOST_REFERENCES:
        raise Failure(
            "too_large", f"A payload may hold at most {sessions.MOST_REFERENCES} session references."
        )
    payload = sessions.resolved(call.ask.payload, saved)
    if len(jsontext.dumps(payload)) > LARGEST_BODY:
        raise Failure("too_large", "With the session's values put in, the arguments are past 1 MiB.")
    check_values({"payload": payload})
    return payload


def _resource_part(value: Json) -> str:
    # Or order 42.0 would escape a rule and a lock on order 42.
    return jsontext.as_text(int(value) if type(value) is float and value.is_integer() else value)


def _expected(tool: Tool) -> Json:
    schema = tool.spec.input
    return {"arguments": list(schema.get("properties", ()))[:100], "required": schema.get("required", [])}


def _unknown_operation(call: Call) -> Failure:
    asked = call.ask.tool or f"{call.ask.connection}.{call.ask.operation}"
    mine = list(call.snapshot.offered_to(call.caller, call.key)) if call.caller else []
    nearby = [tool for tool in mine if asked.startswith(tool.listing.name)] or mine
    names = [tool.tool_name if call.ask.tool else tool.full_name for tool in nearby[:_MOST_COMPARED]]
    # This runs on the event loop, so difflib, which is slow, sees only the likeliest.
    pairs = set(pairwise(asked))
    likely = nlargest(30, names, key=lambda name: len(pairs.intersection(pairwise(name))) - len(name) / 4)
    close = get_close_matches(asked, likely, 3)
    hint = f"Did you mean {' or '.join(close)}?" if close else "The tool list has all that this key may call."
    return Failure("unknown_operation", f"There is no operation '{asked}'. {hint}", suggestions=close)
