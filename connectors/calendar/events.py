"""Events to and from iCalendar text."""

import heapq
import math
import re
import time
from calendar import monthrange
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import islice
from typing import Any

import icalendar
import recurring_ical_events
from dateutil.rrule import rrulestr  # type: ignore[import-untyped]

from connectors import JsonObject
from connectors.calendar.times import instant

MARGIN = timedelta(days=1)
"""Servers and libraries place whole days and floating times in UTC, so ask widely and filter here."""

_TEXTS = ("summary", "description", "location")
_MAX_REPEATS = 100_000
_DAYS_APART = {"HOURLY": 1 / 24, "DAILY": 1, "WEEKLY": 7, "MONTHLY": 28, "YEARLY": 365}


class _Text(icalendar.vText):
    def to_ical(self) -> bytes:
        # The library's own escaping turns the backslash and N of a Windows path into a line break.
        return re.sub(r"[\\;,]", r"\\\g<0>", self).replace("\n", r"\n").encode()


def compose(uid: str, event: JsonObject, start: date, end: date) -> bytes:
    entry = icalendar.Event()
    entry.add("uid", uid)
    entry.add("dtstamp", datetime.now(UTC))
    for name, value in (("dtstart", start), ("dtend", end)):
        entry.add(name, value.astimezone(UTC) if isinstance(value, datetime) else value)
    for name in _TEXTS:
        if event.get(name):
            entry.add(name, _Text(event[name]))
    calendar = icalendar.Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//Agent-Reach//EN")
    calendar.add_component(entry)
    return bytes(calendar.to_ical())


def listing(
    texts: list[str], start: datetime, end: datetime, zone: tzinfo, limit: int, deadline: float
) -> JsonObject:
    """The first occurrences that overlap the period. Anyone can send an invitation, so a series that is
    malformed or endless is counted and does not hide the rest. So is one that is not reached by the
    monotonic `deadline`, since a thread goes on working after its call has timed out."""
    found: list[tuple[float, str, Any]] = []
    unreadable = 0
    for done, text in enumerate(texts):
        if time.monotonic() > deadline:
            unreadable += len(texts) - done
            break
        try:
            found += list(islice(_occurrences(text, start, end, zone), limit + 1))
        except ValueError, LookupError, TypeError, AttributeError, OverflowError:
            unreadable += 1
    events = [_as_json(event, zone) for _, _, event in heapq.nsmallest(limit, found, key=_order)]
    return {
        "events": events,
        "timezone": str(zone),
        "truncated": len(found) > limit,
        "unreadable": unreadable,
    }


def _order(occurrence: tuple[float, str, Any]) -> tuple[float, str]:
    return occurrence[:2]


def _occurrences(text: str, start: datetime, end: datetime, zone: tzinfo) -> Iterator[tuple[float, str, Any]]:
    calendar = icalendar.Calendar.from_ical(text)
    parts = calendar.walk("VEVENT")
    if sum(_repeats(part, end) for part in parts) > _MAX_REPEATS:
        raise ValueError("the series repeats too often")
    recurring = any(name in part for part in parts for name in ("RRULE", "RDATE", "RECURRENCE-ID"))
    series = recurring_ical_events.of(calendar)
    near: list[Any] = series.occurrences_between(start.astimezone(UTC) - MARGIN, end.astimezone(UTC) + MARGIN)
    for occurrence in sorted(near, key=lambda each: instant(each.start, zone).timestamp()):
        begins, ends = (instant(value, zone).timestamp() for value in (occurrence.start, occurrence.end))
        if begins >= end.timestamp() or (ends <= start.timestamp() and begins != start.timestamp()):
            continue
        event = occurrence.as_component(keep_recurrence_attributes=False)
        if str(event.get("status", "")).upper() != "CANCELLED":
            if not recurring:
                event.pop("RECURRENCE-ID", None)
            yield begins, str(event.get("uid", "")), event


def _repeats(event: Any, end: datetime) -> float:
    """At most how many steps expansion takes, since it walks every rule from its first day."""
    total = 0.0
    for rule in _all(event, "RRULE"):
        last = min(instant(value, UTC) for value in (end, *rule.get("UNTIL", ())))
        days = max((last - instant(event.start, UTC)).days, 0) + 2
        interval = rule.get("INTERVAL", [1])[0]
        if interval < 1 or rule["FREQ"][0] not in _DAYS_APART or _never_occurs(rule, event.start):
            return math.inf
        # Parts such as BYDAY can fill every day of a longer period.
        step = _DAYS_APART[rule["FREQ"][0]]
        periods = days / (min(step, 1) if _has_filters(rule) else step) / interval
        total += periods * math.prod(len(rule.get(name, [0])) for name in ("BYHOUR", "BYMINUTE", "BYSECOND"))
    return total


def _has_filters(rule: Any) -> bool:
    return any(name.startswith("BY") for name in rule)


def _never_occurs(rule: Any, start: date) -> bool:
    """The expander seeks a date such as February 30 until the year 9999, so try the rule close to there."""
    if not _has_filters(rule):
        return False
    year = next(year for year in range(9970, 9900, -1) if monthrange(year, 2) == monthrange(start.year, 2))
    endless: Any = icalendar.vRecur(
        {name: part for name, part in rule.items() if name not in ("UNTIL", "COUNT")}
    )
    late_start = instant(start, getattr(start, "tzinfo", None) or UTC).replace(year=year, tzinfo=None)
    return next(iter(rrulestr(endless.to_ical().decode(), dtstart=late_start)), None) is None


def _as_json(event: Any, zone: tzinfo) -> JsonObject:
    all_day = not isinstance(event.start, datetime)
    start, end = (value if all_day else instant(value, zone) for value in (event.start, event.end))
    return {
        "id": str(event.get("uid", "")),
        **{name: "\n".join(map(str, _all(event, name))) for name in _TEXTS},
        "start": start.isoformat(),
        "end": end.isoformat(),
        "all_day": all_day,
        "recurring": "RECURRENCE-ID" in event,
        "busy": str(event.get("transp", "")).upper() != "TRANSPARENT",
        "status": str(event.get("status", "confirmed")).lower(),
        "organizer": next(map(_address, _all(event, "organizer")), None),
        "attendees": [_address(each) for each in _all(event, "attendee")],
    }


def _all(event: Any, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _address(person: Any) -> str:
    text = str(person)
    return text[7:] if text.lower().startswith("mailto:") else text
