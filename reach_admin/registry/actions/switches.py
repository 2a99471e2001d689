"""Emergency switches. They take effect in every process within a second."""

from django.db import transaction

from reach_admin.audit.recording import record
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.connectors import administered
from reach_admin.registry.models import Installation


@transaction.atomic
def pause_connector(actor: Actor, name: str, *, paused: bool) -> None:
    Installation.locked()
    row = administered(actor, name)
    row.paused, row.revision = paused, Installation.next_version()
    row.save()
    event = "connector.paused" if paused else "connector.resumed"
    record(actor, event, subject=name, connector=name, team=row.team.name, config=row.revision)


@transaction.atomic
def pause_writes(actor: Actor, *, paused: bool) -> None:
    actor.require("admin")
    Installation.objects.update(writes_paused=paused)
    record(actor, "writes.paused" if paused else "writes.resumed", config=Installation.next_version())


@transaction.atomic
def set_breaker(actor: Actor, name: str, *, opened: bool) -> None:
    """Hold the breaker open until it is reset, or reset it to closed."""
    Installation.locked()
    row = administered(actor, name)
    row.breaker_forced, row.revision = opened, Installation.next_version()
    row.breaker_resets += 1
    row.save()
    event = "breaker.opened" if opened else "breaker.reset"
    record(actor, event, subject=name, connector=name, team=row.team.name, config=row.revision)
