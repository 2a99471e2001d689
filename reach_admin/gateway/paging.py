"""The rest of a trimmed result: kept encrypted for its agent alone, for as long as an idle session."""

from contextlib import suppress
from typing import TYPE_CHECKING
from uuid import UUID

import psycopg

from connectors import JsonObject
from reach_admin import keyring
from reach_admin.access.callers import Caller
from reach_admin.gateway import trimming, untrusted
from reach_admin.gateway.call import Call
from reach_admin.gateway.sessions import private_name
from reach_admin.jobs.outcomes import Failure, Outcome

if TYPE_CHECKING:
    from reach_admin.gateway.runtime import Runtime

MOST_CUTS_REPORTED = 20
_STORE = """
    INSERT INTO reach_result_page (call_id, number, owner, expires_at, sealed)
    SELECT %s, number, %s, now() + %s * interval '1 s', sealed
    FROM unnest(%b::bytea[]) WITH ORDINALITY AS page (sealed, number)
    ON CONFLICT (call_id, number) DO UPDATE SET sealed = excluded.sealed, expires_at = excluded.expires_at"""
_READ = """
    SELECT sealed FROM reach_result_page
    WHERE call_id = %s AND number = %s::numeric AND owner = %s AND expires_at > now()"""


async def trim(call: Call, outcome: Outcome, tokens: int) -> None:
    """Cut the outcome down to the budget, and keep the rest for its agent."""
    first, cuts, rest = trimming.split(outcome.data, tokens)
    if not cuts:
        return
    report = [cut.report() for cut in cuts[:MOST_CUTS_REPORTED]]
    outcome.data = first
    outcome.meta |= {"confidence": "partial", "trimmed": report, "next_page": None}
    if call.caller is None:
        return
    pages, owner = [{"data": first, "trimmed": report}, *rest], private_name(call.caller, "")
    common = {"call_id": call.id, "source": outcome.meta.get("source", call.tool.full_name)}
    sealed = [keyring.encrypt({**page, **common, "pages": len(pages)}) for page in pages]
    # Without its pages the result is still true, and a write has still succeeded.
    with suppress(psycopg.Error):
        await call.runtime.durable.fetch(
            _STORE, [call.id, owner, call.snapshot.settings.sessions.ttl, sealed]
        )
        outcome.meta |= {"pages": len(pages), "next_page": 2}


async def page(runtime: Runtime, caller: Caller, call_id: str, number: int) -> Outcome:
    """One page of this agent's trimmed result. The first is what the call itself gave."""
    found = await stored(runtime, caller, call_id, number)
    if found is None:
        message = "This agent has no such page. Pages expire; to get them again, repeat a read."
        raise Failure("not_found", message)
    await untrusted.mark_for_source(runtime, caller, found["source"])
    return Outcome("succeeded", data=found.pop("data"), meta=found)


async def stored(runtime: Runtime, caller: Caller, call_id: str, number: int) -> JsonObject | None:
    try:
        wanted = [UUID(call_id), number, private_name(caller, "")]
    except ValueError:
        return None
    for (sealed,) in await runtime.durable.fetch(_READ, wanted):
        found: JsonObject = keyring.decrypt(sealed)
        following = number + 1 if number < found["pages"] else None
        return {**found, "confidence": "partial", "page": number, "next_page": following}
    return None
