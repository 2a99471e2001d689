"""Retries, breakers, fallbacks, limits and budgets."""

import asyncio
import random
import threading
from collections import Counter

import httpx
from aiohttp import web

from tests.support.gateway import at_once, unique
from tests.support.orders import ORDER, REFUND, orders
from tests.support.servers import eventually, free_port
from tests.support.upstream import Upstream


def on_one_worker(made):
    """Breakers and retry budgets are each process's own, so these calls share one connection."""
    client = httpx.Client(
        base_url=made.gateway.url, headers={"Authorization": f"Bearer {made.agent.token}"}, timeout=60
    )
    return lambda: client.post("/api/call", json={"tool": made.read, "payload": ORDER}).json()


def actions(gateway, reply):
    return [one["action"] for entry in gateway.ledger(reply) for one in entry["body"].get("actions", ())]


def test_with_three_reads_in_ten_failing_nearly_all_calls_succeed(shop, upstream):
    chance = random.Random(2027)
    upstream.on("GET", lambda _: 503 if chance.random() < 0.3 else {})
    get = on_one_worker(shop(resilience={"backoff": 0}))
    assert Counter(get()["status"] for _ in range(400))["succeeded"] >= 0.96 * 400


def test_retries_are_in_the_trace_and_a_4xx_is_never_retried(gateway, shop, upstream):
    made = shop(read={"resilience": {"retries": 1}})
    upstream.on("GET", 500)
    assert actions(gateway, made.get()) == ["attempt_failed", "retry", "attempt_failed"]
    upstream.on("GET", 404)
    made.get()
    assert upstream.count() == 3


def test_retry_after_is_honoured_or_passed_on(gateway, shop, upstream):
    made = shop(resilience={"retries": 1})
    upstream.on(
        "POST",
        lambda _: web.Response(status=429, headers={"Retry-After": "1"}) if upstream.count() == 1 else {},
    )
    reply = made.refund()
    [retry] = [one for one in gateway.ledger(reply)[-2]["body"]["actions"] if one["action"] == "retry"]
    assert (reply["status"], retry["after"]) == ("succeeded", 1)
    upstream.on("GET", lambda _: web.Response(status=429, headers={"Retry-After": "120"}))
    assert made.agent.send(made.read, ORDER).headers["Retry-After"] == "120"
    assert upstream.count("GET") == 1


def test_the_retry_budget_stops_a_storm(gateway, shop, upstream):
    upstream.on("GET", 500)
    get = on_one_worker(shop(resilience={"retries": 10, "backoff": 0, "breaker_failures": 1000}))
    replies = [get() for _ in range(10)]
    assert upstream.count() == 10 + 30
    assert actions(gateway, replies[-1]) == ["attempt_failed", "no_retry"]


def test_a_dead_upstream_gets_fifteen_requests_and_then_only_trials(gateway, shop, upstream):
    upstream.on("GET", 500)
    get = on_one_worker(shop(resilience={"breaker_cooldown": 2, "backoff": 0}))
    replies = [get() for _ in range(6)]
    assert upstream.count() == 15
    assert "breaker_opened" in actions(gateway, replies[4])
    assert (replies[-1]["code"], replies[-1]["error"]["type"]) == (503, "breaker_open")

    eventually(lambda: get()["error"]["type"] != "breaker_open")
    assert (get()["error"]["type"], upstream.count()) == ("breaker_open", 16)
    upstream.on("GET", {})
    eventually(lambda: get()["code"] == 0)
    assert get()["code"] == 0


def test_the_breaker_opens_on_a_high_error_rate_but_not_on_a_callers_mistakes(shop, upstream):
    upstream.on("GET", 404)
    get = on_one_worker(shop(resilience={"retries": 0}))
    assert {get()["error"]["type"] for _ in range(30)} == {"upstream_rejected"}

    upstream.seen.clear()
    upstream.on("GET", lambda _: {} if upstream.count() % 3 == 0 else 500)
    get = on_one_worker(shop(resilience={"retries": 0}))
    assert [get() for _ in range(25)][-1]["error"]["type"] == "breaker_open"
    assert upstream.count() == 20


def test_an_admin_opens_and_resets_the_breaker(gateway, shop):
    made = shop()
    gateway.switch(f"connectors/{made.name}/breaker", open=True)
    assert made.refund()["error"]["type"] == "breaker_open"
    gateway.switch(f"connectors/{made.name}/breaker", open=False)
    assert made.refund()["code"] == 0


def test_a_read_falls_back_if_the_rules_allow_and_a_write_never_does(gateway, upstream):
    spare = gateway.connector(orders(upstream.url))
    main = gateway.connector(
        orders(f"http://127.0.0.1:{free_port()}", fallback=spare, resilience={"retries": 0})
    )
    agent = gateway.agent({"allow": f"{main}.*"}, {"allow": f"{spare}.*"})
    reply = agent.call(f"{main}.get_order", ORDER)
    assert (reply["code"], reply["meta"]["confidence"], reply["meta"]["source"]) == (
        0,
        "fallback",
        f"{spare}.get_order",
    )
    assert agent.call(f"{main}.refund", REFUND)["status"] == "failed"
    assert gateway.agent({"allow": f"{main}.*"}).call(f"{main}.get_order", ORDER)["status"] == "failed"
    assert upstream.count() == 1
    assert len(agent.get("/api/tools").json()["tools"]) == 4


def test_rate_limits_hold_across_workers(gateway, shop):
    slow = {"rps": 0.001, "burst": 5}
    by_agent, by_connector, unlimited = shop(agent={"rate_limit": slow}), shop(rate_limit=slow), shop()
    unlimited.agent = gateway.key(unlimited.agent.name, rate_limit=slow)
    for made, limit in ((by_agent, "agent"), (by_connector, "connector"), (unlimited, "key")):
        responses = at_once(20, lambda _, made=made: made.agent.send(made.read, ORDER))
        refused = [response for response in responses if response.status_code == 429]
        assert len(refused) == 15
        assert {response.json()["error"]["details"]["limit"] for response in refused} == {limit}
        assert int(refused[0].headers["Retry-After"]) > 900


def test_a_session_makes_two_hundred_calls_a_minute(shop):
    made = shop()
    codes = at_once(10, lambda _: [made.get(session_id="loop")["code"] for _ in range(21)])
    assert Counter(code for some in codes for code in some) == {0: 200, 429: 10}
    assert made.get(session_id="another")["code"] == 0


def test_the_concurrency_cap_holds_across_workers_with_a_bounded_wait(shop, upstream):
    inside = []

    async def slow(_):
        inside.append(inside[-1] + 1 if inside else 1)
        await asyncio.sleep(0.05)
        inside.append(inside[-1] - 1)
        return {}

    upstream.on("GET", slow)
    made = shop(resilience={"concurrency": 3, "timeout": 30})
    assert set(at_once(24, lambda _: made.get()["code"])) == {0}
    assert 1 < max(inside) <= 3

    upstream.on("GET", lambda _: asyncio.sleep(30))
    full = shop(resilience={"concurrency": 1, "timeout": 0.5, "retries": 0})
    assert "overloaded" in at_once(6, lambda _: full.get()["error"]["type"])


def test_calls_stuck_on_one_upstream_hold_up_nothing_else(gateway, shop, upstream):
    release = threading.Event()

    async def stuck(_):
        while not release.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return {}

    upstream.on("GET", stuck)
    made = shop(resilience={"timeout": 90})
    waiting = threading.Thread(target=at_once, args=(120, lambda _: made.get()))
    waiting.start()
    try:
        eventually(lambda: upstream.count() == 120, seconds=60)
        with Upstream() as quick:
            name = gateway.connector(orders(quick.url))
            assert gateway.agent({"allow": f"{name}.*"}).call(f"{name}.refund", REFUND)["code"] == 0
        assert gateway.admin.get("approvals").status_code == 200
    finally:
        release.set()
        waiting.join()


def test_a_budget_is_exact_under_concurrency(shop, upstream):
    made = shop(rules=[{"allow": "@.refund", "budget": {"limit": 1, "sum": "amount", "over": "deny"}}])
    replies = at_once(30, lambda index: made.refund(0.1, str(index), key=str(index)))
    assert Counter(reply["code"] for reply in replies) == {0: 10, 403: 20}
    assert upstream.count() == 10
    assert made.refund(-5)["error"]["type"] == "budget_exceeded"
    spent = next(index for index, reply in enumerate(replies) if not reply["code"])
    assert made.refund(0.1, str(spent), key=str(spent))["code"] == 0


def test_past_its_budget_a_call_is_held_and_a_failure_spends_nothing(gateway, shop, upstream):
    made = shop(rules=[{"allow": "@.*", "budget": {"limit": 2}}])
    upstream.on("POST /orders/bad/refunds", 400)
    assert [made.refund(order_id="bad")["code"], made.get()["code"], made.refund()["code"]] == [502, 0, 0]
    held = made.refund()
    assert "budget" in gateway.approver.review(held)["held_because"]
    gateway.approver.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_approval_does_not_lift_a_budget_that_denies(gateway, shop):
    budget = {"limit": 100, "sum": "amount", "over": "deny"}
    made = shop(write={"risk": "high"}, rules=[{"allow": "@.refund", "budget": budget}])
    held = [made.refund(60), made.refund(60)]
    outcomes = [
        gateway.approver.approve(one).is_success and made.agent.outcome(one)["status"] for one in held
    ]
    assert outcomes == ["succeeded", "denied"]


def test_an_expired_token_is_renewed_once_across_workers(shop, upstream):
    async def issue(seen):
        await asyncio.sleep(0.2)
        return {"access_token": f"access-token-{upstream.count('POST')}", "expires_in": 3600}

    valid = "Bearer access-token-1"
    upstream.on("POST /token", issue)
    upstream.on("GET", lambda seen: {} if seen.headers["Authorization"] == valid else 401)
    auth = {
        "type": "oauth2",
        "token_url": f"{upstream.url}/token",
        "client_id": "reach",
        "refresh_token": "refresh-1",
    }
    made = shop(settings={"auth": auth})
    assert set(at_once(20, lambda _: made.get()["code"])) == {0}
    valid = "Bearer access-token-2"
    assert set(at_once(20, lambda _: made.get()["code"])) == {0}
    assert [b"refresh-1" in seen.body for seen in upstream.requests("POST")] == [True, True]


def test_a_probe_reports_the_credential(gateway, shop, upstream):
    made = shop(
        settings={"auth": {"type": "bearer", "token": "t" * 12}},
        probe={"operation": "get_order", "payload": ORDER},
    )
    assert "ok, " in (output := gateway.run("probe", "--connection", made.name).stdout)
    assert "credential accepted" in output
    upstream.on("GET", 401)
    probed = gateway.admin.post(f"connectors/{made.name}/probe").json()
    assert (probed["ok"], probed["credential"]) == (False, "refused")


def test_a_budgets_approvers_are_asked_even_when_a_rule_holds_the_call_too(gateway, shop):
    finance = unique("finance")
    member = gateway.person("approver", team=finance)
    budgeted = {
        "allow": "@.refund",
        "budget": {"limit": 1000, "sum": "amount"},
        "approval": {"team": finance},
    }
    made = shop(rules=[budgeted, {"hold": "@.refund", "when": "payload.amount > 500"}])
    large, first, second = made.refund(50_000), made.refund(600), made.refund(700)
    assert "budget" in gateway.approver.review(large)["held_because"]
    assert gateway.approver.approve(large).json()["status"] == "pending_approval"

    gateway.approver.approve(first).raise_for_status()
    assert made.agent.outcome(first)["status"] == "succeeded"
    gateway.approver.approve(second).raise_for_status()
    eventually(lambda: finance in made.agent.state(second)["message"])
    for person in (member, gateway.approver):
        person.approve(second).raise_for_status()
    assert made.agent.outcome(second)["status"] == "succeeded"
