"""From the upstream's result to what the agent is given: masked, projected, saved and trimmed."""

import logging
from contextlib import suppress

import psycopg

from connectors import Json, Result, selectors
from reach_admin.audit.redaction import redact, texts_in
from reach_admin.gateway import paging, untrusted
from reach_admin.gateway.call import Call
from reach_admin.gateway.masking import Mask, conceal
from reach_admin.gateway.sessions import Saved
from reach_admin.gateway.trimming import estimated_tokens
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.registry.catalog import Tool
from reach_admin.registry.specs import Shaping

logger = logging.getLogger(__name__)

MCP_BUDGET = 10_000


async def shape(call: Call) -> Outcome:
    assert call.result
    outcome = Outcome("succeeded", data=call.result.data)
    if call.result.partial:
        outcome.meta["confidence"] = "partial"
    if not _is_for_the_gateway(call):
        await _shape(call, outcome, [call.tool.spec.result])
    return outcome


async def shape_fallback(call: Call, outcome: Outcome) -> Outcome:
    """A stand-in's result meets the masks of both operations. Its own projection goes before the other."""
    connector, _, operation = outcome.meta["source"].partition(".")
    standing_in = call.snapshot.listings[connector].tools[operation]
    call.result = Result(outcome.data)
    await _shape(call, outcome, [standing_in.spec.result, call.tool.spec.result])
    if outcome.meta["confidence"] == "partial":
        outcome.meta |= {"confidence": "fallback", "partial": True}
    return outcome


def shape_failure(call: Call, failure: Failure) -> Failure:
    shaping = call.tool.spec.result
    if shaping and shaping.mask and not _is_for_the_gateway(call):
        conceal(failure, shaping.mask)
    return failure


async def mark_untrusted(call: Call) -> None:
    """Before the request is sent, so that no reply or error can reach an agent that is not yet marked."""
    listing = call.tool.listing
    if listing.spec.untrusted and call.caller and not call.origin.on_authority and not call.is_write:
        await untrusted.mark(call.runtime.durable, call.caller, untrusted.lasts(listing))


def with_sensitive(known: list[Json], result: Json, tool: Tool) -> list[Json]:
    """The known sensitive values and those of one more result, each once."""
    found = list(known)
    redact(result, tool.sensitive, found)
    return list(dict.fromkeys(texts_in(found)))


def _is_for_the_gateway(call: Call) -> bool:
    """Previews, pre-checks and the like need the whole result, and no agent is given it as it stands."""
    return call.purpose == "fallback" or bool(call.purpose and call.origin.on_authority)


async def _shape(call: Call, outcome: Outcome, given: list[Shaping | None]) -> None:
    shapings, whole = [one for one in given if one], outcome.data
    tokens = call.extra_facts["tokens_before"] = estimated_tokens(whole)
    try:
        if shapings:
            outcome.data = _visible(call, whole, shapings)
            tokens = estimated_tokens(outcome.data)
        if call.tool.spec.save_as:
            await _save(call, outcome, whole)
        if (budget := _budget(call, outcome.data, shapings)) and tokens > budget:
            await paging.trim(call, outcome, budget)
            tokens = estimated_tokens(outcome.data)
    except Exception as error:
        if not call.is_write:
            raise
        if not isinstance(error, Failure):
            logger.exception("A write's result could not be shaped")
        cause = error.message if isinstance(error, Failure) else "The gateway could not shape the result."
        outcome.data, tokens = None, 0
        outcome.meta |= {"confidence": "partial", "withheld": cause}
    call.extra_facts["tokens_after"] = tokens


def _visible(call: Call, data: Json, shapings: list[Shaping]) -> Json:
    mask = Mask([path for one in shapings for path in one.mask])
    if isinstance(data, str) and data and any(one.mask for one in shapings):
        raise Failure("upstream_bad_reply", "The result is plain text, in which fields cannot be masked.")
    select = next((one.select for one in shapings if one.select), None)
    if select is None:
        return mask.over(data)
    # A projection can rename a sensitive field, so the ledger must know it by its value.
    if call.tool.sensitive:
        call.inherited_secrets = with_sensitive(call.inherited_secrets, data, call.tool)
    try:
        # Before, so that no new name uncovers a field; after, so that a mask may use the new name.
        return mask.over(selectors.select(select, mask.over(data)))
    except ValueError:
        message = "The operation's `result.select` does not fit this result."
        raise Failure("connector_misconfigured", message) from None


def _budget(call: Call, data: Json, shapings: list[Shaping]) -> int | None:
    if call.purpose == "step":
        return None  # The next step needs all of it. The flow's own result has a budget.
    if stated := [one.max_tokens for one in shapings if one.max_tokens]:
        return min(stated)
    return MCP_BUDGET if call.origin.via == "mcp" and not _has_media(call, data) else None


def _has_media(call: Call, data: Json) -> bool:
    """A model is shown an image as an image, so its length as text says nothing of its cost."""
    blocks = data.get("content") if call.tool.listing.row.kind == "mcp" and isinstance(data, dict) else None
    return isinstance(blocks, list) and any(
        isinstance(block, dict) and block.get("type") in ("image", "audio") for block in blocks
    )


async def _save(call: Call, outcome: Outcome, whole: Json) -> None:
    name, session_id = call.tool.spec.save_as, call.ask.session_id
    if not (name and session_id and call.caller) or call.origin.on_authority:
        return
    secrets = with_sensitive(call.inherited_secrets, whole, call.tool)
    source = outcome.meta.get("source", call.tool.full_name)
    saved = Saved(outcome.data, secrets, untrusted.lasts_for_source(call.runtime, source))
    outcome.meta["saved_as"] = None
    with suppress(psycopg.Error):
        if await call.runtime.sessions.save(call.caller, session_id, name, saved, call.id):
            outcome.meta["saved_as"] = name
