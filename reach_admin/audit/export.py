"""Ledger entries as JSON Lines or CSV, streamed. Every export is itself an entry."""

import codecs
import csv
import io
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import UTC, datetime

from asgiref.sync import sync_to_async
from django.db import connection
from django.db.models import Max
from django.http import StreamingHttpResponse

from connectors import Json, JsonObject, jsontext
from reach_admin.audit import reading, search
from reach_admin.audit.filters import Filters
from reach_admin.audit.models import LedgerEntry
from reach_admin.audit.recording import record
from reach_admin.errors import Invalid, NotAllowed, Problem
from reach_admin.people.actor import READERS, Actor

CONTENT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
COLUMNS = (
    *("id", "at", "call_id", "event", "actor", "status", "error", "team", "agent", "connector", "operation"),
    *("subject", "trace", "session", "verdict", "rules", "ms"),
)
"""A CSV has these, then `facts` with the other facts, then `body`."""
_BATCH = 1000
_CHUNK = 256 * 1024
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def lines(actor: Actor, format: str, filters: Filters | None = None) -> Iterator[bytes]:
    """All that the actor may read, oldest first, within `since` and `until` if given.

    With any other filter: the entries of the calls that match, newest call first.
    """
    if format not in CONTENT_TYPES:
        raise Invalid(Problem(("format",), f"this should be {' or '.join(CONTENT_TYPES)}"))
    if not actor.has_anywhere(*READERS):
        raise NotAllowed("Exporting the ledger needs an admin or auditor.")
    filters = filters or Filters()
    record_export(actor, format, filters.given())
    by_call = filters.given().keys() - {"since", "until", "internal"}
    entries = (one.shown() for one in (_of_matches if by_call else _in_period)(actor, filters))
    return _as_csv(entries) if format == "csv" else (jsontext.dumps(one) + b"\n" for one in entries)


def download(actor: Actor, format: str, filters: Filters | None = None) -> StreamingHttpResponse:
    return attachment("ledger", format, lines(actor, format, filters))


def record_export(actor: Actor, format: str, filters: JsonObject) -> None:
    teams = actor.teams(*READERS)
    team = teams.pop() if len(teams) == 1 and not actor.has(*READERS) else None
    record(actor, "audit.exported", {"filters": filters}, format=format, team=team)


def attachment(stem: str, format: str, content: Iterator[bytes]) -> StreamingHttpResponse:
    name = f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}.{format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(_in_chunks(content), content_type=CONTENT_TYPES[format], headers=headers)


async def _in_chunks(source: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would read a synchronous iterator to its end before sending any of it."""

    def chunk() -> bytes:
        gathered = bytearray()
        while len(gathered) < _CHUNK and (line := next(source, None)):
            gathered += line
        connection.close()  # A slow reader must not hold one of the pool's connections.
        return bytes(gathered)

    while piece := await sync_to_async(chunk)():
        yield piece


def _in_period(actor: Actor, filters: Filters) -> Iterator[reading.Record]:
    last = LedgerEntry.objects.aggregate(last=Max("id"))["last"]
    entries = LedgerEntry.objects.visible_to(actor).filter(id__lte=last).order_by("id")
    entries = entries.filter(at__gte=filters.since) if filters.since else entries
    entries = entries.filter(at__lt=filters.until) if filters.until else entries
    after, before = 0, -1
    while after > before:
        before = after
        for entry in reading.records(entries.filter(id__gt=before), _BATCH):
            after = entry.id
            yield entry


def _of_matches(actor: Actor, filters: Filters) -> Iterator[reading.Record]:
    for calls in search.each(actor, filters, _BATCH):
        yield from reading.records(reading.of_calls(call.id for call in calls).order_by("-call_id", "id"))


def _as_csv(entries: Iterable[JsonObject]) -> Iterator[bytes]:
    # Without the mark, Excel reads Chinese text in the local code page.
    yield codecs.BOM_UTF8 + _row([*COLUMNS, "facts", "body"])
    for entry in entries:
        entry["at"], body = entry["at"].isoformat(), entry.pop("body")
        cells = [entry.pop(name, None) for name in COLUMNS]
        yield _row([*cells, entry, body])


def _row(values: Iterable[Json]) -> bytes:
    text = io.StringIO()
    # Quoted throughout, so that a spreadsheet that splits on semicolons finds no cell inside a cell.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(map(_cell, values))
    return text.getvalue().encode()


def _cell(value: Json) -> str:
    text = "" if value is None else jsontext.as_text(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
