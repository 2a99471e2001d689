"""Calls that the gateway makes on another call's behalf. They enter the same pipeline and are recorded."""

from connectors import JsonObject, placeholders
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.records import sensitive_values
from reach_admin.jobs.outcomes import Outcome
from reach_admin.registry.specs import Read


def child(
    parent: Call, purpose: str, connector: str, operation: str, payload: JsonObject, *, on_authority: bool
) -> Call:
    """On the operation's authority, or else judged as the parent's agent and key."""
    origin = Origin(
        parent.origin.via,
        agent=parent.caller.name if parent.caller else None,
        key_prefix=parent.key.prefix if parent.key else None,
        started_by=parent.origin.started_by,
        address=parent.origin.address,
        on_authority=on_authority or parent.origin.on_authority,
    )
    kept: JsonObject = {"session_id": parent.ask.session_id, "on_behalf_of": parent.ask.on_behalf_of}
    ask = Ask.model_construct(connection=connector, operation=operation, payload=payload, **kept)
    return Call(
        parent.runtime,
        origin,
        ask,
        trace_id=parent.trace_id,
        parent_id=parent.id,
        purpose=purpose,
        inherited_secrets=sensitive_values(parent),
        inherited_paths=parent.tool.spec.sensitive,
    )


def read_call(parent: Call, purpose: str, read: Read) -> Call:
    payload = placeholders.fill_json(read.payload, {**parent.payload, "$call_id": parent.id})
    return child(parent, purpose, parent.tool.listing.name, read.operation, payload, on_authority=True)


async def run_read(parent: Call, purpose: str, read: Read) -> Outcome:
    return await parent.runtime.run(read_call(parent, purpose, read))


def found_nothing(outcome: Outcome) -> bool:
    return bool(outcome.error and outcome.error["details"].get("upstream_status") in (404, 410))
