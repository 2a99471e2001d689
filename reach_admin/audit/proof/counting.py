"""Adding entries to the rollups, in the transaction that seals them, so that each counts once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import orjson
from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit.proof import bulk
from reach_admin.audit.proof.models import BOUNDS, BUCKETS, Followed, Rollup

MINUTE, HOUR, DAY, ALL_TIME = 60, 3600, 86400, 0
KEPT_FOR = {MINUTE: timedelta(days=3), HOUR: timedelta(days=100)}
"""Days, and the totals of all time, are kept for ever."""
DIMENSIONS = ("connector", "agent", "operation", "status", "error", "purpose", "team", "owner")
SUMS = ("count", "duration", "tokens_before", "tokens_after", *BUCKETS)
_OPEN = ("pending_approval", "queued", "running")
_PROVISIONAL = ("unknown", "dead")
_COUNTED_FACTS = ("at", "ms", "tokens_before", "tokens_after", *DIMENSIONS)

_KEY = f"measure, detailed, seconds, start, {', '.join(DIMENSIONS)}"
_ADD = f"""
    INSERT INTO reach_rollup AS known ({_KEY}, {", ".join(SUMS)})
    SELECT measure, detailed, seconds,
        CASE seconds WHEN 0 THEN 'epoch' ELSE date_bin(seconds * interval '1 s', minute, 'epoch') END,
        connector, CASE WHEN detailed THEN agent ELSE '' END, CASE WHEN detailed THEN operation ELSE '' END,
        status, error, purpose, team, owner, sum(count), sum(duration), sum(before), sum(after),
        {", ".join(f"sum(CASE bucket WHEN {n} THEN count ELSE 0 END)" for n in range(len(BUCKETS)))}
    FROM json_to_recordset(%s::json) AS given (measure text, minute timestamptz, first bool, bucket int,
            {", ".join(f"{name} text" for name in DIMENSIONS)},
            count int, duration float8, before bigint, after bigint),
        (VALUES (true), (false)) AS shapes (detailed),
        (VALUES ({MINUTE}, %s::timestamptz), ({HOUR}, %s), ({DAY}, 'epoch'), ({ALL_TIME}, 'epoch'))
            AS periods (seconds, oldest)
    WHERE minute >= oldest AND (first OR seconds > 0)
    GROUP BY {", ".join(map(str, range(1, len(DIMENSIONS) + 5)))}
    ON CONFLICT ({_KEY}) DO UPDATE
    SET {", ".join(f"{name} = known.{name} + excluded.{name}" for name in SUMS)}"""
_GIVEN = ("measure", "minute", "first", "bucket", *DIMENSIONS, "count", "duration", "before", "after")


class _Tally:
    def __init__(self) -> None:
        self._sums: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0, 0, 0, 0])

    def add(
        self, measure: str, facts: JsonObject, duration: float | None, count: int = 1, *, first: bool = True
    ) -> None:
        """Only a call's `first` outcome reaches the totals of all time, which therefore never fall."""
        bucket = None if duration is None else bisect_left(BOUNDS, duration)
        sums = self._sums[measure, facts["at"][:16], first, bucket, *map(facts.get, DIMENSIONS)]
        sums[0] += count
        sums[1] += count * (duration or 0)
        if "tokens_before" in facts and "tokens_after" in facts:
            sums[2] += count * round(facts["tokens_before"])
            sums[3] += count * round(facts["tokens_after"])

    def save(self) -> None:
        rows = [
            dict(
                zip(_GIVEN, (measure, f"{at}Z", first, bucket, *(n or "" for n in names), *sums), strict=True)
            )
            for (measure, at, first, bucket, *names), sums in self._sums.items()
        ]
        if rows:
            with bulk.cursor() as cursor:
                cursor.execute(_ADD, [orjson.dumps(rows).decode(), oldest_kept(MINUTE), oldest_kept(HOUR)])


def count(entries: Sequence[JsonObject]) -> None:
    tally = _Tally()
    moves = [facts for facts in entries if "status" in facts and "call" in facts]
    known = _followed([facts["call"] for facts in moves])
    followed = dict(known)
    for facts in moves:
        if facts["call"] in followed or facts["status"] in ("pending_approval", *_PROVISIONAL):
            _follow(followed.setdefault(facts["call"], Followed(call_id=facts["call"])), facts, tally)
        elif facts["status"] not in _OPEN:
            tally.add("calls", facts, facts.get("ms"))
    for facts in entries:
        if facts["event"] == "calls.refused":
            tally.add("calls", facts, None, facts["count"])
    if known:
        Followed.objects.filter(call_id__in=known).delete()
    Followed.objects.bulk_create(call for call in followed.values() if call.held_at or call.counted)
    tally.save()


def oldest_kept(seconds: int) -> datetime:
    return (timezone.now() - KEPT_FOR[seconds]).replace(hour=0, minute=0, second=0, microsecond=0)


def prune() -> None:
    rows = Rollup.objects.filter(measure__in=("calls", "waits"), detailed__in=(True, False))
    for seconds in KEPT_FOR:
        rows.filter(seconds=seconds, start__lt=oldest_kept(seconds)).delete()


def _followed(call_ids: list[str]) -> dict[str, Followed]:
    query = "SELECT call_id FROM reach_rollup_followed WHERE call_id = ANY(%s::uuid[])"
    found = [call_id for (call_id,) in bulk.fetch(query, f"{{{','.join(call_ids)}}}")] if call_ids else []
    return {str(call.call_id): call for call in Followed.objects.filter(call_id__in=found)}


def _follow(call: Followed, facts: JsonObject, tally: _Tally) -> None:
    status, at = facts["status"], datetime.fromisoformat(facts["at"])
    if status == "pending_approval":
        call.held_at = call.held_at or at
    elif call.held_at:
        decided = {**facts, "status": "approved" if status in _OPEN else status}
        tally.add("waits", decided, max(0, (at - call.held_at).total_seconds()))
        call.held_at = None
    if status not in _OPEN:
        if call.counted:
            tally.add("calls", call.counted, call.counted.get("ms"), -1, first=False)
        tally.add("calls", facts, facts.get("ms"), first=not call.counted)
        kept = {name: facts[name] for name in _COUNTED_FACTS if name in facts}
        call.counted = kept if status in _PROVISIONAL else None
