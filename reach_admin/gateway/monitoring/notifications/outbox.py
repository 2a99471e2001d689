"""Events become deliveries, in the transaction that causes them. Nothing here touches the network."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import cache

from django.db import transaction

from connectors import JsonObject
from reach_admin import keyring
from reach_admin.access.models import Agent
from reach_admin.gateway.monitoring.models import Delivery, Destination
from reach_admin.gateway.monitoring.notifications.wording import Message
from reach_admin.jobs.models import Job, Notice
from reach_admin.jobs.states import OPEN
from reach_admin.registry.actions.installation import current_settings
from reach_admin.registry.installation import Channel, Topic

BATCH = 500
_FOR_PEOPLE: dict[str, tuple[Topic, str]] = {
    "pending_approval": ("approvals", "call.held"),
    "reminder": ("approvals", "call.reminder"),
    "unknown": ("attention", "call.unknown"),
    "dead": ("attention", "call.dead"),
}


def alert(
    topic: Topic,
    type: str,
    title: str,
    text: str = "",
    *,
    quote: str = "",
    path: str = "/",
    teams: Collection[str] = (),
    data: JsonObject | None = None,
) -> None:
    """Tell the channels that take this topic, for everyone or for one of these teams.

    `quote` is for words that are not ours, `path` is a page of the console, and `data` goes to webhooks.
    """
    sealed = keyring.encrypt(asdict(Message(title, text, quote, path, data or {})))
    Delivery.objects.bulk_create(
        Delivery(destination=_destination("channel", name), type=type, sealed=sealed)
        for name in _listening(current_settings().notifications, topic, teams)
    )


def tell_agent(agent: str, type: str, data: JsonObject) -> bool:
    """Send an event to an agent's callback. Returns False if it has none."""
    if not Agent.objects.filter(name=agent, sealed__isnull=False).exists():
        return False
    Delivery.objects.create(
        destination=_destination("callback", agent), type=type, sealed=keyring.encrypt(data)
    )
    return True


def route_notices() -> None:
    """Empty the jobs' outbox. Several processes may do so at once."""
    while _route_batch() == BATCH:
        pass


def still_holds(type: str, job: Job) -> bool:
    """Nobody needs to hear of a held call that has since been decided."""
    return job.state == (
        "pending_approval" if type in ("call.held", "call.reminder") else type[len("call.") :]
    )


@transaction.atomic
def _route_batch() -> int:
    notices = list(Notice.objects.select_for_update(skip_locked=True).order_by("id")[:BATCH])
    if not notices:
        return 0
    channels, destination = current_settings().notifications, cache(_destination)
    jobs = Job.objects.only("agent", "owner", "deciders", "callback").in_bulk({one.job_id for one in notices})
    Delivery.objects.bulk_create(
        Delivery(destination=destination(kind, name), type=type, job_id=notice.job_id)
        for notice in notices
        if notice.job_id in jobs
        for kind, name, type in _routes(notice.event, jobs[notice.job_id], channels)
    )
    Notice.objects.filter(id__in=[one.id for one in notices]).delete()
    return len(notices)


def _routes(event: str, job: Job, channels: dict[str, Channel]) -> Iterator[tuple[str, str, str]]:
    if event in _FOR_PEOPLE:
        topic, type = _FOR_PEOPLE[event]
        deciding = [one.removeprefix("member:") for one in job.deciders or () if one.startswith("member:")]
        for name in _listening(channels, topic, [job.owner, *deciding]):
            yield "channel", name, type
    if job.callback and event not in (*OPEN, "reminder"):
        yield "callback", job.agent, f"call.{event}"


def _listening(channels: dict[str, Channel], topic: Topic, teams: Collection[str]) -> list[str]:
    return [name for name, one in channels.items() if topic in one.topics and one.team in (None, *teams)]


def _destination(kind: str, name: str) -> Destination:
    return Destination.objects.get_or_create(kind=kind, name=name)[0]
