from contextlib import asynccontextmanager
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import icalendar
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from connectors import BadReply, Forbidden, InvalidArguments, Misconfigured, Rejected, Unreachable
from connectors.calendar.events import compose
from tests.support.contract import Call, DriverContract, Target, build, call, connected, prepare
from tests.support.radicale import PASSWORD, radicale, series
from tests.support.relay import relaying

LIST, CREATE = "calendar.list_events", "calendar.create_event"
OFFLINE = {
    "url": "http://127.0.0.1/",
    "username": "support",
    "password": PASSWORD,
    "timezone": "Europe/Berlin",
}
MEETING = {"summary": "Review", "start": "2030-03-04T09:00", "end": "2030-03-04T10:00"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with radicale(tmp_path_factory.mktemp("radicale")) as running:
        yield running


@pytest.fixture
def calendar(server):
    return server.add_calendar()


@pytest.fixture
async def shanghai(server, calendar):
    async with connected("calendar", server.settings(calendar, timezone="Asia/Shanghai")) as driver:
        yield driver


async def listed(driver, start, end, *fields):
    found = (await call(driver, LIST, {"start": start, "end": end})).data["events"]
    return [tuple(event[field] for field in fields) for event in found]


class TestContract(DriverContract):
    kind = "calendar"

    @pytest.fixture
    def target(self, server, calendar):
        server.add_event(calendar, "SUMMARY:Stocktake|DTSTART;VALUE=DATE:20300101")
        return Target(
            port=server.port,
            settings=lambda port: server.settings(url=f"http://127.0.0.1:{port}{calendar}"),
            secrets=[PASSWORD],
            read=Call(LIST, {"start": "2030-01-01"}, ["calendar:default"]),
            write=lambda n: Call(CREATE, MEETING | {"summary": f"Review {n}"}),
            written=lambda: len(server.files(calendar)),
        )


async def test_an_event_reads_back_with_its_chinese_text_and_local_time(server, calendar, shanghai):
    texts = {
        "summary": "季度评审; 第一场, <必到>" * 8,
        "description": "议程：\nEND:VEVENT\nATTENDEE:mailto:other@example.com",
        "location": "上海 3 楼",
    }
    created = (await call(shanghai, CREATE, MEETING | texts)).data
    [event] = (await call(shanghai, LIST, {"start": "2030-03-04"})).data["events"]
    assert event == {
        "id": created["id"],
        **texts,
        "start": "2030-03-04T09:00:00+08:00",
        "end": "2030-03-04T10:00:00+08:00",
        "all_day": False,
        "recurring": False,
        "busy": True,
        "status": "confirmed",
        "organizer": None,
        "attendees": [],
    }
    assert "DTSTART:20300304T010000Z" in server.files(calendar)[0].read_text()


async def test_a_whole_day_is_the_calendars_own_day(shanghai):
    await call(shanghai, CREATE, {"summary": "Holiday", "start": "2030-05-01"})
    early = await listed(shanghai, "2030-05-01T00:30", "2030-05-01T01:00", "start", "end", "all_day")
    assert early == [("2030-05-01", "2030-05-02", True)]
    assert await listed(shanghai, "2030-05-02", "2030-05-03", "id") == []
    assert await listed(shanghai, "2030-04-30", "2030-05-01", "id") == []


async def test_a_series_is_expanded_with_its_exceptions_across_a_change_of_the_clocks(
    server, calendar, shanghai
):
    berlin = ";TZID=Europe/Berlin:2030"
    server.add_event(
        calendar,
        f"SUMMARY:Weekly|DTSTART{berlin}0311T090000|DTEND{berlin}0311T100000|RRULE:FREQ=WEEKLY"
        f"|EXDATE{berlin}0318T090000",
        f"SUMMARY:Moved|RECURRENCE-ID{berlin}0325T090000|DTSTART{berlin}0326T090000|DTEND{berlin}0326T100000",
        f"STATUS:CANCELLED|RECURRENCE-ID{berlin}0408T090000|DTSTART{berlin}0408T090000",
    )
    assert await listed(shanghai, "2030-03-01", "2030-04-10", "summary", "start", "recurring") == [
        ("Weekly", "2030-03-11T16:00:00+08:00", True),
        ("Moved", "2030-03-26T16:00:00+08:00", True),
        ("Weekly", "2030-04-01T15:00:00+08:00", True),
    ]


async def test_floating_times_durations_and_people(server, calendar, shanghai):
    people = "ORGANIZER:mailto:owner@example.com|ATTENDEE;CN=Buyer:MAILTO:buyer@example.com"
    server.add_event(calendar, f"DTSTART:20300304T230000|DURATION:PT2H|TRANSP:TRANSPARENT|{people}")
    assert await listed(shanghai, "2030-03-05", "2030-03-06", "end", "busy", "organizer", "attendees") == [
        ("2030-03-05T01:00:00+08:00", False, "owner@example.com", ["buyer@example.com"])
    ]
    assert await listed(shanghai, "2030-03-05T01:00", "2030-03-06", "id") == []


async def test_a_limit_keeps_the_earliest_and_says_so(server, calendar, shanghai):
    server.add_event(calendar, "DTSTART;VALUE=DATE:20300101|RRULE:FREQ=DAILY")
    result = await call(shanghai, LIST, {"start": "2030-02-01", "end": "2030-03-01", "limit": 2})
    assert [event["start"] for event in result.data["events"]] == ["2030-02-01", "2030-02-02"]
    assert result.partial
    assert result.data["truncated"]


async def test_one_call_makes_one_event_however_often_it_arrives(server, calendar, shanghai):
    first, again = [await call(shanghai, CREATE, MEETING, call_id="call-1") for _ in range(2)]
    assert first == again
    assert len(server.files(calendar)) == 1


async def test_the_calendar_is_found_from_the_servers_address(server):
    account = server.settings(username="sales")
    work = server.add_calendar("工作", "sales")
    async with connected("calendar", account) as driver:
        assert "工作" in (await driver.probe()).detail
    home = server.add_calendar("Home", "sales")
    async with connected("calendar", account) as driver:
        with pytest.raises(Misconfigured, match=r"Home.*工作"):
            await call(driver, CREATE, MEETING)
    async with connected("calendar", account | {"calendar": "工作"}) as driver:
        await call(driver, CREATE, MEETING)
    assert (len(server.files(work)), len(server.files(home))) == (1, 0)


async def test_a_wrong_password_is_refused(server, calendar):
    async with connected("calendar", server.settings(calendar, password="wrong")) as driver:
        assert (await driver.probe()).credential == "refused"
        with pytest.raises(Rejected):
            await call(driver, CREATE, MEETING)


async def test_https_needs_a_trusted_certificate(tmp_path):
    with radicale(tmp_path, tls=True) as secure:
        account = secure.settings(url=f"https://127.0.0.1:{secure.port}/")
        async with connected("calendar", account) as driver:
            with pytest.raises(Unreachable, match="TLS"):
                await driver.probe()
        async with connected(
            "calendar", account | {"tls": {"ca": {"file": str(tmp_path / "127.0.0.1.pem")}}}
        ) as driver:
            with pytest.raises(Misconfigured, match="no calendar"):
                await driver.probe()


@pytest.mark.parametrize(
    ("operation", "payload", "cause"),
    [
        (CREATE, MEETING | {"start": "tomorrow"}, "must be written as"),
        (CREATE, MEETING | {"start": "2030-02-30T09:00"}, "must be written as"),
        (CREATE, MEETING | {"end": "2030-03-04T09:00"}, "must be after"),
        (CREATE, MEETING | {"end": "2030-03-05"}, "both be dates"),
        (CREATE, MEETING | {"end": "2030-03-31T02:30"}, "clocks change"),
        (CREATE, MEETING | {"end": "2030-10-27T02:30"}, "clocks change"),
        (CREATE, MEETING | {"summary": "a\x1b"}, "control character"),
        (CREATE, {"summary": "Review", "start": "2030-03-04T09:00"}, "needs an 'end'"),
        (LIST, {"start": "2030-01-01", "end": "2032-01-01"}, "366 days"),
        (LIST, {"start": "9999-12-31"}, "between the years"),
    ],
)
def test_bad_arguments_name_their_cause(operation, payload, cause):
    with pytest.raises(InvalidArguments, match=cause):
        prepare(build("calendar", OFFLINE), operation, payload)


@pytest.mark.parametrize(
    "flaw", [{"timezone": "Mars/Base"}, {"url": "ftp://127.0.0.1/"}, {"url": "http://a:b@127.0.0.1/"}]
)
def test_bad_settings_are_refused(flaw):
    with pytest.raises(ValidationError):
        build("calendar", OFFLINE | flaw)


def test_rules_see_one_spelling_of_each_time():
    request = prepare(build("calendar", OFFLINE), CREATE, MEETING | {"start": "2030-03-04 08:00:00.5Z"})
    assert request.payload["start"] == "2030-03-04T09:00:00+01:00"


PIECES = ["\n", "\r", "\\", "n", "N", ";", ",", ":", "END:VEVENT", "会议" * 20, " ", "\u2028", "%2C"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
def test_any_text_stays_one_property(text):
    request = prepare(build("calendar", OFFLINE), CREATE, MEETING | {"summary": text})
    [event] = icalendar.Calendar.from_ical(compose("id", request.payload, *request.plan)).walk("VEVENT")
    assert set(event) == {"UID", "DTSTAMP", "DTSTART", "DTEND", "SUMMARY"}
    assert event["summary"] == request.payload["summary"]
    assert event.start == datetime(2030, 3, 4, 8, tzinfo=UTC)


def multistatus(*properties):
    entries = "".join(
        f"<response><href>/team/</href><propstat><prop>{each}</prop></propstat></response>"
        for each in properties
    )
    body = f'<multistatus xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav">{entries}</multistatus>'
    return web.Response(status=207, text=body)


@asynccontextmanager
async def answering(report):
    """A server that is found through its well-known address, and answers any query with `report`."""

    async def handle(request):
        if request.method == "REPORT":
            return report
        if request.path == "/.well-known/caldav":
            return web.Response(status=301, headers={"location": "/team/"})
        if request.path == "/team/":
            return multistatus("<resourcetype><c:calendar/></resourcetype>")
        return web.Response(status=404)

    async with (
        RawTestServer(handle) as fake,
        connected("calendar", OFFLINE | {"url": str(fake.make_url("/"))}) as driver,
    ):
        yield driver


async def test_a_broken_or_endless_series_is_counted_and_hides_nothing():
    texts = [
        "not a calendar",
        series("SUMMARY:No start"),
        series("DTSTART:19700101T000000Z|RRULE:FREQ=SECONDLY"),
        series("DTSTART:20300101T000000Z|RRULE:FREQ=DAILY;INTERVAL=0"),
        series("DTSTART:20300101T000000Z|RRULE:FREQ=SECONDLY;BYSETPOS=2;COUNT=1"),
        series("DTSTART:20300101T000000Z|RRULE:FREQ=HOURLY;BYMONTH=2;BYMONTHDAY=30"),
        series("SUMMARY:Birthday|DTSTART;VALUE=DATE:16040304|RRULE:FREQ=YEARLY"),
        series("SUMMARY:Sound|DTSTART:20200302T090000Z|RRULE:FREQ=MONTHLY;BYDAY=1MO"),
    ]
    async with answering(
        multistatus(*(f"<c:calendar-data>{escape(t)}</c:calendar-data>" for t in texts))
    ) as driver:
        result = await call(driver, LIST, {"start": "2030-03-04"})
    assert [event["summary"] for event in result.data["events"]] == ["Birthday", "Sound"]
    assert (result.data["unreadable"], result.partial) == (6, True)


async def test_many_long_series_stop_being_expanded_before_the_call_times_out():
    long = series("SUMMARY:Daily|DTSTART:18000101T090000Z|RRULE:FREQ=DAILY")
    async with answering(multistatus(*[f"<c:calendar-data>{long}</c:calendar-data>"] * 200)) as driver:
        result = await call(driver, LIST, {"start": "2030-03-04"}, timeout=2)
    assert result.partial and result.data["unreadable"] == 200 - len(result.data["events"]) > 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "XML"), (" " * (10 * 2**20 + 1), "larger")],
    ids=["entities", "too large"],
)
async def test_an_unsafe_reply_is_refused(body, cause):
    async with answering(web.Response(status=207, text=body)) as driver:
        with pytest.raises(BadReply, match=cause):
            await call(driver, LIST, {"start": "2030-03-04"})


async def test_the_password_does_not_follow_a_redirect_to_another_server(server):
    async with relaying(server.port) as other:
        moved = web.Response(status=307, headers={"location": f"http://127.0.0.1:{other.port}/"})
        async with answering(moved) as driver:
            with pytest.raises(Forbidden, match="another server"):
                await call(driver, LIST, {"start": "2030-03-04"})
    assert other.connections == 0
