"""Reading entries with their redacted bodies, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import F, Func, IntegerField, QuerySet
from django.db.models.expressions import Case, When

from connectors import JsonObject, jsontext
from reach_admin.audit.models import Body, LedgerEntry

SMALL_BODY = 8 * 1024
"""Bodies up to this size come with their entries; a larger one is fetched when it is read."""


@dataclass
class Record:
    """An entry as people may see it."""

    id: int
    at: datetime
    call_id: UUID | None
    event: str
    actor: str
    status: str | None
    facts_text: str
    body_bytes: int | None
    body_text: str | None

    @cached_property
    def facts(self) -> JsonObject:
        parsed: JsonObject = jsontext.loads(self.facts_text.encode())
        return parsed

    @cached_property
    def body(self) -> JsonObject:
        """Redacted, and empty once it has been erased."""
        text = self.body_text
        if text is None and not self.erased:
            text = Body.objects.filter(pk=self.id).values_list("text", flat=True).first()
        parsed: JsonObject = jsontext.loads(text.encode()) if text else {}
        parsed.pop("salt", None)
        return parsed

    @property
    def erased(self) -> bool:
        return not self.body_bytes

    def shown(self) -> JsonObject:
        """Its facts, with the body under `body`: a line of an export."""
        facts = {name: value for name, value in self.facts.items() if name not in ("at", "call", "body")}
        return {
            "id": self.id,
            "at": self.at,
            "call_id": self.call_id and str(self.call_id),
            "event": self.event,
            "actor": self.actor,
            "status": self.status,
            **facts,
            "body": None if self.erased else self.body,
        }


def records(entries: QuerySet[LedgerEntry], limit: int | None = None) -> Iterator[Record]:
    """In the queryset's order. Let go of each before the next, and only one large body is held at once."""
    sized = entries.annotate(size=Func(F("body__text"), function="octet_length", output_field=IntegerField()))
    rows = sized.annotate(small=Case(When(size__lte=SMALL_BODY, then=F("body__text"))))
    columns = ("id", "at", "call_id", "event", "actor", "status", "facts", "size", "small")
    return (Record(*row) for row in rows.values_list(*columns)[:limit])


def of_calls(call_ids: Iterable[UUID]) -> QuerySet[LedgerEntry]:
    """For calls that the reader is already known to be allowed to see."""
    entries: QuerySet[LedgerEntry] = LedgerEntry.objects.filter(call_id__in=list(call_ids))
    return entries.order_by("id")


def first_entries(call_ids: Iterable[UUID]) -> Iterator[Record]:
    """Each call's first entry, which has its arguments, newest call first."""
    return records(of_calls(call_ids).order_by("-call_id", "id").distinct("call_id"))
