import asyncio
import re
import time
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from urllib.parse import urlsplit
from uuid import NAMESPACE_URL, uuid5

from connectors import (
    Context,
    Driver,
    DriverError,
    Host,
    InvalidArguments,
    JsonObject,
    Misconfigured,
    Operation,
    Probe,
    Rejected,
    Request,
    Result,
    Unreachable,
)
from connectors.calendar import events, times
from connectors.calendar.builtins import BUILTINS, DEFAULT_LIMIT
from connectors.calendar.dav import Collection, Dav
from connectors.calendar.settings import CalendarSettings
from connectors.http.auth.base import basic_token

_LONGEST_PERIOD = timedelta(days=366, hours=2)
_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffe\uffff]")


class CalendarDriver(Driver[CalendarSettings]):
    title = "Calendar (CalDAV)"
    settings_model = CalendarSettings
    builtins = BUILTINS

    def __init__(self, settings: CalendarSettings, operations: Mapping[str, Operation], host: Host) -> None:
        super().__init__(settings, operations, host)
        self._dav: Dav | None = None
        self._calendar: Collection | None = None
        # Expansion shares the loop's threads with name lookups, so it takes only one of them.
        self._expanding = asyncio.Lock()

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        listing = operation.name == "calendar.list_events"
        start, end = self._period(payload) if listing else self._event_times(payload)
        length = times.seconds_between(start, end, self.settings.zone)
        if length <= 0:
            raise InvalidArguments("'end' must be after 'start': it is not included.", argument="end")
        if listing and length > _LONGEST_PERIOD.total_seconds():
            raise InvalidArguments("The period can be at most 366 days. List it in parts.", argument="end")
        rest = {"limit": int(payload.get("limit", DEFAULT_LIMIT))} if listing else _texts(payload)
        canonical = rest | {"start": start.isoformat(), "end": end.isoformat()}
        name = self.settings.calendar or "default"
        return Request(operation, canonical, (f"calendar:{name}",), (start, end))

    async def connect(self) -> None:
        tls = self.settings.tls.context(self.host) if self.settings.tls else None
        self._dav = self._dav or Dav(self.settings.url, self._credential(), self.host, tls, self.hidden_texts)

    async def execute(self, request: Request, context: Context) -> Result:
        ends_at = time.monotonic() + context.timeout
        dav, calendar = await self._located(context.timeout * 0.6)
        headers = context.headers()
        start, end = request.plan
        try:
            if request.operation.name == "calendar.create_event":
                uid = str(uuid5(NAMESPACE_URL, f"agent-reach:{context.call_id}"))
                content = events.compose(uid, request.payload, start, end)
                await dav.create(calendar, uid, content, headers, context.timeout)
                return Result({"id": uid, "calendar": calendar.name, **request.payload})
            texts = await dav.query(
                calendar, start - events.MARGIN, end + events.MARGIN, headers, context.timeout
            )
        except Rejected:
            # The calendar may have been moved or made anew.
            self._calendar = None
            raise
        async with self._expanding:
            limit, deadline = request.payload["limit"], (time.monotonic() + ends_at) / 2
            found = await asyncio.to_thread(
                events.listing, texts, start, end, self.settings.zone, limit, deadline
            )
        return Result(found, partial=found["truncated"] or found["unreadable"] > 0)

    async def probe(self) -> Probe:
        self._calendar = None
        try:
            _, calendar = await self._located(20)
        except Rejected as error:
            if error.details["upstream_status"] in (401, 403):
                return Probe(error.message, "refused")
            raise
        encrypted = urlsplit(self.settings.url).scheme == "https"
        warnings = () if encrypted else ("The password travels unencrypted.",)
        return Probe(f"Signed in, and found the calendar {calendar.name}.", "accepted", warnings)

    def hidden_texts(self) -> list[str]:
        return [*super().hidden_texts(), self._credential()]

    async def close(self) -> None:
        dav, self._dav = self._dav, None
        if dav:
            await dav.close()

    def _period(self, payload: JsonObject) -> tuple[date, date]:
        zone = self.settings.zone
        start = times.read(payload, "start", zone)
        end = times.read(payload, "end", zone) if "end" in payload else start + timedelta(days=1)
        return times.instant(start, zone), times.instant(end, zone)

    def _event_times(self, payload: JsonObject) -> tuple[date, date]:
        start = times.read(payload, "start", self.settings.zone)
        if "end" not in payload and isinstance(start, datetime):
            raise InvalidArguments("An event that starts at a time needs an 'end'.", argument="end")
        end = (
            times.read(payload, "end", self.settings.zone) if "end" in payload else start + timedelta(days=1)
        )
        if isinstance(start, datetime) != isinstance(end, datetime):
            raise InvalidArguments("'start' and 'end' must both be dates or both be times.", argument="end")
        return start, end

    def _credential(self) -> str:
        return basic_token(self.settings.username, self.settings.password.reveal(self.host))

    async def _located(self, seconds: float) -> tuple[Dav, Collection]:
        if (dav := self._dav) is None:
            raise Unreachable("The calendar connector is closed.")
        if self._calendar is None:
            try:
                async with asyncio.timeout(seconds):
                    self._calendar = _choose(await dav.calendars(seconds), self.settings.calendar)
            except TimeoutError:
                raise Unreachable("The calendar server did not answer in time.") from None
            except DriverError as error:
                # Looking for the calendar changes nothing, however it ends.
                raise (
                    Unreachable(error.message, **error.details) if error.may_have_applied else error
                ) from None
        return dav, self._calendar


def _choose(calendars: list[Collection], wanted: str | None) -> Collection:
    matching = [each for each in calendars if not wanted or wanted in (each.name, each.slug)]
    if len(matching) == 1:
        return matching[0]
    if not calendars:
        raise Misconfigured("The account has no calendar of events at the connector's url.")
    names = ", ".join(sorted(f"{each.name} ({each.slug})" for each in calendars))
    raise Misconfigured(f"The connector's setting 'calendar' must name exactly one of: {names}.")


def _texts(payload: JsonObject) -> JsonObject:
    for field, text in payload.items():
        # One such character would spoil the XML of every later listing.
        if _NOT_TEXT.search(text):
            raise InvalidArguments(f"'{field}' holds a control character.", argument=field)
    return {field: re.sub(r"\r\n?", "\n", text) for field, text in payload.items()}
