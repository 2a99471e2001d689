"""Scheduled probes, for connectors whose traffic says nothing.

A driver's handshake leaves no entry in the ledger, so it is the routine probe. A connector's own `probe` read
is a recorded call: it has the last word, but runs only hourly, when the handshake's answer changes, and at
growing intervals while it fails.
"""

import asyncio
from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone

from reach_admin.gateway import probing
from reach_admin.gateway.monitoring import health
from reach_admin.gateway.monitoring.models import Health
from reach_admin.gateway.probing import Probed
from reach_admin.gateway.runtime import Runtime
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.installation import current_settings
from reach_admin.registry.catalog import Listing

MOST_AT_ONCE = 100
SECOND_OPINION = timedelta(seconds=5)
BETWEEN_READS = timedelta(hours=1)
LONGEST_WAIT_WHILE_FAILING = timedelta(minutes=10)


def start_due() -> None:
    """Returns at once, so that a slow upstream delays no other check."""
    checks = current_settings().health
    every = timedelta(seconds=checks.probe_every)
    if checks.probes and (due := take_due(every)):
        runtime = Runtime.in_background()
        runtime.loop.call_soon_threadsafe(
            lambda: runtime.spawn(probe_all(runtime, due, every), drained=False)
        )


@transaction.atomic
def take_due(every: timedelta) -> list[Health]:
    health.take_turn()
    now = timezone.now()
    idle = Health.objects.filter(
        Q(probe_due_at=None) | Q(probe_due_at__lte=now),
        # Nothing is dialled, and no command started, for a connector that nobody has called or probed yet.
        Q(called_at__lte=now - every)
        | Q(called_at=None, probed_at__lte=now - every)
        | Q(called_at=None, probe_due_at__isnull=False),
    )
    due = list(idle.exclude(state="paused").order_by("probe_due_at")[:MOST_AT_ONCE])
    Health.objects.filter(pk__in=[one.pk for one in due]).update(probe_due_at=now + every)
    return due


async def probe_all(runtime: Runtime, due: list[Health], every: timedelta) -> None:
    await runtime.watcher.catch_up()
    listings, noting = runtime.watcher.snapshot.listings, asyncio.Lock()

    async def probe(known: Health) -> None:
        listing = listings.get(known.pk)
        if (
            listing
            and not health.held_back(listing.row)
            and (found := await _probe(runtime, listing, known, every))
        ):
            # One at a time, because drivers share these threads.
            async with noting:
                await asyncio.to_thread(_note, *found)

    await asyncio.gather(*map(probe, due))


async def _probe(
    runtime: Runtime, listing: Listing, known: Health, every: timedelta
) -> tuple[Probed, dict[str, Any]] | None:
    probed, now = await probing.probe(runtime, listing, Actor.system().name, handshake=True), timezone.now()
    schedule: dict[str, Any] = {"handshake_ok": probed.ok}
    if listing.spec.probe:
        if probed.ok == known.handshake_ok and known.read_due_at and now < known.read_due_at:
            return None
        probed = await probing.probe(runtime, listing, Actor.system().name)
        failing = min(every / 2 * 2 ** min(known.probe_failures, 10), LONGEST_WAIT_WHILE_FAILING)
        schedule["read_due_at"] = now + (BETWEEN_READS if probed.ok else failing)
    if not probed.ok and not known.probe_failures:
        schedule["probe_due_at"] = schedule["read_due_at"] = now + SECOND_OPINION
    return probed, schedule


def _note(probed: Probed, schedule: dict[str, Any]) -> None:
    try:
        health.note_probe(probed, **schedule)
    finally:
        connection.close()
