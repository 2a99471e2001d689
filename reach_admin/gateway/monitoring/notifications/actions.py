from dataclasses import asdict

from django.db import connection
from django.db.models import Count, Q
from django.db.models.functions import Now

from connectors import DriverError, JsonObject
from reach_admin.access.actions.agents import administered
from reach_admin.access.models import Agent
from reach_admin.audit.recording import record
from reach_admin.errors import NotFound, Unavailable
from reach_admin.gateway.monitoring.models import Delivery, Destination
from reach_admin.gateway.monitoring.notifications import receivers
from reach_admin.gateway.monitoring.notifications.wording import Message
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.models import Installation


def send_test(actor: Actor, channel: str) -> None:
    """Sends now, so call it outside any transaction. Raises Unavailable if it does not arrive."""
    actor.require("admin")
    receiver = receivers.channels().get(channel)
    if receiver is None:
        raise NotFound(f"There is no notification channel '{channel}'.")
    record(actor, "notification.tested", subject=f"channel {channel}")
    _send_now(receiver, asdict(Message("A test from Agent-Reach", f"The channel {channel} works.")))
    _retry_now("channel", channel)


def send_callback_test(actor: Actor, agent: str) -> None:
    row = administered(actor, agent)
    receiver = receivers.callback(row)
    if receiver is None:
        raise NotFound(f"The agent '{agent}' has no callback.")
    record(actor, "notification.tested", subject=f"callback {agent}", team=row.team.name, agent=agent)
    _send_now(receiver, {"agent": agent})
    _retry_now("callback", agent)


def destinations(actor: Actor) -> list[JsonObject]:
    """How sending has gone, for each channel and callback that has been used and still exists."""
    agents = Agent.objects.visible_to(actor).filter(sealed__isnull=False).values("name")
    channels = Installation.objects.get().definition.get("notifications", {}) if actor.has(*READERS) else {}
    visible = Q(kind="callback", name__in=agents) | Q(kind="channel", name__in=list(channels))
    rows = Destination.objects.filter(visible).annotate(waiting=Count("deliveries")).order_by("-kind", "name")
    shown = ("kind", "name", "waiting", "delivered", "abandoned", "last_delivered_at", "error", "failed_at")
    return [dict(row) for row in rows.values(*shown)]


def _send_now(receiver: receivers.Receiver, content: JsonObject) -> None:
    connection.close()
    try:
        sent = receiver.send([receivers.Item(Delivery(type="test"), content)])
        for error in sent.failed.values():
            raise error
    except DriverError as error:
        raise Unavailable(f"The test did not arrive. {error.message}") from None


def _retry_now(kind: str, name: str) -> None:
    """It works again, so what it missed need not wait out its back-off."""
    Delivery.objects.filter(destination__kind=kind, destination__name=name).update(due_at=Now())
    Destination.objects.filter(kind=kind, name=name).update(error=None, failures=0)
