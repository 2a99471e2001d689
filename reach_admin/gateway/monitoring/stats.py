"""Each connector at a glance, in the same few queries however many there are."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Count
from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit.proof import rollups
from reach_admin.errors import NotFound
from reach_admin.gateway.monitoring import processes
from reach_admin.gateway.monitoring.health import held_back
from reach_admin.gateway.monitoring.models import Health, HealthChange
from reach_admin.jobs.models import Job
from reach_admin.jobs.states import NEEDS_ATTENTION, OPEN
from reach_admin.people.actor import Actor
from reach_admin.registry.models import Connector

HOUR = 3600
JOB_STATES = (*OPEN, *NEEDS_ATTENTION)


def stats(actor: Actor, connection: str | None = None, *, window: float = HOUR) -> list[JsonObject]:
    """Volume, errors and latency cover the last `window` seconds. The rest is as of now."""
    rows = snapshot(actor, connection)
    since = timezone.now() - timedelta(seconds=window)
    totals = rollups.grouped(actor, "connector", since, connector=connection)
    return [{**row, **_traffic(totals.get(row["connection"], rollups.Totals()))} for row in rows]


def snapshot(
    actor: Actor, connection: str | None = None, *, states: Collection[str] = JOB_STATES
) -> list[JsonObject]:
    """Jobs are counted only in the given states, since there may be very many in the others."""
    connectors = _visible(actor, connection)
    loads, _ = processes.reports()
    jobs = _jobs([one.name for one in connectors], states)
    return [
        {
            "connection": one.name,
            "kind": one.kind,
            "team": one.team.name,
            "health": health_of(one),
            "breaker": "open" if one.breaker_forced else load.breaker,
            "in_flight": load.in_flight,
            "pool": {"in_use": load.pool_in_use, "size": load.pool_size} if load.pool_size else None,
            "jobs": {state: jobs[one.name][state] for state in states},
        }
        for one in connectors
        for load in [loads[one.name]]
    ]


def health_of(connector: Connector) -> JsonObject:
    """Makes no query for a connector that was read with `select_related("health")`."""
    health: Health = getattr(connector, "health", None) or Health(since=connector.created_at)
    shown = {"state": health.state, "since": health.since, "cause": health.cause}
    # A pause, and its end, show at once and not only after the next check.
    if (cause := held_back(connector)) and health.state != "paused":
        shown = {"state": "paused", "since": timezone.now(), "cause": cause}
    elif not cause and health.state == "paused":
        shown = {"state": "unknown", "since": timezone.now(), "cause": ""}
    return {**shown, "probe": health.probe and {**health.probe, "at": health.probed_at}}


def history(actor: Actor, connection: str, limit: int = 100) -> list[JsonObject]:
    """Its changes of state, newest first."""
    changes = HealthChange.objects.filter(connector__in=_visible(actor, connection)).order_by("-id")
    return [dict(change) for change in changes.values("at", "state", "cause")[:limit]]


def _visible(actor: Actor, connection: str | None) -> list[Connector]:
    connectors = Connector.objects.visible_to(actor).select_related("team", "health").defer("sealed")
    found = list(connectors if connection is None else connectors.filter(name=connection))
    if connection is not None and not found:
        raise NotFound(f"There is no connector '{connection}'.")
    return found


def _jobs(connectors: Collection[str], states: Collection[str]) -> defaultdict[str, Counter[str]]:
    counts = defaultdict[str, Counter[str]](Counter)
    jobs = Job.objects.filter(connector__in=connectors, state__in=states)
    for connector, state, count in jobs.values_list("connector", "state").annotate(count=Count("*")):
        counts[connector][state] = count
    return counts


def _traffic(totals: rollups.Totals) -> JsonObject:
    quantiles = {"p50": totals.p50, "p95": totals.p95, "p99": totals.p99}
    return {
        "calls": totals.count,
        "errors": totals.errors,
        "refused": totals.refused,
        "error_rate": round(totals.error_rate, 4),
        "latency_ms": {name: value and round(value, 1) for name, value in quantiles.items()},
    }
