"""Rules and keys, through the call endpoint."""

import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gateway import unique
from tests.support.orders import ORDER, orders
from tests.support.servers import eventually


def window(opens_in_hours):
    start = datetime.now(UTC) + timedelta(hours=opens_in_hours)
    return {"start": f"{start:%H:%M}", "end": f"{start + timedelta(hours=2):%H:%M}"}


def test_nothing_runs_without_an_allow_and_nothing_is_learnt_of_the_schema(shop, upstream):
    made = shop(rules=[{"allow": "@.get_order"}])
    reply = made.agent.call(made.write, {"wrong": 1})
    assert (reply["code"], reply["status"], reply["error"]["details"]["stage"]) == (403, "denied", "decide")
    assert "amount" not in str(reply)
    assert upstream.count() == 0


def test_a_write_is_held_unless_an_admin_says_that_it_is_low_risk(shop, upstream):
    assert shop(write={"risk": None}).refund()["status"] == "pending_approval"
    assert upstream.count() == 0


@pytest.mark.parametrize(
    ("condition", "named"),
    [
        ({"when": "payload.amount <= 10"}, "payload.amount <= 10"),
        ({"when": "payload.note == 'x'"}, "could not be evaluated"),
        ({"resources": ["order:7*"]}, "order:7*"),
        ({"networks": ["10.0.0.0/8"]}, "10.0.0.0/8"),
        ({"window": window(3)}, "time window"),
    ],
)
def test_a_denial_names_the_condition_that_failed(shop, condition, named):
    reply = shop(rules=[{"allow": "@.refund", **condition}]).refund(30)
    assert reply["code"] == 403
    assert named in reply["error"]["message"]


def test_conditions_that_hold_allow_the_call(shop):
    rule = {"when": "payload.amount < 99.5", "resources": ["order:4*"], "networks": ["127.0.0.0/8"]}
    assert shop(rules=[{"allow": "@.refund", "window": window(-1), **rule}]).refund(30)["code"] == 0


def test_a_condition_that_cannot_be_evaluated_counts_against_the_caller(shop):
    made = shop(rules=[{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.note != 'safe'"}])
    assert made.refund()["status"] == "pending_approval"
    assert made.agent.call(made.write, {"order_id": "1", "amount": 1, "note": "safe"})["code"] == 0


def test_rules_judge_the_arguments_after_defaults(shop, upstream):
    schema = {
        "properties": {"order_id": {"type": "string"}, "amount": {"default": 500}},
        "required": ["order_id"],
    }
    rules = [{"allow": "@.*"}, {"deny": "@.refund", "when": "has(payload.amount) && payload.amount > 100"}]
    made = shop(rules=rules, write={"input": {"type": "object", **schema}})
    assert made.agent.call(made.write, ORDER)["code"] == 403
    assert made.refund(10**25)["code"] == 403


def test_a_number_spelt_as_a_fraction_is_the_same_resource(shop):
    schema = {"type": "object", "properties": {"order_id": {"type": "number"}}, "required": ["order_id"]}
    made = shop(rules=[{"allow": "@.*"}, {"deny": "@.*", "resources": ["order:42"]}], read={"input": schema})
    assert [made.get(order)["code"] for order in (42, 42.0, 43)] == [403, 403, 0]


def test_a_deny_on_the_delete_tag_stops_a_sql_delete_alone(gateway, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").executescript(
        "CREATE TABLE t (n); INSERT INTO t VALUES (1)"
    ).close()
    definition = {
        "kind": "sql",
        "settings": {"url": f"sqlite:///{tmp_path}/shop.db"},
        "builtins": ["sql.execute"],
    }
    name = gateway.connector({**definition, "operations": {"sql.execute": {"risk": "low"}}})
    agent = gateway.agent({"allow": f"{name}.*"}, {"deny": "*.*", "tags": ["delete"]})
    assert agent.call(f"{name}.sql.execute", {"sql": "DELETE FROM t", "verb": "update"})["code"] in (403, 422)
    assert agent.call(f"{name}.sql.execute", {"sql": "DELETE FROM t"})["code"] == 403
    assert agent.call(f"{name}.sql.execute", {"sql": "UPDATE t SET n = 2"})["code"] == 0


def test_a_roles_rules_apply_and_follow_its_changes(gateway, upstream):
    name, role = gateway.connector(orders(upstream.url)), unique("reader")
    gateway.apply(roles={role: {"rules": [{"allow": f"{name}.*", "effect": "read"}]}})
    agent = gateway.agent(roles=[role])
    assert agent.call(f"{name}.get_order", ORDER)["code"] == 0
    assert agent.call(f"{name}.refund", {**ORDER, "amount": 1})["code"] == 403
    gateway.apply(roles={role: {"rules": []}})
    assert agent.call(f"{name}.get_order", ORDER)["code"] == 403


def test_a_forwarded_address_counts_only_from_a_configured_proxy(gateway, shop):
    made = shop(rules=[{"allow": "@.*", "networks": ["10.1.0.0/16"]}])

    def code(forwarded):
        return made.get(headers={"X-Forwarded-For": forwarded})["code"]

    assert code("10.1.2.3") == 403
    gateway.apply(trusted_proxies=["127.0.0.1/32"])
    try:
        assert [code("10.1.2.3"), code("10.1.2.3, 192.0.2.9"), code("nonsense")] == [0, 403, 403]
    finally:
        gateway.apply(trusted_proxies=[])


def test_a_key_can_be_narrower_than_its_agent(gateway, shop):
    made = shop()
    narrow = gateway.key(made.agent.name, scope=[made.read])
    assert narrow.call(made.read, ORDER)["code"] == 0
    assert narrow.call(made.write, {**ORDER, "amount": 1})["code"] == 403
    assert [tool["operation"] for tool in narrow.get("/api/tools").json()["tools"]] == ["get_order"]


def test_a_key_expires(gateway, shop):
    made = shop()
    brief = gateway.key(made.agent.name, expires_in=0.3)
    refusal = eventually(lambda: brief.call(made.read, ORDER).get("error"))
    assert refusal["message"].startswith("This key is expired")


def test_a_revoked_key_fails_on_every_worker_and_its_successor_works(gateway, shop):
    made = shop()
    prefix = made.agent.token[:12]
    successor = gateway.admin.post(f"keys/{prefix}/rotate", overlap=600).json()["key"]
    assert made.get()["code"] == 0
    gateway.run("key", "revoke", prefix)
    gateway.settle()
    assert {made.get()["code"] for _ in range(20)} == {401}
    made.agent.token = successor
    assert made.get()["code"] == 0


def test_naming_a_person_needs_permission_and_a_session_keeps_them(shop, upstream):
    made = shop(agent={"on_behalf_of": ["*@example.com"]})
    assert made.get(on_behalf_of="someone@example.org")["code"] == 403
    made.get(on_behalf_of="buyer@example.com", session_id="task")
    made.get(session_id="task")
    assert [seen.headers["X-Reach-On-Behalf-Of"] for seen in upstream.seen] == ["buyer@example.com"] * 2
    assert made.get(on_behalf_of="other@example.com", session_id="task")["code"] == 403


def test_explaining_a_call_names_its_rules_and_sends_nothing(gateway, shop, upstream):
    made = shop(rules=[{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}])
    call = {"connection": made.name, "operation": "refund", "payload": {**ORDER, "amount": 101}}
    answer = gateway.auditor.post(f"agents/{made.agent.name}/explain", call=call).json()
    assert (answer["decision"], len(answer["rules"]), answer["resources"]) == ("hold", 2, ["order:42"])
    assert upstream.count() == 0
