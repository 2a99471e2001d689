"""Listing a week of events on Radicale, against aiohttp with recurring-ical-events."""

from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import icalendar
import recurring_ical_events
from defusedxml import ElementTree

from connectors.http.auth.base import basic_token
from tests.support.contract import connected, context
from tests.support.radicale import PASSWORD, radicale

CALDAV = "urn:ietf:params:xml:ns:caldav"
QUERY = f"""<calendar-query xmlns="{CALDAV}"><prop xmlns="DAV:"><calendar-data xmlns="{CALDAV}"/></prop>
<filter><comp-filter name="VCALENDAR"><comp-filter name="VEVENT">
<time-range start="20300304T000000Z" end="20300311T000000Z"/>
</comp-filter></comp-filter></filter></calendar-query>"""


@asynccontextmanager
async def pair(folder: Path):
    week = {"start": "2030-03-04", "end": "2030-03-11"}
    headers = {"authorization": f"Basic {basic_token('support', PASSWORD)}", "depth": "1"}
    with radicale(folder) as server:
        path = server.add_calendar()
        server.add_event(path, "SUMMARY:Stand-up|DTSTART:20300101T090000Z|DURATION:PT15M|RRULE:FREQ=DAILY")
        for day in range(4, 9):
            server.add_event(path, f"SUMMARY:Review|DTSTART:2030030{day}T140000Z|DURATION:PT1H")
        settings = server.settings(path)
        async with (
            connected("calendar", settings) as driver,
            aiohttp.ClientSession(headers=headers) as session,
        ):
            operation = driver.operations["calendar.list_events"]

            async def through_driver():
                return await driver.execute(driver.prepare(operation, week), context())

            async def bare_library():
                async with session.request("REPORT", settings["url"], data=QUERY) as response:
                    found = ElementTree.fromstring(await response.read()).iter(f"{{{CALDAV}}}calendar-data")
                calendars = (
                    recurring_ical_events.of(icalendar.Calendar.from_ical(each.text)) for each in found
                )
                return [event for each in calendars for event in each.between((2030, 3, 4), (2030, 3, 11))]

            yield through_driver, bare_library
