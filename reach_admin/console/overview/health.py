"""Each connector's state now, its traffic over a window, and its health through that window."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit.proof import rollups
from reach_admin.console.overview.window import Window
from reach_admin.gateway.monitoring import stats
from reach_admin.gateway.monitoring.models import HealthChange

SLICES = 50
FEWEST_TO_COMPARE = 5
_WORST_FIRST = ("down", "degraded", "paused", "healthy", "unknown")
_TONES = {"down": "bad", "degraded": "warn", "paused": "plain", "healthy": "good"}


def connectors(window: Window) -> list[JsonObject]:
    """Those in trouble, then the busiest."""
    totals = rollups.grouped(
        window.actor, "connector", window.since, connector=window.connection, agent=window.agent
    )
    rows = [
        row | {"totals": totals.get(row["connection"]) or rollups.Totals(), "troubled": _is_troubled(row)}
        for row in stats.snapshot(window.actor, states=("queued", "dead"))
        if window.connection in (None, row["connection"])
        and (not window.agent or row["connection"] in totals)
    ]
    return sorted(rows, key=lambda row: (not row["troubled"], -row["totals"].count))


def _is_troubled(row: JsonObject) -> bool:
    return row["health"]["state"] in ("down", "degraded") or row["breaker"] != "closed"


def slowest(rows: Sequence[JsonObject]) -> JsonObject | None:
    busy = [row for row in rows if row["totals"].timed >= FEWEST_TO_COMPARE]
    return max(busy, key=lambda row: row["totals"].p95) if len(busy) > 1 else None


def with_history(rows: Sequence[JsonObject], since: datetime) -> list[JsonObject]:
    changes = HealthChange.objects.filter(connector__in=[row["connection"] for row in rows])
    ordered = changes.values_list("connector", "at", "state").order_by("connector_id", "-at")
    found, now = defaultdict(list), timezone.now()
    for name, at, state in (
        *ordered.filter(at__gt=since),
        *ordered.filter(at__lte=since).distinct("connector_id"),
    ):
        found[name].append((max(0.0, (at - since) / (now - since)), state))
    return [row | _strip(found[row["connection"]]) for row in rows]


def _strip(changes: list[tuple[float, str]]) -> JsonObject:
    """From changes, newest first, each at its share of the window. A slice shows the worst state in it."""
    slices, end, spent = ["unknown"] * SLICES, 1.0, defaultdict[str, float](float)
    for start, state in changes:
        for index in range(int(start * SLICES), min(SLICES, int(end * SLICES) + 1)):
            slices[index] = min(slices[index], state, key=_WORST_FIRST.index)
        spent[state] += end - start
        end = start
    stretches, left = [], 0
    for state, run in groupby(slices):
        width = len(list(run)) * 100 // SLICES
        if state in _TONES:
            stretches.append({"tone": _TONES[state], "left": left, "width": width})
        left += width
    words = ", ".join(f"{state} {share:.0%}" for state, share in spent.items() if state in _TONES)
    return {"stretches": stretches, "history": f"Of the time: {words}" if words else "No history yet"}
