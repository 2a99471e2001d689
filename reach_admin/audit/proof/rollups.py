"""Volume, errors, latency, waiting and tokens, read from the rollups and never from the ledger.

A call counts once, in the minute of its outcome. If a person later settles or retries it, it moves to
its new outcome. Periods are in UTC, and a range is widened to whole minutes; to whole hours where it is
older than 3 days, and to whole days where it is older than 100.

Filters are keywords named in `DIMENSIONS`, each a value or a list of them. Calls that the gateway made
for a purpose of its own are left out, unless `purpose` is a filter (`ANY` for all) or a group.
A flow's steps count beside the flow, as they do in the list of calls.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from math import inf
from typing import Any, Literal

from django.contrib.postgres.fields import ArrayField
from django.db import connection, transaction
from django.db.models import Aggregate, DateTimeField, F, FloatField, Func, Q, QuerySet, Value
from django.utils import timezone

from reach_admin.audit.proof.counting import ALL_TIME, DAY, DIMENSIONS, HOUR, MINUTE, SUMS, oldest_kept
from reach_admin.audit.proof.models import BOUNDS, BUCKETS, TRAFFIC, Rollup
from reach_admin.errors import Invalid
from reach_admin.people.actor import Actor

ANY = "*"
SUCCEEDED = ("succeeded", "simulated")
FAILED = ("failed", "unknown", "dead")
REFUSED = ("denied", "invalid", "rejected", "expired", "cancelled")
MOST_POINTS = 5000
_EPOCH = datetime.fromtimestamp(0, UTC)

Measure = Literal["calls", "waits"]
"""Calls are timed in milliseconds. Waits for approval are timed in seconds, and their status is
approved, rejected, expired or cancelled."""
Filter = str | Sequence[str] | None


class _Sums(Aggregate):
    """All of a group's sums as one array, which the ORM builds much faster than thirty expressions.

    They are floats, exact up to 2**53, because a sum of bigints comes back as a slow decimal.
    """

    _terms = (
        f"CASE WHEN status IN {FAILED} THEN count ELSE 0 END",
        f"CASE WHEN status IN {(*SUCCEEDED, *FAILED, 'approved')} THEN 0 ELSE count END",
        # A step's result is given to its flow, and only the flow's to the agent.
        *(f"CASE purpose WHEN 'step' THEN 0 ELSE {one} END" if "tokens" in one else one for one in SUMS),
    )
    template = f"ARRAY[{', '.join(f'sum(({term})::float8)' for term in _terms)}]"
    output_field = ArrayField(FloatField())


@dataclass
class Totals:
    count: int = 0
    errors: int = 0
    """Failed, unknown or dead."""
    refused: int = 0
    """Denied, invalid, rejected, expired or cancelled."""
    duration: float = 0
    """The sum over those that were timed. Counted floods, and calls that a person ended, are not."""
    tokens_before: int = 0
    tokens_after: int = 0
    buckets: list[int] = field(default_factory=lambda: [0] * len(BUCKETS))

    @classmethod
    def of(cls, parts: Iterable[Totals]) -> Totals:
        listed = [cls(), *parts]
        names = [one.name for one in fields(cls) if one.name != "buckets"]
        buckets = [sum(column) for column in zip(*(one.buckets for one in listed), strict=True)]
        return cls(**{name: sum(getattr(one, name) for one in listed) for name in names}, buckets=buckets)

    @property
    def error_rate(self) -> float:
        return self.errors / self.count if self.count else 0

    @property
    def timed(self) -> int:
        return sum(self.buckets)

    @property
    def mean(self) -> float | None:
        return self.duration / self.timed if self.timed else None

    @property
    def histogram(self) -> list[tuple[float, int]]:
        """Each upper bound, with how many lie between the one before and it."""
        return list(zip((*BOUNDS, inf), self.buckets, strict=True))

    def quantile(self, share: float) -> float | None:
        """Interpolated within its bucket."""
        rank, lows, highs = share * self.timed, (0, *BOUNDS), (*BOUNDS, BOUNDS[-1])
        for low, high, inside, reached in zip(
            lows, highs, self.buckets, accumulate(self.buckets), strict=True
        ):
            if inside and reached >= rank:
                return high - (high - low) * (reached - rank) / inside
        return None

    p50 = property(lambda self: self.quantile(0.5))
    p95 = property(lambda self: self.quantile(0.95))
    p99 = property(lambda self: self.quantile(0.99))


def totals(
    actor: Actor, since: datetime, until: datetime | None = None, *, of: Measure = "calls", **filters: Filter
) -> Totals:
    return _summed(_rows(actor, of, (), filters).filter(_covering(since, until)), ()).get((), Totals())


def grouped(
    actor: Actor,
    by: str | Sequence[str],
    since: datetime,
    until: datetime | None = None,
    *,
    of: Measure = "calls",
    **filters: Filter,
) -> dict[Any, Totals]:
    """Largest first. The key is the group's value (None if a call has none), or a tuple if `by` is one."""
    return _groups(actor, by, _covering(since, until), of, filters)


def lifetime(
    actor: Actor, by: str | Sequence[str], *, of: Measure = "calls", **filters: Filter
) -> dict[Any, Totals]:
    """As `grouped`, over all time. A call stays under its first outcome, so these counters never fall."""
    return _groups(actor, by, Q(seconds=ALL_TIME), of, filters)


def series(
    actor: Actor,
    since: datetime,
    until: datetime | None = None,
    *,
    step: int | None = None,
    of: Measure = "calls",
    **filters: Filter,
) -> list[tuple[datetime, dict[tuple[str, str], Totals]]]:
    """A point for each `step` seconds, empty ones too, with its totals by status and error.

    The default step gives at most about 170 points.
    """
    end = until or timezone.now()
    length, finest = (end - since).total_seconds(), _finest_at(since)
    steps = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, DAY)
    step = step or next((one for one in steps if one >= finest and length / one <= 170), DAY)
    if step < 0 or step % finest or length / step > MOST_POINTS:
        raise Invalid(f"The step must be a multiple of {finest} s that gives at most {MOST_POINTS} points.")
    periods = [seconds for seconds in (DAY, HOUR, MINUTE) if step % seconds == 0]
    width = timedelta(seconds=step)
    point = Func(Value(width), F("start"), Value(_EPOCH), function="date_bin", output_field=DateTimeField())
    rows = _rows(actor, of, (), filters).filter(_covering(since, until, periods))
    with transaction.atomic(), connection.cursor() as cursor:
        # The planner expects a group for each row where there are a few hundred, and would sort on disk.
        cursor.execute("SET LOCAL enable_sort = off")
        summed = _summed(rows.annotate(point=point), ("point", "status", "error"))
    found: dict[datetime, dict[tuple[str, str], Totals]] = defaultdict(dict)
    for (at, status, error), sums in summed.items():
        found[at][status, error] = sums
    starts = range(int(since.timestamp()) // step * step, int(-(-end.timestamp() // 1)), step)
    return [(at, found[at]) for at in (datetime.fromtimestamp(one, UTC) for one in starts)]


def _groups(
    actor: Actor, by: str | Sequence[str], period: Q, of: Measure, filters: dict[str, Filter]
) -> dict[Any, Totals]:
    names = (by,) if isinstance(by, str) else tuple(by)
    found = _summed(_rows(actor, of, names, filters).filter(period), names)
    ranked = sorted(found.items(), key=lambda group: (-group[1].count, group[0]))
    named = ((tuple(value or None for value in key), sums) for key, sums in ranked if sums.count)
    return {key[0] if isinstance(by, str) else key: sums for key, sums in named}


def _rows(actor: Actor, of: Measure, by: Sequence[str], filters: dict[str, Filter]) -> QuerySet[Rollup]:
    wanted = {
        name: [one] if isinstance(one, str) else one for name, one in filters.items() if one is not None
    }
    if unknown := {*by, *filters} - set(DIMENSIONS):
        raise Invalid(f"There are no totals by {min(unknown)}, only by {', '.join(DIMENSIONS)}.")
    if wanted.setdefault("purpose", [ANY] if "purpose" in by else TRAFFIC) == [ANY]:
        del wanted["purpose"]
    detailed = not {"agent", "operation"}.isdisjoint({*by, *wanted})
    rows: QuerySet[Rollup] = Rollup.objects.visible_to(actor).filter(measure=of, detailed=detailed)
    return rows.filter(**{f"{name}__in": values for name, values in wanted.items()})


def _summed(rows: QuerySet[Any], by: Sequence[str]) -> dict[tuple[Any, ...], Totals]:
    found = {}
    for row in rows.values("measure", *by).annotate(sums=_Sums()).values_list(*by, "sums"):
        errors, refused, count, duration, before, after, *buckets = row[-1]
        found[row[:-1]] = Totals(
            int(count), int(errors), int(refused), duration, int(before), int(after), list(map(int, buckets))
        )
    return found


def _finest_at(moment: datetime) -> int:
    return next((seconds for seconds in (MINUTE, HOUR) if moment >= oldest_kept(seconds)), DAY)


def _covering(since: datetime, until: datetime | None, periods: Sequence[int] = (DAY, HOUR, MINUTE)) -> Q:
    """The fewest periods that make up the range: whole days in the middle, shorter ones at the ends."""
    # Nothing is counted in the future, so a range without an end can take today whole.
    until, unit = (until, _finest_at(until)) if until else (timezone.now(), DAY)
    start = int(since.timestamp()) // _finest_at(since) * _finest_at(since)
    gaps, covered = [(start, int(-(-until.timestamp() // unit)) * unit)], Q(seconds__in=[])
    for seconds in periods:
        left = []
        for low, high in gaps:
            first, last = -(-low // seconds) * seconds, high // seconds * seconds
            if first < last:
                moments = datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC)
                covered |= Q(seconds=seconds, start__gte=moments[0], start__lt=moments[1])
            left += [(low, first), (last, high)] if first < last else [(low, high)]
        gaps = left
    return covered
