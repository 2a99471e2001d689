"""Finding calls, newest first, in a time that does not grow with the history.

Postgres cannot tell how rare a word or a combination of filters is, and a wrong guess reads the whole
table. So a search tries each plan within a bound: common matches fill a page from the newest calls, and
rare ones come from the index of terms.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from connectors import JsonObject
from reach_admin.audit import terms
from reach_admin.audit.filters import Filters
from reach_admin.audit.ids import first_id_at
from reach_admin.audit.models import Call, Facets
from reach_admin.errors import Invalid, NotFound, Problem
from reach_admin.people.actor import READERS, Actor

__all__ = ["INTERNAL", "Filters", "Found", "calls", "each", "summaries", "summary", "visible_call"]

INTERNAL = ("preview", "precheck", "choices", "reconcile", "fallback", "shadow", "probe")
"""The purposes of the reads that the gateway makes by itself."""
CALLS_A_BLOCK = 20
"""Reading costs by the block. Consecutive calls share one; those of one agent or status have one each."""
FIRST_STEP = 200
WORTH_READING = 50
"""Blocks to read in order for each match. Rarer matches are sought in the index of terms."""
MOST_READ = 500_000
FEW = 3_000


@dataclass(frozen=True)
class Found:
    calls: list[Call]
    next: UUID | None
    """Give it as `after` for the next page."""


def calls(actor: Actor, filters: Filters, *, after: UUID | str | None = None, limit: int = 50) -> Found:
    found = _Search(actor, filters, _cursor(after)).newest(limit + 1)
    return Found(found[:limit], found[limit - 1].id if len(found) > limit else None)


def each(actor: Actor, filters: Filters, batch: int = 1000) -> Iterator[list[Call]]:
    """Every match, newest first, a batch at a time."""
    after = None
    while True:
        found = calls(actor, filters, after=after, limit=batch)
        if found.calls:
            yield found.calls
        if (after := found.next) is None:
            return


def visible_call(actor: Actor, call_id: UUID | str) -> Call:
    call: Call | None = Call.objects.visible_to(actor).defer("terms").filter(id=call_id).first()
    if call is None:
        raise NotFound(f"There is no call {call_id} that you may read.")
    return call


def summary(call: Call) -> JsonObject:
    return {
        "call_id": str(call.id),
        "at": call.arrived_at,
        "agent": call.agent,
        "team": call.team,
        "connection": call.connector,
        "operation": call.operation,
        "effect": call.effect,
        "status": call.status,
        "error": call.error,
        "cost_ms": call.ms,
        "trace_id": call.trace_id and call.trace_id.hex,
        "session_id": call.session_id,
        "parent_id": call.parent_id and str(call.parent_id),
        "purpose": call.purpose,
    }


def summaries(found: list[Call]) -> list[JsonObject]:
    """With each call's first few `resources` and `approvers`, in one query."""
    named = RawSQL(
        "ARRAY(SELECT term FROM unnest(terms) term WHERE term ~ '^(resource|approver)=' LIMIT 20)", ()
    )
    held = dict(Call.objects.filter(id__in=[call.id for call in found]).values_list("id", named))

    def values(call: Call, field: str) -> list[str]:
        start = terms.exact(field, "")
        return sorted(term.removeprefix(start) for term in held.get(call.id, ()) if term.startswith(start))

    return [
        {**summary(call), "resources": values(call, "resource"), "approvers": values(call, "approver")}
        for call in found
    ]


def _cursor(after: UUID | str | None) -> UUID | None:
    try:
        return UUID(str(after)) if after else None
    except ValueError:
        raise Invalid(Problem(("after",), "this is not from a `next` link")) from None


class _Search:
    def __init__(self, actor: Actor, filters: Filters, after: UUID | None) -> None:
        self.actor, self.filters = actor, filters
        self.period = Q(id__lt=after) if after else Q()
        if filters.since:
            self.period &= Q(id__gte=first_id_at(filters.since))
        if filters.until:
            self.period &= Q(id__lt=first_id_at(filters.until))
        self.rows: QuerySet[Call] = Call.objects.visible_to(actor).defer("terms")
        self.identified = self._identified()
        self.rows = self.rows.filter(self.period, self._terms())
        if not (filters.internal or filters.purpose or self.identified):
            self.rows = self.rows.exclude(purpose__in=INTERNAL)
        named = {
            "agent": filters.agent,
            "connector": filters.connection,
            "operation": filters.operation,
            "error": filters.error,
            "purpose": filters.purpose,
        }
        self.named = {column: value for column, value in named.items() if value}
        self.calls_a_block = 1 if self._leading() else CALLS_A_BLOCK

    def newest(self, count: int) -> list[Call]:
        filters = self.filters
        if self.identified or filters.trace_id:
            within = self.identified & (Q(trace_id=filters.trace_id) if filters.trace_id else Q())
            with _planned(without="seqscan indexscan"):
                return list(self.rows.filter(within, self._columns()).order_by("-id")[:count])
        if filters.session_id:
            with _planned(without="seqscan"):
                return list(self.rows.filter(self._columns()).order_by("-id")[:count])
        tried_index = False
        for read, found in self._in_order(count):
            if read is None:
                return found
            if not tried_index and read > WORTH_READING * self.calls_a_block * len(found):
                if (few := self._if_few(count)) is not None:
                    return few
                tried_index = True
            if read > MOST_READ:
                break
        with _planned(without="seqscan indexscan"):
            return list(self._indexed().order_by("-id")[:count])

    def _in_order(self, count: int) -> Iterator[tuple[int | None, list[Call]]]:
        """Reads back in growing steps, giving how many it has read (None once it is done) and the matches."""
        ordered = Call.objects.filter(self.period, self._leading()).order_by("-id")
        matching, found = self.rows.filter(self._columns()).order_by("-id"), list[Call]()
        read = 0
        while True:
            step = max(read, FIRST_STEP * self.calls_a_block)
            with _planned(without="seqscan bitmapscan sort"):
                floor = next(iter(ordered.values_list("id", flat=True)[step : step + 1]), None)
                found += (matching.filter(id__gt=floor) if floor else matching)[: count - len(found)]
            read += step
            yield read if floor and len(found) < count else None, found
            ordered, matching = ordered.filter(id__lte=floor), matching.filter(id__lte=floor)

    def _if_few(self, count: int) -> list[Call] | None:
        """The index gives matches in no order, so it settles the page only if it can give them all."""
        bound = max(FEW, count)
        with _planned(without="seqscan indexscan"):
            ids = list(self._indexed().values_list("id", flat=True)[:bound])
        if len(ids) == bound:
            return None
        return list(Call.objects.defer("terms").filter(id__in=sorted(ids, key=int)[-count:]).order_by("-id"))

    def _leading(self) -> Q:
        """One filter that has an index in the order of ids."""
        statuses = self.filters.status
        if len(statuses) == 1 and statuses[0] != "succeeded":
            return Q(status=statuses[0])
        column = next((name for name in ("agent", "connector") if name in self.named), None)
        return Q((column, self.named[column])) if column else Q()

    def _columns(self) -> Q:
        filters, wanted = self.filters, Q(**self.named)
        if filters.status:
            wanted &= Q(status__in=filters.status)
        if filters.session_id:
            wanted &= Q(session_id=filters.session_id)
        if filters.team:
            wanted &= Q(team=filters.team) | Q(owner=filters.team)
        return wanted

    def _indexed(self) -> QuerySet[Call]:
        """The same conditions as `_columns`, and the actor's scope, as the index of terms holds them."""
        actor, filters = self.actor, self.filters
        choices = [[f"{column}={value}"] for column, value in self.named.items()]
        choices.append([f"status={status}" for status in filters.status])
        choices.append([f"team={filters.team}"] if filters.team else [])
        if not actor.has(*READERS):
            teams = [f"team={name}" for name in actor.teams(*READERS)]
            choices.append(teams + [f"connector={name}" for name in actor.connectors(*READERS)])
        conditions = [Q(facets__overlap=keys) for keys in choices if keys]
        return self.rows.alias(facets=Facets()).filter(*conditions)

    def _terms(self) -> Q:
        filters = self.filters
        wanted = [
            terms.exact(name, value)
            for name in ("resource", "approver", "on_behalf_of")
            if (value := getattr(filters, name))
        ]
        if filters.q and not self.identified:
            words = terms.sought(filters.q)
            if not words:
                return Q(pk__in=[])
            wanted += words
        return Q(terms__contains=wanted) if wanted else Q()

    def _identified(self) -> Q:
        """The call or trace whose id is the whole of `q`. Any other UUID is a value like the rest."""
        with suppress(ValueError):
            given = UUID(self.filters.q or "")
            for named in (Q(id=given), Q(trace_id=given)):
                if self.rows.filter(named).exists():
                    return named
        return Q()


@contextmanager
def _planned(*, without: str) -> Iterator[None]:
    settings = ["jit = off", "max_parallel_workers_per_gather = 0"]
    settings += [f"enable_{method} = off" for method in without.split()]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("; ".join(f"SET LOCAL {setting}" for setting in settings))
        yield
        # So that the settings end here even within a caller's transaction.
        transaction.set_rollback(True)
