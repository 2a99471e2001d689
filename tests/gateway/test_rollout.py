"""Dry run, shadow and pause."""

import pytest

from tests.support.orders import REFUND, orders
from tests.support.servers import eventually
from tests.support.upstream import Upstream


@pytest.mark.parametrize("where", ["connector", "agent", "call"])
def test_in_a_dry_run_reads_are_real_and_writes_are_simulated(shop, upstream, where):
    made = shop(
        mode="dry_run" if where == "connector" else "live",
        agent={"mode": "dry_run" if where == "agent" else "live"},
        rules=[
            {"allow": "@.*", "resources": ["order:42"]},
            {"hold": "@.refund", "when": "payload.amount > 100"},
        ],
        settings={
            "auth": {"type": "api_key", "name": "api_key", "location": "query", "key": "upstream-key-123"}
        },
        write={"prechecks": [{"operation": "get_order", "payload": {"order_id": "{order_id}"}}]},
    )
    asked = {"dry_run": where == "call"}
    assert made.get(**asked)["status"] == "succeeded"
    small, large = made.refund(30, **asked), made.refund(300, **asked)
    assert (small["code"], small["status"], small["meta"]["confidence"]) == (0, "simulated", "simulated")
    request = small["data"]["request"]
    assert (request["method"], request["url"]) == ("POST", f"{upstream.url}/orders/42/refunds")
    assert request["body"] == {"amount": 30}
    assert (small["data"]["would_be_held"], large["data"]["would_be_held"]) == (False, True)
    assert made.refund(order_id="7", **asked)["code"] == 403
    assert (upstream.count("GET"), upstream.count("POST")) == (3, 0)


def test_a_dry_run_says_that_a_budget_would_hold_it_and_spends_nothing(shop):
    made = shop(rules=[{"allow": "@.refund", "budget": {"limit": 50, "sum": "amount"}}])
    assert [made.refund(30, dry_run=True)["data"]["would_be_held"] for _ in range(2)] == [False, False]
    assert made.refund(30)["status"] == "succeeded"
    assert made.refund(30, dry_run=True)["data"]["would_be_held"] is True


def test_an_admins_own_test_of_a_write_is_only_simulated(gateway, shop, upstream):
    call = {"connection": shop().name, "operation": "refund", "payload": REFUND}
    reply = gateway.admin.post("try", call=call).json()
    assert (reply["status"], upstream.count()) == ("simulated", 0)
    assert gateway.ledger(reply)[0]["actor"] == gateway.admin.name


def test_a_shadow_gets_reads_and_only_simulated_writes(gateway, shop, upstream):
    with Upstream() as second:
        upstream.on("GET", {"total": 1, "id": 42})
        second.on("GET", {"total": 2, "id": 42})
        made = shop(shadow=gateway.connector(orders(second.url)))
        assert made.get()["data"]["total"] == 1
        assert made.refund()["status"] == "succeeded"

        def compared():
            query = """SELECT facts::json, text::json FROM reach_ledger
                JOIN reach_ledger_body ON entry_id = id
                WHERE event = 'call.compared' AND connector = %s ORDER BY facts::json->>'operation'"""
            found = gateway.sql(query, made.name)
            return len(found) == 2 and found

        (read, read_body), (write, _) = eventually(compared)
        assert (read["same_result"], read_body["differences"]) == (False, ["result.total"])
        assert write["statuses"] == ["succeeded", "simulated"]
        assert [seen.method for seen in second.seen] == ["GET"]


@pytest.mark.parametrize(("what", "code"), [("connectors", 503), ("agents", 403), ("writes", 503)])
def test_a_pause_refuses_new_calls_and_jobs_wait(gateway, shop, upstream, what, code):
    made = shop(rules=[{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}])
    held = made.refund(500)
    path = {"connectors": f"connectors/{made.name}", "agents": f"agents/{made.agent.name}"}.get(what, what)
    gateway.switch(f"{path}/pause", paused=True)
    try:
        assert made.refund()["code"] == code
        assert made.get()["code"] == (0 if what == "writes" else code)
        gateway.approver.approve(held).raise_for_status()
        assert made.agent.outcome(held, wait=0.5)["status"] == "queued"
        assert upstream.count("POST") == 0
    finally:
        gateway.switch(f"{path}/pause", paused=False)
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_one_command_pauses_and_one_resumes(gateway, shop):
    made = shop()
    for command, status in (("pause", "failed"), ("resume", "succeeded")):
        gateway.run(command, "--connection", made.name)
        gateway.settle()
        assert made.get()["status"] == status


def test_a_repeat_of_a_write_that_ran_is_not_called_simulated(shop, upstream):
    made = shop()
    first = made.refund(key="once")
    made.redefine(mode="dry_run")
    again = made.refund(key="once")
    assert (again["status"], again["meta"]["call_id"]) == ("succeeded", first["meta"]["call_id"])
    assert (made.refund(key="another")["status"], upstream.count("POST")) == ("simulated", 1)
