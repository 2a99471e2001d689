"""Entries that are not about one call: configuration changes, sign-ins, and what was done to the ledger."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Literal

from django.db.models import F, Func, Q, QuerySet, TextField
from pydantic import Field

from connectors import JsonObject
from reach_admin.audit.filters import Moment, Query, Text
from reach_admin.audit.models import LedgerEntry
from reach_admin.audit.reading import Record, records
from reach_admin.errors import NotFound
from reach_admin.people.actor import READERS, Actor

_APART = {
    "sign_ins": ("person.signed_", "person.sign_in", "person.sessions_"),
    "events": (
        *("audit.", "ledger.", "bodies.", "log.", "secret_key.", "calls.", "notification.", "event."),
        *("connector.down", "connector.degraded", "connector.recovered"),
    ),
}
"""How the events of each kind begin. Any other event is a change of configuration."""
_MOST_REVISIONS = 500


class Subject(Func):
    """As the index `reach_ledger_subject` has it."""

    template = """substring(%(expressions)s, '"subject":"([^"]{1,200})"')"""
    output_field = TextField()


class HistoryFilters(Query):
    kind: Literal["configuration", "sign_ins", "events"] = "configuration"
    subject: Text | None = None
    """The name of the connector, agent, role or person, or a key's prefix."""
    actor: Text | None = None
    event: Text | None = None
    """An event, or how it begins, such as `agent.`."""
    since: Moment | None = None
    until: Moment | None = None
    after: int | None = Field(None, ge=1, lt=2**63)
    """From the page before."""
    limit: int = Field(50, ge=1, le=1000)


@dataclass(frozen=True)
class Happened:
    entries: list[Record]
    next: int | None


@dataclass(frozen=True)
class RulesThen:
    source: str
    """`agent NAME` or `role NAME`, as a call's `rules` cite it."""
    rules: list[JsonObject] | None
    """None if the entry that set them has been erased."""


def entries(actor: Actor, filters: HistoryFilters) -> Happened:
    """Newest first."""
    kind = _starting(_APART.get(filters.kind) or [start for one in _APART.values() for start in one])
    rows = _about(filters.subject, actor).filter(kind if filters.kind in _APART else ~kind)
    if filters.kind != "events":
        rows = rows.exclude(event__startswith="event.")  # As the index `reach_ledger_by_people` has it.
    wanted = {
        "actor": filters.actor,
        "event__startswith": filters.event,
        "at__gte": filters.since,
        "at__lt": filters.until,
        "id__lt": filters.after,
    }
    limit = filters.limit
    found = list(records(rows.filter(**{name: value for name, value in wanted.items() if value}), limit + 1))
    return Happened(found[:limit], found[limit - 1].id if len(found) > limit else None)


def entry(actor: Actor, entry_id: int) -> Record:
    found = next(records(_about(None, actor).filter(id=entry_id), 1), None)
    if found is None:
        raise NotFound(f"There is no entry {entry_id} that you may read.")
    return found


def rules_then(actor: Actor, agent: str, team: str, version: int) -> list[RulesThen]:
    """An agent's rules and its roles' at a version of the configuration, read back from the ledger.

    Empty for someone who sees the call only because it reached their connector.
    """
    if not actor.has(*READERS, team=team):
        return []
    then = _lists_then("agent", agent, version, "rules", "roles")
    found = [RulesThen(f"agent {agent}", then.get("rules"))]
    for role in then.get("roles", ()):
        found.append(RulesThen(f"role {role}", _lists_then("role", role, version, "rules").get("rules")))
    return found


def changes_after(kind: str, name: str, version: int) -> Iterable[Record]:
    """For the gateway's own use: it is not scoped to a reader."""
    return (one for one in _revisions(kind, name) if one.facts["config"] > version)


def teams_that_removed(kind: str, name: str) -> set[str]:
    """For the gateway's own use: it is not scoped to a reader."""
    removals = _about(name, Actor.system()).filter(event=f"{kind}.deleted")
    return {team for team in removals.values_list("team", flat=True) if team}


def _lists_then(kind: str, name: str, version: int, *places: str) -> JsonObject:
    """A change records a list whole, so the last one to touch it says what it was."""
    found: JsonObject = {}
    for revision in _revisions(kind, name):
        if revision.facts["config"] > version:
            continue
        if revision.erased:
            break
        changed = {one["place"]: one.get("after") or [] for one in revision.body["changes"]}
        created = revision.event.endswith(".created")
        found = {place: changed.get(place, []) for place in places if created or place in changed} | found
        if len(found) == len(places):
            break
    return found


def _revisions(kind: str, name: str) -> Iterable[Record]:
    rows = _about(name, Actor.system()).filter(event__in=[f"{kind}.created", f"{kind}.changed"])
    batch = list(records(rows, _MOST_REVISIONS))
    while batch:
        yield from batch
        more = len(batch) == _MOST_REVISIONS
        batch = list(records(rows.filter(id__lt=batch[-1].id), _MOST_REVISIONS)) if more else []


def _about(subject: str | None, actor: Actor) -> QuerySet[LedgerEntry]:
    rows: QuerySet[LedgerEntry] = LedgerEntry.objects.visible_to(actor).filter(call_id=None).order_by("-id")
    return rows.alias(subject=Subject(F("facts"))).filter(subject=subject) if subject else rows


def _starting(starts: Iterable[str]) -> Q:
    return reduce(or_, (Q(event__startswith=start) for start in starts))
