"""Prometheus metrics. They are read from the database, so every process gives the same answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from connectors import JsonObject
from reach_admin.audit.proof import rollups, sealing
from reach_admin.audit.proof.rollups import Totals
from reach_admin.gateway.monitoring import processes, stats
from reach_admin.gateway.monitoring.notifications.actions import destinations
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.models import Installation

HEALTH_STATES = ("healthy", "degraded", "down", "paused", "unknown")
Samples = Iterable[tuple[Sequence[str | None], float]]


@dataclass(frozen=True)
class _Collector:
    actor: Actor

    def collect(self) -> Iterator[Metric]:
        yield from _calls(self.actor)
        yield from _connectors(stats.snapshot(self.actor))
        yield from _notifications(destinations(self.actor))
        if self.actor.has(*READERS):
            yield from _installation()


def exposition(actor: Actor) -> bytes:
    """What this actor may see, in the text format."""
    return generate_latest(_Collector(actor))


def _calls(actor: Actor) -> Iterator[Metric]:
    def counted(name: str, meaning: str, *by: str) -> Metric:
        groups = rollups.lifetime(actor, by).items()
        return _counter(name, meaning, by, ((key, one.count) for key, one in groups if key[-1]))

    yield counted("calls", "Calls, by their first outcome.", "connector", "operation", "status")
    yield counted("agent_calls", "Each agent's calls, by their first outcome.", "agent", "status")
    yield counted("call_errors", "Calls that failed or were refused, by cause.", "connector", "error")
    calls, waits = rollups.lifetime(actor, "connector"), rollups.lifetime(actor, "connector", of="waits")
    yield _histogram("call_duration_seconds", "How long calls took, without waiting for people.", calls, 1000)
    yield _histogram("approval_wait_seconds", "How long held calls waited for a decision.", waits, 1)
    tokens = [
        ((name, stage), count)
        for name, one in calls.items()
        for stage, count in (("upstream", one.tokens_before), ("given", one.tokens_after))
    ]
    yield _counter("result_tokens", "Estimated tokens in results.", ("connector", "stage"), tokens)


def _connectors(rows: list[JsonObject]) -> Iterator[Metric]:
    by, by_state = ("connector",), ("connector", "state")
    named = {row["connection"]: row for row in rows}
    pools = {name: row["pool"] for name, row in named.items() if row["pool"]}
    health = [((n, s), row["health"]["state"] == s) for n, row in named.items() for s in HEALTH_STATES]
    yield _gauge("connector_health", "1 for the state that a connector is in.", by_state, health)
    jobs = [((n, state), count) for n, row in named.items() for state, count in row["jobs"].items()]
    yield _gauge("jobs", "Calls that wait, run or need attention.", by_state, jobs)
    opened = [((name,), row["breaker"] != "closed") for name, row in named.items()]
    yield _gauge("breaker_open", "1 if the breaker is open or half open in any process.", by, opened)
    in_flight = [((name,), row["in_flight"]) for name, row in named.items()]
    yield _gauge("calls_in_flight", "Calls that are with the upstream.", by, in_flight)
    for field, meaning in (
        ("in_use", "Pooled connections in use."),
        ("size", "The most pooled connections."),
    ):
        yield _gauge(f"pool_{field}", meaning, by, (((name,), pool[field]) for name, pool in pools.items()))


def _notifications(rows: list[JsonObject]) -> Iterator[Metric]:
    for family, field, meaning in (
        (_gauge, "waiting", "Notifications that have not arrived yet."),
        (_counter, "delivered", "Notifications that arrived."),
        (_counter, "abandoned", "Notifications that were given up."),
    ):
        samples = [((row["kind"], row["name"]), row[field]) for row in rows]
        yield family(f"notifications_{field}", meaning, ("kind", "name"), samples)


def _installation() -> Iterator[Metric]:
    alive, paused = processes.reports()[1], Installation.objects.get().writes_paused
    yield _gauge(
        "processes", "Live processes.", ("role",), (((one,), alive[one]) for one in ("web", "worker"))
    )
    yield _gauge("writes_paused", "1 while an admin has paused all writes.", (), [((), paused)])
    yield _gauge("ledger_unsealed_entries", "Entries that await sealing.", (), [((), sealing.backlog())])


def _counter(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"reach_{name}", meaning, labels=labels), samples)


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"reach_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples) -> Metric:
    for values, number in samples:
        family.add_metric([value or "" for value in values], number)
    return family


def _histogram(name: str, meaning: str, groups: Mapping[Any, Totals], per_second: int) -> Metric:
    family = HistogramMetricFamily(f"reach_{name}", meaning, labels=["connector"])
    for connector, totals in groups.items():
        bounds = [floatToGoString(bound / per_second) for bound, _ in totals.histogram]  # type: ignore[no-untyped-call]
        buckets = list(zip(bounds, accumulate(totals.buckets), strict=True))
        family.add_metric([connector or ""], buckets, totals.duration / per_second)
    return family
