"""Marks an agent whenever it is handed an untrusted connector's content, at first hand or from a copy."""

from typing import TYPE_CHECKING

from reach_admin.access.callers import Caller
from reach_admin.database import Link
from reach_admin.registry.catalog import Listing

if TYPE_CHECKING:
    from reach_admin.gateway.runtime import Runtime

_MARK = """
    INSERT INTO reach_untrusted AS mark VALUES (%s, now() + %s * interval '1 s')
    ON CONFLICT (agent) DO UPDATE SET until = greatest(mark.until, excluded.until)"""


def lasts(listing: Listing) -> float:
    """Seconds for which the connector's content marks an agent; 0 if it is trusted."""
    return listing.spec.untrusted_for if listing.spec.untrusted else 0


async def mark(link: Link, caller: Caller, seconds: float) -> None:
    if seconds:
        await link.fetch(_MARK, [caller.name, seconds])


def lasts_for_source(runtime: Runtime, source: str | None) -> float:
    """For a result of `connector.operation`, which if it is a flow may hold what any of its steps read."""
    listings = runtime.watcher.snapshot.listings
    connector, _, operation = (source or "").partition(".")
    listing = listings.get(connector)
    if listing is None:
        return 0
    tool = listing.defined.get(operation)
    if tool and listing.row.kind == "flow":
        steps = tool.operation.binding.steps.values()
        reached = filter(None, (listings.get(step.call.partition(".")[0]) for step in steps))
        return max(map(lasts, [listing, *reached]))
    return 0 if tool and tool.effect == "write" else lasts(listing)


async def mark_for_source(runtime: Runtime, caller: Caller, source: str | None) -> None:
    await mark(runtime.durable, caller, lasts_for_source(runtime, source))
