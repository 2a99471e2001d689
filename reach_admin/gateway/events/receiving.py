"""Takes a webhook in. It is answered only once the event and its ledger entry are committed."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from connectors import DriverError, Forbidden, InvalidArguments, JsonObject, jsonwalk
from reach_admin import tokens
from reach_admin.audit.entries import Entry
from reach_admin.audit.writer import Change, NotCommitted
from reach_admin.gateway.ask import DEEPEST
from reach_admin.gateway.events.reading import stream_of
from reach_admin.gateway.reviewing import sealed
from reach_admin.gateway.stages.admission import check_current
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.catalog import Listing

if TYPE_CHECKING:
    from connectors.events import EventsDriver, Received
    from reach_admin.gateway.runtime import Runtime

LARGEST_EVENT = 256 * 1024


async def receive(
    runtime: Runtime, connector: str, headers: Mapping[str, str], body: bytes, address: str
) -> JsonObject:
    """Raises Failure. A pause stops agents from reading, not events from arriving."""
    check_current(runtime.watcher)
    listing = runtime.watcher.snapshot.listings.get(connector)
    if listing is None or listing.row.kind != "events":
        raise Failure("not_found", "No connector of that name receives webhooks.")
    driver: EventsDriver = runtime.upstreams.get(listing, runtime.watcher.snapshot).driver  # type: ignore[assignment]
    facts = {"team": listing.team, "owner": listing.team, "connector": connector, "address": address}
    try:
        try:
            event = _verified(driver, headers, body)
        except Failure as failure:
            if not runtime.floods.absorbs("webhook_refused", listing.team, None, address):
                await runtime.writer.commit(
                    Entry("event.refused", "unknown", {**facts, "error": failure.type})
                )
            raise
        is_new = await _store(runtime, listing, event, driver.settings.keep, facts)
    except NotCommitted:
        raise Failure("unavailable", "The gateway cannot store events just now.", retry_after=1) from None
    return {"id": event.id, "duplicate": not is_new}


def _verified(driver: EventsDriver, headers: Mapping[str, str], body: bytes) -> Received:
    if len(body) > LARGEST_EVENT:
        raise Failure("too_large", f"An event may have at most {LARGEST_EVENT // 1024} KiB.")
    try:
        event = driver.receive(headers, body)
    except Forbidden as error:
        raise Failure("unauthenticated", error.message) from None
    except InvalidArguments as error:
        raise Failure("malformed", error.message) from None
    except DriverError:
        raise Failure("connector_misconfigured", "The signing secret cannot be used.") from None
    if jsonwalk.parts(event.data).depth > DEEPEST:
        raise Failure("malformed", f"The body is nested past {DEEPEST} levels.")
    return event


async def _store(runtime: Runtime, listing: Listing, event: Received, keep: float, facts: JsonObject) -> bool:
    document = {"id": event.id, "type": event.type, "received_at": datetime.now(UTC), "data": event.data}
    row = {"stream": stream_of(listing), "digest": tokens.digest(event.id), "type": event.type}

    def entry_for(answer: JsonObject) -> Entry | None:
        if answer["number"] is None:
            return None  # Anyone who has seen a delivery can repeat it, which must not fill the ledger.
        body = {"id": event.id[:255], "type": event.type}
        return Entry("event.received", listing.name, {**facts, "number": answer["number"]}, body)

    change = Change("reach_event_add", {**row, "keep": keep, "sealed": sealed(document)}, entry_for)
    return (await runtime.writer.commit(change))["number"] is not None
