"""The dates and times that agents give."""

import re
from datetime import date, datetime, time, tzinfo

from connectors import InvalidArguments, JsonObject

_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


def read(payload: JsonObject, field: str, zone: tzinfo) -> date:
    """A date for a whole day; otherwise a datetime in the calendar's zone, to the second."""
    text = payload[field].strip()
    try:
        if not _DAY.match(text):
            raise ValueError
        moment = datetime.fromisoformat(text).replace(microsecond=0)
    except ValueError:
        example = "2030-01-31, 2030-01-31T09:00 or 2030-01-31T09:00+08:00"
        raise InvalidArguments(f"'{field}' must be written as {example}.", argument=field) from None
    if not 1900 <= moment.year <= 2999:
        raise InvalidArguments(f"'{field}' must lie between the years 1900 and 2999.", argument=field)
    if _DAY.fullmatch(text):
        return moment.date()
    if moment.tzinfo is None and zone.utcoffset(moment) != zone.utcoffset(moment.replace(fold=1)):
        raise InvalidArguments(
            f"The clocks change at {text} in {zone}, so that time is skipped or repeated. Give its offset.",
            argument=field,
        )
    return instant(moment, zone)


def instant(value: date, zone: tzinfo) -> datetime:
    """In the given zone. A day starts at its midnight, and a time without a zone is read there."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def seconds_between(start: date, end: date, zone: tzinfo) -> float:
    # Subtracting two times of one zone would ignore a change of the clocks between them.
    return instant(end, zone).timestamp() - instant(start, zone).timestamp()
