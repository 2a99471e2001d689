"""Never twice by our doing: idempotency, ambiguous failures, locks, pre-checks and the queue."""

import asyncio
import json
import socket
from collections import Counter

import pytest

from tests.support.gateway import at_once, call_id
from tests.support.orders import REFUND
from tests.support.servers import eventually, free_port

FAULTS = {
    "hang": lambda _: asyncio.sleep(30),
    "reset": lambda seen: seen.reset(),
    **{n: n for n in (500, 502, 503, 504)},
}
RECONCILED = {
    "operation": "get_order",
    "payload": {"order_id": "{order_id}"},
    "when": "call_id in result.refunds",
}


class Overlap:
    """An upstream reply that takes a while and notes how many requests were in it at once."""

    def __init__(self, seconds=0.05):
        self.seconds, self.now, self.most, self.most_in_all = seconds, Counter(), 0, 0

    async def __call__(self, seen):
        self.now[seen.path] += 1
        self.most, self.most_in_all = (
            max(self.most, self.now[seen.path]),
            max(self.most_in_all, self.now.total()),
        )
        await asyncio.sleep(self.seconds)
        self.now[seen.path] -= 1
        return {}


def first_then(first, then):
    replies = iter([first])

    def reply(seen):
        chosen = next(replies, then)
        return chosen(seen) if callable(chosen) else chosen

    return reply


def test_fifty_simultaneous_calls_with_one_key_reach_the_upstream_once(shop, upstream):
    upstream.on("POST", Overlap(0.2))
    made = shop()
    replies = at_once(50, lambda _: made.refund(key="once", wait=30))
    assert {(reply["status"], call_id(reply)) for reply in replies} == {("succeeded", call_id(replies[0]))}
    assert upstream.count() == 1


def test_a_key_belongs_to_one_agent_and_one_request(gateway, shop, upstream):
    made = shop()
    assert made.agent.call(made.write, {}, key="k")["code"] == 422
    first = made.refund(key="k")
    assert (first["code"], made.refund(31, key="k")["code"]) == (0, 409)
    assert call_id(gateway.agent({"allow": made.write}).call(made.write, REFUND, key="k")) != call_id(first)

    gateway.switch(f"connectors/{made.name}/pause", paused=True)
    assert made.refund(key="k")["data"] == first["data"]
    gateway.apply(agents={made.agent.name: {"rules": []}})
    assert made.refund(key="k")["code"] == 403
    assert upstream.count() == 2


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_a_write_that_may_have_been_applied_is_unknown_and_never_resent(shop, upstream, method):
    binding = {"method": method, "path": "/orders/{order_id}/refunds"}
    made = shop(write={"binding": binding}, resilience={"timeout": 1, "breaker_failures": 100})
    for name, fault in FAULTS.items():
        made.get()  # Leaves a kept-alive connection, on which HTTP clients like to resend.
        upstream.on(method, fault)
        reply = made.refund(order_id=str(name), key=str(name))
        assert (reply["status"], reply["error"]["retryable"]) == ("unknown", False)
        assert made.refund(order_id=str(name), key=str(name))["status"] == "unknown"
    assert [seen.path.split("/")[2] for seen in upstream.requests(method)] == list(map(str, FAULTS))


@pytest.mark.parametrize("fault", FAULTS)
def test_with_a_key_header_it_is_resent_under_the_same_key(shop, upstream, fault):
    upstream.on("POST", first_then(FAULTS[fault], {"refunded": True}))
    reply = shop(write={"idempotency_header": "Idempotency-Key"}, resilience={"timeout": 1}).refund(wait=30)
    assert (reply["status"], reply["data"]) == ("succeeded", {"refunded": True})
    assert [seen.headers["Idempotency-Key"] for seen in upstream.seen] == [call_id(reply)] * 2


def test_a_key_header_that_never_gets_an_answer_ends_unknown(shop, upstream):
    upstream.on("POST", 500)
    made = shop(write={"idempotency_header": "Idempotency-Key"}, resilience={"retries": 0, "attempts": 3})
    assert made.refund(wait=30)["status"] == "unknown"
    assert upstream.count() == 3


@pytest.mark.parametrize("fault", FAULTS)
def test_a_reconcile_read_finds_a_write_that_was_applied(shop, upstream, fault):
    upstream.on("POST", FAULTS[fault])
    upstream.on(
        "GET", lambda _: {"refunds": [seen.headers["X-Reach-Call-Id"] for seen in upstream.requests("POST")]}
    )
    made = shop(write={"reconcile": {**RECONCILED, "settle": 60}}, resilience={"timeout": 1})
    assert made.refund(wait=30)["status"] == "succeeded"
    assert upstream.count("POST") == 1


def test_finding_nothing_counts_only_after_the_settle_time(gateway, shop, upstream):
    upstream.on("POST", first_then(503, {"refunded": True}))
    upstream.on("GET", {"refunds": []})
    patient = shop(write={"reconcile": {**RECONCILED, "settle": 600}}, resilience={"timeout": 0.5})
    waiting = patient.refund()
    eventually(lambda: upstream.count("GET"))
    assert patient.agent.state(waiting)["code"] == 202
    assert patient.agent.post(f"/api/calls/{call_id(waiting)}/cancel").status_code == 409
    assert upstream.count("POST") == 1

    upstream.on("POST", first_then(503, {"refunded": True}))
    reply = shop(write={"reconcile": {**RECONCILED, "settle": 0.3}}).refund(wait=30)
    assert (reply["data"], upstream.count("POST")) == ({"refunded": True}, 3)


def test_a_write_that_was_never_sent_is_failed_and_not_unknown(shop):
    made = shop()
    made.redefine(f"http://127.0.0.1:{free_port()}")
    reply = made.refund()
    assert (reply["status"], reply["error"]["type"]) == ("failed", "upstream_unreachable")


def test_a_person_settles_or_retries_an_unknown_write(gateway, shop, upstream):
    upstream.on("POST", 502)
    made = shop()
    applied, not_applied, retried = (call_id(made.refund(amount)) for amount in (1, 2, 3))
    listed = gateway.approver.get("attention", limit=1000).json()["results"]
    assert {applied, not_applied, retried} <= {one["call_id"] for one in listed}
    assert gateway.auditor.post(f"attention/{applied}/settle", applied=True).status_code == 403

    upstream.on("POST", {})
    gateway.approver.post(f"attention/{applied}/settle", applied=True).raise_for_status()
    gateway.approver.post(f"attention/{not_applied}/settle", applied=False).raise_for_status()
    gateway.admin.post(f"attention/{retried}/retry").raise_for_status()
    outcomes = [made.agent.outcome(one)["status"] for one in (applied, not_applied, retried)]
    assert (outcomes, upstream.count()) == (["succeeded", "failed", "succeeded"], 4)
    assert gateway.admin.post(f"attention/{applied}/retry").status_code == 409


def test_an_agent_that_hangs_up_cancels_neither_its_write_nor_the_record(gateway, shop, upstream):
    upstream.on("POST", Overlap(0.3))
    made = shop()
    body = json.dumps({"tool": made.write, "payload": REFUND})
    head = f"POST /api/call HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {made.agent.token}\r\n"
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(upstream.count)
    assert made.agent.outcome(upstream.seen[0].headers["X-Reach-Call-Id"])["status"] == "succeeded"


def test_writes_to_one_resource_take_turns_and_others_do_not_wait(shop, upstream):
    upstream.on("POST", overlap := Overlap(0.1))
    made = shop()
    replies = at_once(24, lambda index: made.refund(index, str(index % 4), wait=50))
    assert {reply["status"] for reply in replies} == {"succeeded"}
    assert (upstream.count(), overlap.most) == (24, 1)
    assert overlap.most_in_all > 1


def test_a_precheck_must_hold_and_holds_under_the_lock(shop, upstream):
    upstream.on("GET /orders/gone", 404)
    upstream.on("GET", lambda _: {"refunded": upstream.count("POST") > 0})
    upstream.on("POST", Overlap(0.1))
    check = {"operation": "get_order", "payload": {"order_id": "{order_id}"}, "when": "!result.refunded"}
    made = shop(
        write={"prechecks": [{**check, "message": "It is already refunded."}]}, rules=[{"allow": "@.refund"}]
    )
    assert made.refund(order_id="gone")["error"]["type"] == "precheck_failed"
    replies = at_once(5, lambda index: made.refund(key=str(index), wait=30))
    assert Counter(reply["status"] for reply in replies) == {"succeeded": 1, "invalid": 4}
    assert {reply["error"]["message"] for reply in replies if reply["code"]} == {"It is already refunded."}
    winner = next(index for index, reply in enumerate(replies) if not reply["code"])
    assert made.refund(key=str(winner))["status"] == "succeeded"
    assert upstream.count("POST") == 1


def test_choices_are_told_only_to_an_agent_that_may_read_them(gateway, shop, upstream):
    upstream.on("GET", {"open": [{"id": "7"}, {"id": "8"}]})
    choices = {"order_id": {"operation": "get_order", "payload": {"order_id": "all"}, "select": "open[].id"}}
    made = shop(write={"choices": choices})
    assert made.refund()["error"]["details"]["choices"] == ["7", "8"]
    blind = gateway.agent({"allow": made.write}).call(made.write, REFUND)
    assert (blind["code"], "choices" in blind["error"]["details"], "7" in blind["error"]["message"]) == (
        422,
        False,
        False,
    )
    assert made.refund(order_id="7")["code"] == 0


def test_the_queue_drains_at_the_connectors_concurrency(shop, upstream):
    upstream.on("POST", overlap := Overlap())
    made = shop(route="queue", resilience={"concurrency": 2})
    queued = at_once(10, lambda index: made.refund(order_id=str(index)))
    assert {(reply["code"], reply["status"]) for reply in queued} == {(202, "queued")}
    assert {made.agent.outcome(reply)["status"] for reply in queued} == {"succeeded"}
    assert (upstream.count(), overlap.most_in_all <= 2) == (10, True)
    assert made.get(wait=30)["data"] == {"path": "/orders/42"}


def test_auto_queues_once_the_upstream_is_slow(shop, upstream):
    assert shop(route="auto", route_threshold=30).get()["status"] == "succeeded"
    upstream.on("GET", Overlap(0.1))
    slow = shop(route="auto")
    assert eventually(lambda: slow.get()["status"] == "queued")


def test_a_job_out_of_attempts_is_a_dead_letter_to_retry_or_discard(gateway, shop, upstream):
    upstream.on("POST", 429)
    made = shop(route="queue", resilience={"attempts": 2, "breaker_failures": 100})
    first, second = made.refund(1, "1", wait=30), made.refund(2, "2", wait=30)
    assert (first["status"], second["status"], upstream.count()) == ("dead", "dead", 4)
    assert gateway.admin.get(f"attention/{call_id(first)}").json()["error"]["type"] == "upstream_throttled"

    upstream.on("POST", {})
    gateway.admin.post(f"attention/{call_id(first)}/retry").raise_for_status()
    gateway.admin.post(f"attention/{call_id(second)}/discard").raise_for_status()
    assert [made.agent.outcome(one)["status"] for one in (first, second)] == ["succeeded", "cancelled"]


def test_a_write_in_doubt_is_not_resent_under_a_key_header_that_it_never_had(shop, upstream):
    upstream.on("POST", 502)
    upstream.on("GET", {"refunds": []})
    made = shop(write={"reconcile": {**RECONCILED, "settle": 8}}, resilience={"timeout": 0.5})
    waiting = made.refund()
    made.redefine(write={"idempotency_header": "Idempotency-Key"})
    assert (made.agent.outcome(waiting)["status"], upstream.count("POST")) == ("unknown", 1)


def test_jobs_that_waited_take_the_lock_of_a_resource_declared_meanwhile(gateway, shop, upstream):
    upstream.on("POST", overlap := Overlap(0.1))
    made = shop(write={"resource": None, "risk": "high"})
    held = [made.refund(amount) for amount in (1, 2, 3)]
    made.redefine(write={"risk": "high"})
    for one in held:
        gateway.approver.approve(one).raise_for_status()
        eventually(lambda one=one: gateway.approver.review(one)["changes"])
    calls = [{"call_id": call_id(one), "digest": gateway.approver.review(one)["digest"]} for one in held]
    gateway.approver.post("approvals", decision="approve", calls=calls).raise_for_status()
    assert ({made.agent.outcome(one)["status"] for one in held}, overlap.most) == ({"succeeded"}, 1)
