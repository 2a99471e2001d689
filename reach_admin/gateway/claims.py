"""A call's dealings with its job row, each committed together with its ledger entry."""

import asyncio
import hmac
import secrets
from datetime import UTC, datetime, timedelta

from connectors import Json, JsonObject, jsontext
from reach_admin import keyring, tokens
from reach_admin.audit.entries import Entry
from reach_admin.audit.writer import Change
from reach_admin.gateway import budgets, records
from reach_admin.gateway.call import Call
from reach_admin.gateway.reviewing import sealed
from reach_admin.gateway.sessions import private_name
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.states import sources_of

LEASE_SECONDS = 10
_EVENTS = {"pending_approval": "call.held", "queued": "call.queued", "running": "call.claimed"}


class LeaseLost(Exception):
    """The job is someone else's now."""


def lock_names(call: Call) -> list[str]:
    connector = call.tool.listing.name
    return [tokens.digest(f"{connector} {one}")[:32] for one in set(call.resources)] if call.is_write else []


def idempotency(call: Call) -> str | None:
    return private_name(call.caller, call.idempotency_key) if call.idempotency_key and call.caller else None


def fingerprint(call: Call, key: keyring.Key) -> str:
    asked = [call.caller and call.caller.name, call.tool.full_name, call.payload, call.ask.on_behalf_of]
    return hmac.digest(key.mac_key, b"asked " + jsontext.dumps(asked, sort_keys=True), "sha256").hex()[:32]


def is_same_request(call: Call, job: Job) -> bool:
    return any(fingerprint(call, key) == job.fingerprint for key in keyring.keys().values())


async def admit(call: Call, fields: JsonObject, *, intent: bool = False, **body: Json) -> JsonObject:
    """Offer a new job. The answer's `result` is the state that it was accepted in, or why it was not."""
    assert call.caller
    job = {**_new_job(call, waits=fields["state"] != "running"), **fields}
    caps = {"pending_approval": call.caller.spec.max_held, "queued": call.caller.spec.max_queued}
    argument = {
        "job": job,
        "caps": call.runtime.backlogs.to_count(call.caller.name, caps),
        "lease_seconds": LEASE_SECONDS,
    }
    if job["state"] != "pending_approval":
        argument |= _charging(call, intent=intent)

    def entry_for(answer: JsonObject) -> Entry | None:
        state = answer["result"]
        if state not in _EVENTS:
            return None
        entry = records.entry(
            call, "call.intent" if intent and state == "running" else _EVENTS[state], state, **body
        )
        entry.facts["digest"] = job.get("digest")
        return entry

    change = Change("reach_job_admit", argument, entry_for)
    answer: JsonObject = await call.runtime.writer.commit(change)
    while answer["result"] == "contended":
        await asyncio.sleep(0.005)
        answer = await call.runtime.writer.commit(change)
    if answer["result"] == "full":
        what = "waiting for approval" if answer["state"] == "pending_approval" else "in the queue"
        message = (
            f"This agent already has {caps[answer['state']]} calls {what}. Let some finish, or cancel them."
        )
        raise Failure("too_many_waiting", message, retry_after=30)
    if (state := answer["result"]) in caps:
        call.runtime.backlogs.admitted(call.caller.name, state, caps[state], answer["room"])
    if answer["result"] in _EVENTS:
        _recorded(call)
    if answer["result"] == "running":
        call.lease = job["lease"]
        call.runtime.leases[call.id] = job["lease"]
    return answer


async def advance(
    call: Call,
    fields: JsonObject,
    event: str | None,
    outcome: Outcome | None = None,
    *,
    intent: bool = False,
    delay: float = 0,
    **body: Json,
) -> JsonObject:
    """Move the job whose lease this call holds. Without an event, the ledger is not told."""
    state = fields["state"]
    # A holder that outlived its lease may still replace `unknown` with the outcome that it knows.
    sources = [one for one in sources_of(state) if one == "running" or (one == "unknown" and outcome)]
    argument = {"id": call.id, "lease": call.lease, "from": sources, "set": fields, "delay": delay}

    def entry_for(answer: JsonObject) -> Entry | None:
        if answer["result"] == "lost" and outcome:
            return records.entry(call, "call.finished_late", None, outcome)
        if answer["result"] != state or event is None:
            return None
        entry = records.entry(call, event, state, outcome, **body)
        entry.facts["digest"] = fields.get("digest") or (call.job and call.job.digest)
        return entry

    argument |= _charging(call, intent=True) if intent else {}
    answer: JsonObject = await call.runtime.writer.commit(Change("reach_job_advance", argument, entry_for))
    if answer["result"] == "lost":
        raise LeaseLost
    if answer["result"] == state and event:
        _recorded(call)
    return answer


def sending(call: Call) -> JsonObject:
    """What must be known of a write if its process dies once it is sent."""
    recoverable = bool(call.tool.spec.idempotency_header or call.tool.spec.reconcile)
    return {"recoverable": recoverable, "sent_to": destination(call)}


def destination(call: Call) -> str:
    """Resending is safe only to the same upstream, with the key in the same header."""
    return f"{call.tool.listing.row.address} {call.tool.spec.idempotency_header or ''}"


def _recorded(call: Call) -> None:
    call.request_recorded, call.actions, call.timings = True, [], {}


def _charging(call: Call, *, intent: bool) -> JsonObject:
    approved_under = call.job.review["rules"] if call.job and call.job.approved else ()
    charges = budgets.charges(call, approved_under=approved_under)
    return {**({"charges": charges} if charges else {}), **({"intent": True} if intent else {})}


def _new_job(call: Call, *, waits: bool) -> JsonObject:
    assert call.caller
    ask, origin, tool = call.ask, call.origin, call.tool
    request = {
        "payload": call.payload,
        "reason": ask.reason,
        "on_behalf_of": ask.on_behalf_of,
        "via": origin.via,
        "key_prefix": call.key and call.key.prefix,
        "started_by": origin.started_by,
        "address": origin.address and str(origin.address),
        "read_untrusted": call.read_untrusted,
        "inherited_secrets": call.inherited_secrets,
    }
    return {
        "id": call.id,
        "team": call.caller.team,
        "owner": tool.listing.team,
        "agent": call.caller.name,
        "connector": tool.listing.name,
        "operation": tool.name,
        "effect": tool.effect,
        "session_id": ask.session_id,
        "trace_id": call.trace_id,
        "parent_id": call.parent_id,
        "purpose": call.purpose,
        "idempotency": idempotency(call),
        "fingerprint": fingerprint(call, keyring.current()),
        "joinable": waits and bool(ask.session_id) and not call.idempotency_key,
        "sealed_request": sealed(request),
        "round": 0,
        "approved": False,
        "expires_at": datetime.now(UTC) + timedelta(seconds=tool.spec.approval.expires),
        "attempts": 0,
        "locks": lock_names(call),
        "lease": secrets.token_hex(8),
        **sending(call),
        "callback": call.caller.spec.callback is not None,
    }
