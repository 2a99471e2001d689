"""Keeps each connector's state and history, and tells people of a change."""

from collections import Counter
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from django.db import connection, transaction
from django.forms.models import model_to_dict
from django.utils import timezone

from reach_admin.audit.proof import rollups
from reach_admin.audit.recording import record
from reach_admin.gateway.monitoring import processes, verdicts
from reach_admin.gateway.monitoring.models import Health, HealthChange
from reach_admin.gateway.monitoring.notifications.outbox import alert
from reach_admin.people.actor import Actor
from reach_admin.registry.models import Connector

if TYPE_CHECKING:
    from reach_admin.gateway.probing import Probed

HISTORY_KEPT_FOR = timedelta(days=90)
_BY = ("connector", "status", "error")
_ALERTS = {
    "down": ("connector.down", "{} is down"),
    "degraded": ("connector.degraded", "The error rate of {} has jumped"),
    "healthy": ("connector.recovered", "{} has recovered"),
}


@transaction.atomic
def assess() -> None:
    """Judge every connector by what is new. Running it twice, or in two places, changes nothing more."""
    take_turn()
    now = timezone.now()
    successes, faults = _tally(rollups.lifetime(Actor.system(), _BY))
    _add_new_connectors(successes, faults, now)
    loads, _ = processes.reports()
    for health in Health.objects.select_related("connector__team").defer("connector__sealed"):
        name, before = health.connector_id, model_to_dict(health)
        verdicts.count_calls(health, successes[name], faults[name], now)
        _judge(health, loads[name].breaker, now)
        if changed := [field for field, value in model_to_dict(health).items() if value != before[field]]:
            health.save(update_fields=changed)
    HealthChange.objects.filter(at__lt=now - HISTORY_KEPT_FOR).delete()


@transaction.atomic
def note_probe(probed: Probed, **schedule: Any) -> None:
    """Count a probe, scheduled or asked for. `schedule` sets fields that say when the next ones are due."""
    take_turn()
    now = timezone.now()
    if not Health.objects.filter(connector=probed.connection).exists():
        assess()
    for health in Health.objects.filter(connector=probed.connection).select_related("connector__team"):
        verdicts.count_probe(health, probed, now)
        _judge(health, processes.reports()[0][probed.connection].breaker, now)
        for field, value in schedule.items():
            setattr(health, field, value)
        health.save()


def take_turn() -> None:
    """Whoever changes a connector's health holds this until their transaction ends."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('reach_health'))")


def held_back(connector: Connector) -> str | None:
    """Why no call reaches it, if that is an admin's doing."""
    if connector.mode == "paused":
        return "An admin paused it."
    return "An admin holds its circuit breaker open." if connector.breaker_forced else None


def _tally(groups: dict[Any, rollups.Totals]) -> tuple[Counter[str], Counter[str]]:
    successes, faults = Counter[str](), Counter[str]()
    for (name, status, error), totals in groups.items():
        if status == "succeeded":
            successes[name] += totals.count
        elif error in verdicts.FAULTS:
            faults[name] += totals.count
    return successes, faults


def _add_new_connectors(successes: Counter[str], faults: Counter[str], now: datetime) -> None:
    if names := list(Connector.objects.filter(health=None).values_list("name", flat=True)):
        # Older calls belong to an earlier connector of the same name.
        good, bad = _tally(rollups.grouped(Actor.system(), _BY, now - timedelta(minutes=1), connector=names))
        Health.objects.bulk_create(
            Health(connector_id=name, successes=successes[name] - good[name], faults=faults[name] - bad[name])
            for name in names
        )


def _judge(health: Health, breaker: str, now: datetime) -> None:
    if cause := held_back(health.connector):
        # Calls that it turned away meanwhile say nothing of the upstream.
        state, health.faults_in_a_row, health.recent_faults = "paused", 0, 0
    else:
        state, cause = verdicts.judge(health, breaker, now)
    was, health.cause = health.state, cause
    if state != was:
        health.state, health.since = state, now
        HealthChange.objects.create(connector=health.connector, at=now, state=state, cause=cause)
        if state in ("down", "degraded") or (state == "healthy" and was in ("down", "degraded")):
            _announce(health, was)


def _announce(health: Health, was: str) -> None:
    name, team = health.connector.name, health.connector.team.name
    type, title = _ALERTS[health.state]
    record(Actor.system(), type, {"cause": health.cause}, team=team, connector=name)
    data = {"connection": name, "state": health.state, "was": was}
    path = f"/connectors/{quote(name)}"
    alert("health", type, title.format(name), health.cause, path=path, teams=[team], data=data)
