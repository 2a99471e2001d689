"""From the upstream's result to what the agent is given."""

from contextlib import suppress

import psycopg

from reach_admin.gateway.call import Call
from reach_admin.jobs.outcomes import Outcome

_MARK = """
    INSERT INTO reach_untrusted AS mark VALUES (%s, now() + %s * interval '1 s')
    ON CONFLICT (agent) DO UPDATE SET until = greatest(mark.until, excluded.until)"""


async def shape(call: Call) -> Outcome:
    assert call.result
    outcome = Outcome("succeeded", data=call.result.data)
    if call.result.partial:
        outcome.meta["confidence"] = "partial"
    name, session_id = call.tool.spec.save_as, call.ask.session_id
    if name and session_id and call.caller and not call.origin.on_authority:
        saved = False
        # A write that was applied has succeeded, whatever becomes of its session.
        with suppress(psycopg.Error):
            saved = await call.runtime.sessions.save(call.caller, session_id, name, outcome.data, call.id)
        outcome.meta["saved_as"] = name if saved else None
    return outcome


async def mark_untrusted(call: Call) -> None:
    """Before the request is sent, so that no reply or error can reach an agent that is not yet marked."""
    connector = call.tool.listing.spec
    if connector.untrusted and call.caller and not call.origin.on_authority and not call.is_write:
        await call.runtime.durable.fetch(_MARK, [call.caller.name, connector.untrusted_for])
