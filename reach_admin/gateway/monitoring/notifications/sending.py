"""Gives each destination that has something due a turn on a thread, so that none waits for another."""

import logging
import random
import threading
from collections import Counter
from dataclasses import asdict
from datetime import datetime, timedelta

from django.db import connection, transaction
from django.db.models import Count, Exists, F, OuterRef, QuerySet
from django.utils import timezone

from connectors import DriverError, JsonObject
from reach_admin import keyring
from reach_admin.access.models import Agent
from reach_admin.audit.recording import record
from reach_admin.gateway.monitoring.models import Delivery, Destination
from reach_admin.gateway.monitoring.notifications import receivers, wording
from reach_admin.gateway.monitoring.notifications.outbox import still_holds
from reach_admin.gateway.monitoring.notifications.receivers import (
    SENT_SINGLY,
    AgentCallback,
    AppriseChannel,
    Item,
    Receiver,
)
from reach_admin.gateway.monitoring.notifications.webhooks import Sent
from reach_admin.jobs.models import Job
from reach_admin.people.actor import Actor

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
"""Longer than any turn."""
KEPT_FOR = timedelta(hours=24)
MOST_WAITING = 10_000
JOBS_AT_ONCE = 20
LONGEST_BACK_OFF = 900
LONGEST_REST = 60
# People get up to this many messages at once, and then one in each interval.
ALLOWANCE, INTERVAL = 10, timedelta(seconds=30)
MOST_TURNS = {AppriseChannel: 8, receivers.WebhookChannel: 32, AgentCallback: 32}

_turns: dict[threading.Thread, type[Receiver]] = {}


def start_turns() -> None:
    for thread in [thread for thread in _turns if not thread.is_alive()]:
        del _turns[thread]
    now, running = timezone.now(), Counter(_turns.values())
    waiting = Delivery.objects.filter(destination=OuterRef("pk"), due_at__lte=now)
    due = list(Destination.objects.filter(Exists(waiting), free_at__lte=now).order_by("free_at"))
    for destination, receiver in _with_receivers(due):
        if receiver is None:
            destination.delete()
        elif running[type(receiver)] < MOST_TURNS[type(receiver)] and _take(destination):
            running[type(receiver)] += 1
            thread = threading.Thread(target=_turn, args=(destination, receiver), daemon=True)
            _turns[thread] = type(receiver)
            thread.start()


def abandon_backlog() -> None:
    """What is too old, or too much, for a destination that is not taking it."""
    old = timezone.now() - KEPT_FOR
    for destination in Destination.objects.annotate(waiting=Count("deliveries")).filter(waiting__gt=0):
        queue = Delivery.objects.filter(destination=destination)
        surplus = queue.order_by("-created_at").values("id")[MOST_WAITING:]
        _abandon(destination, queue.filter(created_at__lt=old) | queue.filter(id__in=surplus))


@transaction.atomic
def _abandon(destination: Destination, deliveries: QuerySet[Delivery]) -> None:
    if count := deliveries.delete()[0]:
        Destination.objects.filter(id=destination.id).update(abandoned=F("abandoned") + count)
        subject = f"{destination.kind} {destination.name}"
        record(Actor.system(), "notification.abandoned", subject=subject, count=count)


def _with_receivers(due: list[Destination]) -> list[tuple[Destination, Receiver | None]]:
    channels = receivers.channels() if due else {}
    agents = Agent.objects.in_bulk([one.name for one in due if one.kind == "callback"])
    return [
        (one, channels.get(one.name) if one.kind == "channel" else receivers.callback(agents.get(one.name)))
        for one in due
    ]


def _take(destination: Destination) -> bool:
    seen, destination.free_at = destination.free_at, timezone.now() + LEASE
    return bool(
        Destination.objects.filter(id=destination.id, free_at=seen).update(free_at=destination.free_at)
    )


def _turn(destination: Destination, receiver: Receiver) -> None:
    try:
        items = _due_items(destination, receiver)
        connection.close()
        _settle(destination, items, _send(destination, receiver, items) if items else Sent())
    except Exception:
        logger.exception("Sending to the %s %s failed", destination.kind, destination.name)
    finally:
        connection.close()


def _due_items(destination: Destination, receiver: Receiver) -> list[Item]:
    due = list(destination.deliveries.filter(due_at__lte=timezone.now()).order_by("due_at")[: receiver.batch])
    items, stale = [], []
    # A few jobs at a time, since each may carry a large preview or result.
    for start in range(0, len(due), JOBS_AT_ONCE):
        some = due[start : start + JOBS_AT_ONCE]
        jobs = Job.objects.in_bulk({one.job_id for one in some if one.job_id})
        for one in some:
            content = _content(one, jobs.get(one.job_id), receiver)
            if content is None:
                stale.append(one.id)
            else:
                items.append(Item(one, content))
    Delivery.objects.filter(id__in=stale).delete()
    return items


def _content(delivery: Delivery, job: Job | None, receiver: Receiver) -> JsonObject | None:
    """None if it should no longer be sent."""
    if isinstance(receiver, AgentCallback) and (job or delivery).created_at < receiver.agent_created_at:
        return None  # It was for a deleted agent of the same name.
    if delivery.sealed:
        return dict(keyring.decrypt(delivery.sealed))
    if job is None or not still_holds(delivery.type, job):
        return None
    if isinstance(receiver, AgentCallback):
        return wording.outcome_for_agent(job)
    return asdict(wording.about_job(delivery.type, job))


def _send(destination: Destination, receiver: Receiver, items: list[Item]) -> Sent:
    try:
        if not isinstance(receiver, AppriseChannel):
            return receiver.send(items)
        now = timezone.now()
        spent = max(destination.paced_until, now)
        singly = max(1, min(SENT_SINGLY, ALLOWANCE - (spent - now) // INTERVAL))
        sent = receiver.send(items, singly=singly)
        messages = len(sent.arrived) if len(items) <= singly else bool(sent.arrived)
        destination.paced_until = spent + INTERVAL * messages
        return sent
    except DriverError as error:
        return Sent(failed=dict.fromkeys((item.id for item in items), error))


@transaction.atomic
def _settle(destination: Destination, items: list[Item], sent: Sent) -> None:
    now = timezone.now()
    Delivery.objects.filter(id__in=sent.arrived).delete()
    changes: dict[str, object] = {"paced_until": destination.paced_until}
    free_at = max(now, destination.paced_until - INTERVAL * (ALLOWANCE - 1))
    if sent.arrived:
        destination.failures = 0
        changes |= {"delivered": F("delivered") + len(sent.arrived), "last_delivered_at": now, "error": None}
    if sent.failed:
        error = next(iter(sent.failed.values()))
        attempts = min(item.delivery.attempts for item in items if item.id in sent.failed)
        # Each backs off by itself too, so that one which the receiver always refuses holds up no other.
        retry_at = _after(now, attempts, LONGEST_BACK_OFF)
        Delivery.objects.filter(id__in=sent.failed).update(attempts=F("attempts") + 1, due_at=retry_at)
        asked = now + timedelta(seconds=min(error.retry_after or 0, LONGEST_BACK_OFF))
        free_at = max(free_at, asked, _after(now, destination.failures, LONGEST_REST))
        if not destination.failures:
            logger.warning("The %s %s failed: %s", destination.kind, destination.name, error.message)
        destination.failures += 1
        changes |= {"error": error.message, "failed_at": now}
    Destination.objects.filter(id=destination.id).update(
        free_at=free_at, failures=destination.failures, **changes
    )


def _after(now: datetime, failures: int, longest: float) -> datetime:
    return now + timedelta(seconds=min(2 ** min(failures, 20), longest) * random.uniform(0.75, 1))
