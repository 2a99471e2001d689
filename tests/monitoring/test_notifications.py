import asyncio
import threading
from datetime import timedelta

import pytest
from aiohttp import web
from django.db import transaction
from django.utils import timezone

from reach_admin.access.models import Agent
from reach_admin.gateway.monitoring.models import Delivery, Destination
from reach_admin.gateway.monitoring.notifications import outbox, sending
from tests.support.gateway import call_id, unique
from tests.support.servers import eventually

HELD = {"risk": "high", "summary": "Refund {amount} on order {order_id}: {note}"}


def state_of(person, name):
    return next((one for one in person.get("notifications").json()["results"] if one["name"] == name), {})


def test_a_held_call_reaches_the_right_channels_without_its_sensitive_fields(
    gateway, team_shop, channel, hook, other_hook, mailbox
):
    finance = unique("finance")
    gateway.agent(team=finance)
    channel(hook.channel(team=finance))
    channel({"url": mailbox.url})
    channel(other_hook.channel(topics=["health"]))
    channel(other_hook.channel(team=unique("elsewhere")))
    made = team_shop(write=HELD | {"sensitive": ["note"], "approval": {"team": finance}})

    order = "<b>退款 evil.example @here"
    held = made.agent.call(made.write, {"order_id": order, "amount": 30, "note": "card 4111"})

    [event] = eventually(hook.events)
    link = f"{gateway.url}/approvals/{call_id(held)}"
    assert (event["type"], event["data"]["call_id"], event["data"]["url"]) == (
        "call.held",
        call_id(held),
        link,
    )
    assert event["data"]["summary"].startswith("Refund 30 on order <b>退款")
    [mail] = eventually(lambda: mailbox.mails)
    assert mail["subject"] == f"Approval needed: refund on {made.name}"
    body = mail.get_content()
    assert mail.get_content_type() == "text/plain"
    assert link in body and "退款" in body
    assert not any(text in body for text in ("<b>", "evil.example", "@here", "4111"))
    assert b"4111" not in hook.seen[0].body
    assert other_hook.seen == []


def test_a_reminder_and_an_unknown_write_are_told(gateway, team_shop, upstream, channel, hook):
    channel(hook.channel())
    made = team_shop(rules=[{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}])
    upstream.on("POST", 500)
    held, unknown = made.refund(200), made.refund(5)
    gateway.sql("UPDATE reach_job SET remind_at = now() WHERE id = %s", call_id(held))

    eventually(
        lambda: hook.events("call.reminder") and hook.events("call.unknown") and hook.events("call.held")
    )
    assert sorted(
        (one["type"], one["data"]["call_id"]) for one in hook.events() if "call_id" in one["data"]
    ) == [
        ("call.held", call_id(held)),
        ("call.reminder", call_id(held)),
        ("call.unknown", call_id(unknown)),
    ]


def test_a_callback_gets_the_outcome_and_is_retried_with_the_same_id(gateway, team_shop, upstream, hook):
    upstream.on("POST", {"receipt": "private"})
    hook.on("POST", lambda seen: 503 if len(hook.seen) == 1 else 200)
    made = team_shop(write=HELD, agent={"callback": hook.callback()})
    held = made.refund(session_id="task-1")
    gateway.approver.approve(held).raise_for_status()

    eventually(lambda: state_of(gateway.admin, made.agent.name).get("delivered"))
    first, second = hook.seen
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    event = hook.events()[0]
    assert event["type"] == "call.succeeded"
    assert (event["data"]["call_id"], event["data"]["session_id"]) == (call_id(held), "task-1")
    assert b"private" not in first.body
    assert made.agent.get(event["data"]["url"].removeprefix(gateway.url)).json()["data"] == {
        "receipt": "private"
    }
    assert state_of(gateway.admin, made.agent.name)["error"] is None


def test_events_for_an_agent_are_never_folded_and_follow_their_transaction(gateway, hook):
    agent = gateway.agent(callback=hook.callback())
    with transaction.atomic():
        outbox.tell_agent(agent.name, "order.undone", {})
        transaction.set_rollback(True)
    with transaction.atomic():
        assert all(outbox.tell_agent(agent.name, "order.paid", {"n": n}) for n in range(30))

    eventually(lambda: len(hook.seen) == 30)
    assert sorted(one["data"]["n"] for one in hook.documents()) == list(range(30))
    assert not outbox.tell_agent(gateway.agent().name, "order.paid", {})


def test_a_burst_is_one_digest_and_a_stuck_channel_delays_no_other(team, channel, hook, other_hook, mailbox):
    released = threading.Event()

    async def stuck(_):
        await asyncio.to_thread(released.wait, 60)
        return 200

    other_hook.on("POST", stuck)
    slow = channel(other_hook.channel())
    channel(hook.channel())
    channel({"url": mailbox.url})
    with transaction.atomic():
        for number in range(50):
            outbox.alert("health", "sample", f"Alert {number}", teams=[team], data={"n": number})

    try:
        assert [one["data"]["n"] for one in eventually(hook.events)] == list(range(50))
        assert Destination.objects.get(name=slow).delivered == 0
    finally:
        released.set()
    [mail] = eventually(lambda: mailbox.mails)
    assert len(hook.seen) == 1
    assert mail["subject"] == "50 notifications: 50 alerts"
    assert "And 40 more." in mail.get_body(["plain"]).get_content()


def test_a_decided_call_is_not_announced_late(gateway, team_shop, channel, hook):
    name = channel(hook.channel(topics=["approvals"]))
    resting = Destination.objects.create(
        kind="channel", name=name, free_at=timezone.now() + timedelta(hours=1)
    )
    made = team_shop(write=HELD)
    decided, waiting = made.refund(1), made.refund(2)
    gateway.approver.approve(decided).raise_for_status()
    eventually(lambda: resting.deliveries.count() == 2)
    Destination.objects.filter(name=name).update(free_at=timezone.now())

    eventually(lambda: not resting.deliveries.exists())
    assert [one["data"]["call_id"] for one in hook.events()] == [call_id(waiting)]


def test_the_backlog_is_bounded_and_the_loss_recorded(gateway, channel, hook, monkeypatch):
    name, now = channel(hook.channel()), timezone.now()
    resting = Destination.objects.create(kind="channel", name=name, free_at=now + timedelta(hours=1))
    monkeypatch.setattr(sending, "MOST_WAITING", 3)
    Delivery.objects.bulk_create(
        Delivery(destination=resting, type=str(age), created_at=now - timedelta(hours=age))
        for age in (1, 2, 3, 4, 25)
    )
    sending.abandon_backlog()

    assert sorted(resting.deliveries.values_list("type", flat=True)) == ["1", "2", "3"]
    assert state_of(gateway.auditor, name)["abandoned"] == 2
    assert gateway.sql(
        "SELECT 1 FROM reach_ledger WHERE event = 'notification.abandoned' AND facts LIKE %s", f"%{name}%"
    )


def test_a_test_message_names_its_failure_and_needs_an_admin(gateway, team, channel, hook, other_hook):
    name = channel(hook.channel())
    assert gateway.admin.post(f"notifications/{name}/test").status_code == 204
    assert hook.events()[0]["type"] == "test"

    hook.on("POST", web.Response(status=307, headers={"Location": other_hook.url}))
    refused = gateway.admin.post(f"notifications/{name}/test")
    assert refused.status_code == 503 and "HTTP 307" in refused.text
    assert other_hook.seen == []
    assert gateway.person("admin", team=team).post(f"notifications/{name}/test").status_code == 403
    assert gateway.admin.post("notifications/nowhere/test").status_code == 404


def test_the_guard_keeps_a_teams_callback_off_the_gateways_machine(gateway, hook):
    agent = gateway.agent(callback=hook.callback())
    assert gateway.admin.post(f"agents/{agent.name}/callback/test").status_code == 204
    # As if a team's admin had given a name that has since come to resolve to loopback.
    Agent.objects.filter(name=agent.name).update(local=False)

    refused = gateway.admin.post(f"agents/{agent.name}/callback/test")
    assert refused.status_code == 503 and "own machine" in refused.text
    assert len(hook.seen) == 1


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ({"secret": "hunter2"}, "bytes in base64"),
        ({"secret": None}, "go together"),
        ({"url": "json://127.0.0.1"}, "either `url` or `webhook`"),
        ({"webhook": None, "secret": None, "url": "slack://hunter2"}, "not an Apprise URL"),
    ],
)
def test_a_bad_channel_is_refused_without_quoting_it(gateway, hook, definition, cause):
    response = gateway.admin.post(
        "config", config={"notifications": {unique("bad"): hook.channel() | definition}}
    )
    assert response.status_code == 422
    assert cause in response.text and "hunter2" not in response.text


def test_a_good_test_releases_the_backlog_but_not_that_of_an_earlier_agent_of_the_name(gateway, hook):
    agent, now = gateway.agent(callback=hook.callback()), timezone.now()
    with transaction.atomic():
        outbox.tell_agent(agent.name, "earlier", {})
        outbox.tell_agent(agent.name, "missed", {})
        waiting = Delivery.objects.filter(destination__name=agent.name)
        waiting.update(due_at=now + timedelta(hours=1))
        waiting.filter(type="earlier").update(created_at=now - timedelta(hours=1))

    gateway.admin.post(f"agents/{agent.name}/callback/test").raise_for_status()
    eventually(lambda: not waiting.exists())
    assert [one["type"] for one in hook.events()] == ["test", "missed"]


def test_people_get_no_more_than_the_allowance(team, channel, mailbox):
    name, now = channel({"url": mailbox.url}), timezone.now()
    nearly_spent = now + sending.INTERVAL * sending.ALLOWANCE - timedelta(seconds=1)
    Destination.objects.create(kind="channel", name=name, paced_until=nearly_spent)
    with transaction.atomic():
        outbox.alert("health", "sample", "One", teams=[team])
        outbox.alert("health", "sample", "Two", teams=[team])

    rested = eventually(lambda: Destination.objects.filter(name=name, delivered=2).first())
    assert [mail["subject"] for mail in mailbox.mails] == ["2 notifications: 2 alerts"]
    assert rested.free_at > now + sending.INTERVAL
