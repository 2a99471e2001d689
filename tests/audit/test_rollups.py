from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.audit.entries import Entry
from reach_admin.audit.ids import new_call_id
from reach_admin.audit.proof import feed, rollups, sealing
from reach_admin.audit.recording import record_entry
from reach_admin.errors import Invalid
from reach_admin.people.actor import Actor
from tests.support.gateway import at_once, unique
from tests.support.servers import eventually

EVERYONE = Actor.command_line()
NOW = datetime.now(UTC)
RECENTLY = NOW - timedelta(hours=2)


@pytest.fixture
def name(gateway):
    return unique("counted")


def note(connector, status="succeeded", event="call.finished", **facts):
    facts = {"call": new_call_id(), "connector": connector, "status": status, **facts}
    record_entry(Entry(event, "agent", facts))
    return facts["call"]


def totals(connector, actor=EVERYONE, **options):
    sealing.seal()
    return rollups.totals(actor, RECENTLY, connector=connector, **options)


def test_calls_through_several_workers_are_sealed_and_counted_exactly_once(gateway, shop):
    orders = shop()

    def work(index):
        for number in range(15):
            orders.refund(order_id=f"{index}-{number}") if number % 3 == 0 else orders.get()
            if index < 2:
                sealing.seal(wait=bool(index))

    start = feed.end()
    at_once(6, work)
    orders.get()
    eventually(lambda: rollups.totals(EVERYONE, RECENTLY, connector=orders.name).count == 91)

    written = gateway.sql(
        "SELECT id FROM reach_ledger WHERE connector = %s AND call_id IS NOT NULL", orders.name
    )
    fed, cursor = [], start
    while cursor < feed.end():
        page = gateway.auditor.get("audit/feed", cursor=cursor, limit=25).json()
        fed, cursor = fed + page["results"], page["cursor"]
    assert [item["position"] for item in fed] == list(range(start, cursor))
    ours = [item for item in fed if item["facts"].get("connector") == orders.name and "call" in item["facts"]]
    assert sorted(item["id"] for item in ours) == sorted(one for (one,) in written)
    assert len(ours) == 121
    assert ours[-1]["body"]["payload"] == {"order_id": "42"}
    by_operation = rollups.grouped(EVERYONE, "operation", RECENTLY, connector=orders.name)
    assert [(key, sums.count) for key, sums in by_operation.items()] == [("get_order", 61), ("refund", 30)]


def test_an_entry_that_commits_late_is_not_skipped(name):
    from django.db import connection, transaction

    def overtake(_):
        note(name, ms=2)
        sealing.seal()
        connection.close()

    start = feed.end()
    with transaction.atomic():
        note(name, ms=1)
        at_once(1, overtake)
    sealing.seal()
    items = [item for item in feed.read(EVERYONE, start).items if item.facts.get("connector") == name]
    assert [item.facts["ms"] for item in items] == [2, 1]
    assert items[0].id > items[1].id


def test_errors_floods_latency_tokens_and_purposes(name):
    for ms in range(1, 101):
        note(name, ms=ms, tokens_before=10, tokens_after=4)
    note(name, "failed", error="upstream_error")
    note(name, "denied", "calls.refused", call=None, error="rate_limited", count=500)
    note(name, purpose="preview", ms=9000)

    found = totals(name)
    assert (found.count, found.errors, found.refused, found.timed) == (601, 1, 500, 100)
    assert (found.p50, found.p95, found.p99, found.mean) == (50, 95, 99, 50.5)
    assert (found.tokens_before, found.tokens_after) == (1000, 400)
    assert totals(name, purpose="preview").count == 1
    assert totals(name, purpose=rollups.ANY).count == 602
    by_error = rollups.grouped(EVERYONE, "error", RECENTLY, connector=name)
    assert list(by_error) == ["rate_limited", None, "upstream_error"]


@pytest.mark.parametrize("between", [sealing.seal, lambda: None])
def test_a_call_that_is_held_and_later_settled_counts_once(name, between):
    call = note(name, "pending_approval", "call.held", at=NOW - timedelta(seconds=90))
    for status, seconds in [("pending_approval", 60), ("queued", 50), ("running", 40), ("unknown", 30)]:
        between()
        note(name, status, call=call, at=NOW - timedelta(seconds=seconds))
    between()
    note(name, "succeeded", "call.settled", call=call)

    assert (totals(name).count, totals(name).errors) == (1, 0)
    assert list(rollups.grouped(EVERYONE, "status", RECENTLY, connector=name)) == ["succeeded"]
    assert list(rollups.lifetime(EVERYONE, "status", connector=name)) == ["unknown"]
    waits = totals(name, of="waits", status="approved")
    assert (waits.count, waits.mean) == (1, 40)


def test_people_see_only_their_own_teams_calls(gateway, name):
    start = feed.end()
    for team, owner in [("a", "a"), ("a", "b"), ("c", "c")]:
        note(name, team=team, owner=owner)
    auditor = Actor("auditor", "person", on_teams=frozenset({("auditor", "b")}))
    approver = Actor("approver", "person", everywhere=frozenset({"approver"}))

    assert [totals(name, actor).count for actor in (EVERYONE, auditor, approver)] == [3, 1, 0]
    assert [item.facts["owner"] for item in feed.read(auditor, start).items] == ["b"]
    assert gateway.approver.get("audit/feed").status_code == 403
    assert gateway.auditor.get("audit/feed", cursor=10**12).status_code == 422


def test_any_range_and_its_series_count_the_calls_inside(name):
    base = NOW.replace(second=0, microsecond=0) - timedelta(days=3)
    minutes = range(0, 4300, 37)
    for minute in minutes:
        note(name, at=base + timedelta(minutes=minute, seconds=20))
    sealing.seal()

    @settings(derandomize=True, max_examples=25, deadline=None, database=None)
    @given(st.integers(0, 4300), st.integers(1, 4300))
    def check(start, length):
        period = base + timedelta(minutes=start), base + timedelta(minutes=start + length)
        expected = sum(start <= minute < start + length for minute in minutes)
        assert rollups.totals(EVERYONE, *period, connector=name).count == expected
        points = rollups.series(EVERYONE, *period, connector=name)
        assert sum(sums.count for _, point in points for sums in point.values()) == expected

    check()
    with pytest.raises(Invalid, match="multiple of 60"):
        rollups.series(EVERYONE, RECENTLY, step=45)
