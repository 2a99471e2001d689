"""Moving a past month out of the database into an evidence file. Its leaves stay, and so proofs hold."""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

import orjson
from django.db import OperationalError, ProgrammingError, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit.models import Body, Call, LedgerEntry
from reach_admin.audit.proof import bulk, bundles, evidence, removals, sealing, verification
from reach_admin.audit.proof.models import Log
from reach_admin.audit.proof.removals import Positions
from reach_admin.audit.recording import record
from reach_admin.durable import write_durably
from reach_admin.errors import Conflict, Invalid, NotFound, Unavailable
from reach_admin.people.actor import Actor

_PARTITIONS = r"""
    SELECT relname, greatest(reltuples, 0)::bigint, pg_total_relation_size(oid)
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = 'reach_ledger'::regclass AND relname ~ '^reach_ledger_\d{4}_\d\d$' ORDER BY relname"""


@dataclass(frozen=True)
class Month:
    name: str
    """Such as 2026-01, in UTC."""
    entries: int
    """An estimate."""
    bytes: int
    """Without the bodies."""

    @property
    def start(self) -> datetime:
        return datetime.strptime(self.name, "%Y-%m").replace(tzinfo=UTC)

    @property
    def end(self) -> datetime:
        return (self.start + timedelta(days=32)).replace(day=1)

    def ledger(self) -> QuerySet[LedgerEntry]:
        entries: QuerySet[LedgerEntry] = LedgerEntry.objects.filter(at__gte=self.start, at__lt=self.end)
        return entries.order_by("id")


def months() -> list[Month]:
    """Those that can be archived, oldest first."""
    found = [Month(name[-7:].replace("_", "-"), *sizes) for name, *sizes in bulk.fetch(_PARTITIONS)]
    # A day's grace, for a clock that is behind.
    return [month for month in found if month.end < timezone.now() - timedelta(days=1)]


def month_named(name: str) -> Month:
    if not re.fullmatch(r"\d{4}-\d\d", name):
        raise Invalid("A month is written as 2026-01.")
    known = {month.name: month for month in months()}
    if name not in known:
        raise NotFound(f"{name} cannot be archived. Months that can: {', '.join(known) or 'none yet'}.")
    return known[name]


def archive(
    actor: Actor,
    month: Month,
    path: Path,
    forget: Callable[[Collection[UUID]], None],
    progress: verification.Progress | None = None,
) -> int:
    """Returns how many entries went. `forget` is told of the calls that no entry is left of.

    Nothing is removed until the file has been read back. If it is interrupted after that, run it again.
    """
    actor.require("admin")
    done = next((facts for facts in removals.recorded() if facts.get("subject") == month.name), None)
    if done is None:
        if path.exists():
            raise Conflict(f"{path} already exists.")
        if not path.parent.is_dir():
            raise NotFound(f"There is no folder {path.parent}.")
        if problem := verification.verify(actor, progress=progress).problem:
            raise Conflict(f"Nothing was archived, because the ledger does not verify. {problem}")
        lines = evidence.bundle({"month": month.name, "by": actor.name}, _batches(month))
        write_durably(path, _compressed(lines) if path.suffix == ".gz" else lines)
    positions, writers = _read_back(month, path)
    if done is None:
        facts = _facts(month, positions, writers)
        record(actor, removals.ARCHIVED, {"file": path.name}, subject=month.name, **facts)
    elif not all(Positions(done["archived"]).covers(*one) for one in positions.ranges()):
        raise Conflict(f"{path} is not the file to which {month.name} was archived.")
    for batch in _batches(month):
        _remove_rows(month, batch, forget)
    _drop(month)
    sealing.seal()
    return len(positions)


def _batches(month: Month) -> Iterator[QuerySet[LedgerEntry]]:
    after = 0
    while ids := list(month.ledger().filter(id__gt=after).values_list("id", flat=True)[: evidence.BATCH]):
        yield month.ledger().filter(id__range=(ids[0], ids[-1]))
        after = ids[-1]


def _compressed(lines: Iterable[bytes]) -> Iterator[bytes]:
    gzip = zlib.compressobj(3, wbits=31)
    yield from map(gzip.compress, lines)
    yield gzip.flush()


def _read_back(month: Month, path: Path) -> tuple[Positions, dict[str, int]]:
    """The positions in the file, and the highest running number of each writer."""
    writers: dict[str, int] = {}
    reader, positions = bundles.Reader(path, Log.objects.get().public_keys()), Positions()
    for entry in reader.entries():
        positions.add(entry.position, entry.position + 1)
        facts = orjson.loads(entry.facts)
        writers[facts["writer"]] = max(facts["n"], writers.get(facts["writer"], 0))
    if reader.about.get("month") != month.name or len(positions) != month.ledger().count():
        raise Conflict(f"{path} does not hold every entry of {month.name}, so nothing was removed.")
    return positions, writers


def _facts(month: Month, positions: Positions, writers: dict[str, int]) -> JsonObject:
    """Restates what earlier entries say of removals, since those of this month are about to go."""
    known = removals.Removals()
    known.note({"archived": positions.ranges(), "writers": writers})
    erased = (facts.get("erased", ()) for facts in removals.recorded() if facts["at"].startswith(month.name))
    still_here = Positions(one for ranges in erased for one in ranges if not known.archived.covers(*one))
    archived = known.archived.ranges()
    return {
        "count": len(positions),
        "archived": archived,
        "writers": known.writers,
        "erased": still_here.ranges(),
    }


@transaction.atomic
def _remove_rows(
    month: Month, batch: QuerySet[LedgerEntry], forget: Callable[[Collection[UUID]], None]
) -> None:
    calls = dict(batch.values_list("id", "call_id"))
    Body.objects.filter(entry_id__in=calls).delete()
    ours = {call_id for call_id in calls.values() if call_id}
    elsewhere = LedgerEntry.objects.filter(call_id__in=ours).exclude(at__gte=month.start, at__lt=month.end)
    gone = ours - set(elsewhere.values_list("call_id", flat=True))
    Call.objects.filter(id__in=gone).delete()
    forget(gone)


def _drop(month: Month) -> None:
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            # Calls wait behind this lock, so it must not itself wait long behind a reader.
            cursor.execute("SET LOCAL lock_timeout = '1s'")
            cursor.execute(f"DROP TABLE reach_ledger_{month.start:%Y_%m}")
    except (OperationalError, ProgrammingError) as error:
        cause = str(error).splitlines()[0]
        raise Unavailable(
            f"The file is written, but the month's table stays: {cause}. Run it again."
        ) from None
