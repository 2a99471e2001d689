"""What the search box finds, among what the person may see."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet, Value
from django.db.models.functions import Concat, Length
from django.urls import reverse

from reach_admin.access.models import Agent
from reach_admin.audit import search, terms
from reach_admin.audit.models import Call
from reach_admin.jobs import review
from reach_admin.jobs.models import Job
from reach_admin.jobs.states import NEEDS_ATTENTION
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.models import Connector, Operation
from reach_admin.tokens import PREFIX_LENGTH

MOST = 8
_FOR_A_PERSON = ("pending_approval", *NEEDS_ATTENTION)


class Hit(NamedTuple):
    name: str
    url: str
    note: str = ""
    state: str = ""
    at: datetime | None = None


class Group(NamedTuple):
    title: str
    hits: list[Hit]
    more: str | None


def identified(actor: Actor, text: str) -> str | None:
    """Where a call, trace or session id leads, or a key's prefix."""
    calls = Call.objects.visible_to(actor)
    if given := _uuid(text):
        job = Job.objects.visible_to(actor).filter(id=given).only("state").first()
        if not (job and job.state in _FOR_A_PERSON) and calls.filter(id=given).exists():
            return reverse("call", args=[given])
        if job:
            return reverse("approval", args=[given])
        if calls.filter(trace_id=given).exists():
            return reverse("audit", query={"trace_id": given.hex})
    if agent := Agent.objects.visible_to(actor).filter(keys__prefix=text[:PREFIX_LENGTH]).first():
        return reverse("agent", args=[agent.name])
    return next((hit.url for hit in _sessions(actor, text) if not _means_more(actor, text)), None)


def _means_more(actor: Actor, session_id: str) -> bool:
    """Agents choose session ids, so one must not hide an order or a connector that goes by the same text."""
    others = Call.objects.visible_to(actor).filter(purpose=None).exclude(session_id=session_id)
    words = terms.sought(session_id)
    named = (model.objects.visible_to(actor).filter(name=session_id) for model in (Connector, Agent))
    return any(one.exists() for one in named) or bool(words and others.filter(terms__contains=words).exists())


def _uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def matches(actor: Actor, text: str) -> list[Group]:
    groups = [_group("Waiting for a person", _jobs(actor, text))]
    if actor.has_anywhere(*READERS):
        connectors = _named(Connector.objects.visible_to(actor), text, "connector")
        agents = _named(Agent.objects.visible_to(actor), text, "agent")
        groups += [
            _group("Connectors", connectors, reverse("connectors", query={"q": text})),
            _group("Agents", agents, reverse("agents", query={"q": text})),
            _group("Operations", _operations(actor, text)),
            _group("Sessions", _sessions(actor, text)),
            _group("Calls", _calls(actor, text), reverse("audit", query={"q": text})),
        ]
    return [group for group in groups if group.hits]


def _group(title: str, hits: Iterable[Hit], all_of_them: str | None = None) -> Group:
    found = list(hits)
    return Group(title, found[:MOST], all_of_them if len(found) > MOST else None)


def _jobs(actor: Actor, text: str) -> Iterator[Hit]:
    if words := terms.sought(text):
        worded = Call.objects.filter(status__in=_FOR_A_PERSON, terms__contains=words).values("id")
        jobs = Job.objects.visible_to(actor).filter(state__in=_FOR_A_PERSON, id__in=worded)
        for one in review.headings(actor, list(jobs.order_by("id")[:MOST])):
            url = reverse("approval", args=[one["call_id"]])
            yield Hit(one["summary"], url, one["agent"], one["status"], one["created_at"])


def _named(rows: QuerySet[Connector] | QuerySet[Agent], text: str, place: str) -> Iterator[Hit]:
    for row in rows.filter(name__icontains=text).order_by(Length("name"), "name")[: MOST + 1]:
        yield Hit(row.name, reverse(place, args=[row.name]), row.definition.get("description", ""), row.mode)


def _operations(actor: Actor, text: str) -> Iterator[Hit]:
    rows = Operation.objects.filter(
        connector__in=Connector.objects.visible_to(actor), definition__isnull=False
    )
    rows = rows.alias(full_name=Concat("connector", Value("."), "name"))
    named = rows.filter(full_name__icontains=text) if "." in text else rows.filter(name__icontains=text)
    for row in named.order_by(Length("name"), "id")[:MOST]:
        url = reverse("connector_operation", args=[row.connector_id, row.name])
        yield Hit(f"{row.connector_id}.{row.name}", url, (row.definition or {}).get("description", ""))


def _sessions(actor: Actor, text: str) -> Iterator[Hit]:
    if Call.objects.visible_to(actor).filter(session_id=text).exists():
        yield Hit(text, reverse("audit", query={"session_id": text}))


def _calls(actor: Actor, text: str) -> Iterator[Hit]:
    for call in search.calls(actor, search.Filters(q=text), limit=MOST + 1).calls:
        name = f"{call.connector}.{call.operation}" if call.connector else "No such operation"
        yield Hit(name, reverse("call", args=[call.id]), call.agent or "No known agent", call.status, call.at)
