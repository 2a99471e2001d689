"""Sends finished calls to an OTLP collector, from the ledger's feed and so off the path of any call."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING

from django.db import connection
from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit.models import LedgerEntry
from reach_admin.audit.proof import feed
from reach_admin.gateway.monitoring.models import TraceExport
from reach_admin.jobs.models import Job
from reach_admin.jobs.states import OPEN
from reach_admin.people.actor import Actor

if TYPE_CHECKING:
    from reach_admin.gateway.monitoring.collector import Collector

BATCH = 500
LONGEST_TURN = 20
LEASE = timedelta(seconds=60)
# What a collector missed is sent when it returns, within these bounds.
OLDEST = timedelta(hours=1)
MOST_BEHIND = 200_000


def is_on() -> bool:
    variables = os.environ
    return (
        bool(
            variables.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            or variables.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        )
        and "otlp" in (variables.get("OTEL_TRACES_EXPORTER") or "otlp")
        and variables.get("OTEL_SDK_DISABLED", "").strip().lower() != "true"
    )


def export() -> None:
    if not is_on():
        return
    row, now = TraceExport.objects.get_or_create(id=1)[0], timezone.now()
    if not TraceExport.objects.filter(free_at__lte=now, cursor=row.cursor).update(free_at=now + LEASE):
        return
    ours = TraceExport.objects.filter(free_at=now + LEASE)
    end, deadline = feed.end(), time.monotonic() + LONGEST_TURN
    cursor = min(max(row.cursor, end - MOST_BEHIND), end)
    try:
        while cursor < end and time.monotonic() < deadline:
            batch = feed.read(Actor.system(), cursor, BATCH, bodies=False)
            calls = list(finished_calls(batch.items))
            connection.close()
            if calls and not _collector().send(calls):
                return
            cursor = batch.cursor
            ours.update(cursor=cursor)
    finally:
        ours.update(free_at=timezone.now())


def finished_calls(items: Sequence[feed.Item]) -> Iterator[list[JsonObject]]:
    """The facts of each call that has its first outcome among these entries."""
    oldest = timezone.now() - OLDEST
    ends = [
        one for one in items if _is_outcome(one.facts) and datetime.fromisoformat(one.facts["at"]) > oldest
    ]
    # A call that is not a job has only the one entry.
    jobs = Job.objects.filter(id__in=[one.facts["call"] for one in ends])
    waited = {str(one) for one in jobs.values_list("id", flat=True)}
    histories = defaultdict[str, list[LedgerEntry]](list)
    for entry in LedgerEntry.objects.filter(call_id__in=waited, status__isnull=False).order_by("at", "id"):
        histories[str(entry.call_id)].append(entry)
    for item in ends:
        if item.facts["call"] not in waited:
            yield [item.facts]
            continue
        history = histories[item.facts["call"]]
        outcome = next(index for index, entry in enumerate(history) if _is_outcome(entry.fact))
        if history[outcome].id == item.id:
            yield [entry.fact for entry in history[: outcome + 1]]


def _is_outcome(facts: JsonObject) -> bool:
    return "call" in facts and "trace" in facts and facts.get("status") not in (None, *OPEN)


@cache
def _collector() -> Collector:
    from reach_admin.gateway.monitoring.collector import Collector

    return Collector()
