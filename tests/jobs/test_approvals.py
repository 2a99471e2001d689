"""What was approved is what runs."""

import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gateway import at_once, call_id, unique
from tests.support.orders import REFUND, orders
from tests.support.servers import eventually
from tests.support.upstream import Upstream

HIGH = {"risk": "high"}
PREVIEWED = {**HIGH, "preview": {"operation": "get_order", "payload": {"order_id": "{order_id}"}}}


def returned(gateway, held, digest):
    """The review, once the call has come back to the approver."""

    def again():
        review = gateway.approver.review(held)
        return review["status"] == "pending_approval" and review["digest"] != digest and review

    return eventually(again)


def test_twenty_simultaneous_approvals_run_it_once(gateway, shop, upstream):
    made = shop(write=HIGH)
    held, approvers = made.refund(), [gateway.person("approver") for _ in range(4)]
    digest = approvers[0].review(held)["digest"]
    codes = at_once(20, lambda index: approvers[index % 4].approve(held, digest=digest).status_code)
    assert sorted(codes) == [200] + [409] * 19
    assert made.agent.outcome(held)["status"] == "succeeded"
    assert upstream.count("POST") == 1


def test_the_approver_sees_the_effect_and_the_agent_does_not_see_the_preview(gateway, shop, upstream):
    upstream.on("GET", {"margin": "for approvers only"})
    made = shop(
        write=PREVIEWED, rules=[{"allow": "@.refund"}, {"allow": "@.get_order", "resources": ["order:1"]}]
    )
    made.get("1", session_id="task")
    held = made.refund(5, "4\u202e2", reason="Trust\u200b me", session_id="task")
    review = gateway.approver.review(held)
    assert (review["summary"], review["reason"]) == ("Refund 5 on order 4⟦U+202E⟧2", "Trust⟦U+200B⟧ me")
    assert review["payload"] == {"order_id": "4\u202e2", "amount": 5}
    assert review["preview"] == {"margin": "for approvers only"}
    assert "high-risk" in review["held_because"]
    assert [call["operation"] for call in review["earlier_calls"]] == ["get_order"]

    [(preview_id,)] = gateway.sql("SELECT id::text FROM reach_call WHERE parent_id = %s", call_id(held))
    assert made.agent.state(preview_id)["code"] == 404
    assert "margin" not in str([held, made.agent.state(held)])


def test_a_rejection_reaches_the_agent_with_its_comment(gateway, shop, upstream):
    made = shop(write=HIGH)
    held = made.refund()
    gateway.approver.post(f"approvals/{call_id(held)}/reject", comment="已经退过款").raise_for_status()
    reply = made.agent.state(held)
    assert (reply["code"], reply["status"]) == (403, "rejected")
    assert "已经退过款" in reply["error"]["message"]
    assert gateway.approver.approve(held).status_code == 409
    assert upstream.count() == 0


def test_only_an_approver_with_the_current_digest_can_approve(gateway, shop):
    held = shop(write=HIGH).refund()
    assert gateway.approver.approve(held, digest="0" * 64).status_code == 409
    assert gateway.auditor.approve(held).status_code == gateway.admin.approve(held).status_code == 403
    assert gateway.person("approver", team=unique("other")).approve(held).status_code == 404


def test_an_edit_is_judged_again_and_the_agent_is_told_what_ran(gateway, shop, upstream):
    made = shop(
        write=PREVIEWED, rules=[{"allow": "@.*"}, {"deny": "@.refund", "when": "payload.amount > 500"}]
    )
    held = made.refund(120)
    for amount in ("lots", 600):
        assert gateway.approver.approve(held, payload={**REFUND, "amount": amount}).status_code == 422
    gateway.approver.approve(held, payload={**REFUND, "amount": 60}).raise_for_status()

    reply = made.agent.outcome(held)
    assert (reply["status"], reply["meta"]["payload"]["amount"]) == ("succeeded", 60)
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 60}]
    [edit] = [entry["body"] for entry in gateway.ledger(held) if entry["event"] == "approval.edited"]
    assert (edit["before"]["amount"], edit["payload"]["amount"]) == (120, 60)


def test_changing_1_to_true_is_an_edit(gateway, shop, upstream):
    anything = {"type": "object", "properties": {name: {} for name in REFUND}, "required": ["order_id"]}
    made = shop(write={**HIGH, "input": anything})
    held = made.refund(1)
    gateway.approver.approve(held, payload={**REFUND, "amount": True}).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"
    [sent] = upstream.requests("POST")
    assert sent.json["amount"] is True


def test_an_edit_to_another_target_waits_until_its_preview_has_been_seen(gateway, shop):
    held = shop(write=PREVIEWED).refund()
    edited = gateway.approver.approve(held, payload={**REFUND, "order_id": "43"}).json()
    assert edited["status"] == "pending_approval"
    assert gateway.approver.review(held)["preview"] == {"path": "/orders/43"}


def test_a_quorum_needs_distinct_people_and_an_edit_resets_it(gateway, shop, upstream):
    made = shop(write={**HIGH, "approval": {"quorum": 2}})
    held, first, second = made.refund(), gateway.approver, gateway.person("approver")
    assert first.approve(held).json()["status"] == "pending_approval"
    assert first.approve(held).status_code == 409
    assert second.approve(held, payload={**REFUND, "amount": 1}).json()["status"] == "pending_approval"
    assert first.review(held)["approved_by"] == [second.name]
    first.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"
    assert [seen.json for seen in upstream.seen] == [{"amount": 1}]


def test_a_rule_that_names_a_team_leaves_it_to_that_team(gateway, shop):
    finance = unique("finance")
    member = gateway.person("approver", team=finance)
    made = shop(write=HIGH, rules=[{"allow": "@.*"}, {"hold": "@.refund", "approval": {"team": finance}}])
    held = made.refund()
    assert finance in held["message"]
    assert gateway.approver.approve(held).status_code == 403
    assert [one["call_id"] for one in member.get("approvals").json()["results"]] == [call_id(held)]
    member.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_a_team_cannot_take_over_the_approval_of_a_connector_that_is_shared_with_it(gateway, upstream):
    guests, owners = unique("guests"), unique("owners")
    name = gateway.connector(orders(upstream.url, write=HIGH, team=owners, shared_with=[guests]))
    agent = gateway.agent(
        {"allow": f"{name}.*"}, {"hold": f"{name}.*", "approval": {"team": guests}}, team=guests
    )
    held = agent.call(f"{name}.refund", REFUND)
    assert gateway.person("approver", team=guests).approve(held).json()["status"] == "pending_approval"
    assert gateway.person("approver", connector=name).approve(held).json()["status"] == "queued"


def test_whoever_started_a_call_or_benefits_from_it_cannot_approve_it(gateway, shop):
    person = gateway.person("admin", "approver")
    made = shop(write=HIGH, agent={"on_behalf_of": ["*"]})
    call = {"connection": made.name, "operation": "refund", "payload": REFUND}
    started = person.post("try", call=call, agent=made.agent.name).json()
    for held in (started, made.refund(on_behalf_of=person.name.upper())):
        assert person.approve(held).status_code == 403
        assert gateway.approver.approve(held).status_code == 200


def test_self_approval_asks_that_person_alone(gateway, shop):
    person = gateway.person()
    made = shop(write={**HIGH, "approval": {"self": True}}, agent={"on_behalf_of": ["*"]})
    held = made.refund(on_behalf_of=person.name)
    assert gateway.approver.approve(held).status_code == 403
    person.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_a_held_call_expires(gateway, shop):
    made = shop(write={**HIGH, "approval": {"expires": 0.5}})
    held = made.refund()
    reply = made.agent.outcome(held)
    assert (reply["code"], reply["status"]) == (410, "expired")
    assert gateway.approver.approve(held).status_code == 409


def test_an_agent_can_cancel_only_what_still_waits(gateway, shop):
    made = shop(write=HIGH)
    held = made.refund()
    assert gateway.agent().post(f"/api/calls/{call_id(held)}/cancel").status_code == 404
    response = made.agent.post(f"/api/calls/{call_id(held)}/cancel")
    assert (response.status_code, response.json()["status"]) == (410, "cancelled")
    assert gateway.approver.approve(held).status_code == 409
    assert made.agent.post(f"/api/calls/{call_id(made.get())}/cancel").status_code == 409


def test_several_can_be_decided_at_once(gateway, shop):
    made = shop(write=HIGH)
    held = [made.refund(amount) for amount in (1, 2, 3)]
    calls = [{"call_id": call_id(one), "digest": gateway.approver.review(one)["digest"]} for one in held]
    calls[1]["digest"] = "stale"
    results = gateway.approver.post("approvals", decision="approve", calls=calls).json()["results"]
    assert [one.get("status") or one["error"]["type"] for one in results] == ["queued", "conflict", "queued"]


def test_an_identical_waiting_call_in_a_session_is_joined(shop):
    made = shop(write=HIGH)
    assert len(set(at_once(6, lambda _: call_id(made.refund(session_id="task"))))) == 1
    others = [
        made.refund(session_id="task"),
        made.refund(31, session_id="task"),
        made.refund(session_id="other"),
        made.refund(session_id="task", key="another"),
    ]
    assert len(set(map(call_id, others))) == 4


def test_waiting_calls_are_capped(shop):
    made = shop(write=HIGH, agent={"max_held": 2})
    responses = [made.agent.send(made.write, REFUND) for _ in range(3)]
    assert [response.status_code for response in responses] == [202, 202, 429]
    assert responses[-1].headers["Retry-After"]


def test_an_order_that_changed_goes_back_with_the_difference(gateway, shop, upstream):
    order = {"status": "paid", "viewed": 1}
    upstream.on("GET", lambda _: order)
    made = shop(write={**HIGH, "preview": {**PREVIEWED["preview"], "select": "{status: status}"}})
    held = made.refund()
    digest = gateway.approver.review(held)["digest"]
    order["status"] = "refunded"
    gateway.approver.approve(held, digest=digest).raise_for_status()

    review = returned(gateway, held, digest)
    assert review["changes"] == [{"place": "preview.status", "before": "paid", "after": "refunded"}]
    assert (review["approved_by"], upstream.count("POST")) == ([], 0)
    order["viewed"] = 2
    gateway.approver.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"


@pytest.mark.parametrize("what", ["definition.binding.path", "address"])
def test_a_changed_definition_or_address_goes_back(gateway, shop, upstream, what):
    made = shop(write=HIGH)
    held = made.refund()
    digest = gateway.approver.review(held)["digest"]
    with Upstream() as elsewhere:
        if what == "address":
            made.redefine(elsewhere.url, write=HIGH)
        else:
            made.redefine(write={**HIGH, "binding": {"method": "POST", "path": "/payouts/{order_id}"}})
        gateway.approver.approve(held, digest=digest).raise_for_status()
        assert what in [change["place"] for change in returned(gateway, held, digest)["changes"]]
        assert upstream.count() + elsewhere.count() == 0


def test_a_stricter_quorum_set_meanwhile_applies(gateway, shop):
    made = shop(write=HIGH)
    held = made.refund()
    made.redefine(write={**HIGH, "approval": {"quorum": 2}})
    gateway.approver.approve(held).raise_for_status()
    assert returned(gateway, held, None)["requirements"][0]["quorum"] == 2


@pytest.mark.parametrize("loss", ["key", "rule"])
def test_a_call_whose_access_is_gone_is_denied(gateway, shop, upstream, loss):
    made = shop(write=HIGH)
    held, other_key = made.refund(), gateway.key(made.agent.name)
    if loss == "key":
        gateway.admin.delete(f"keys/{made.agent.token[:12]}").raise_for_status()
    else:
        gateway.apply(agents={made.agent.name: {"rules": []}})
    gateway.approver.approve(held).raise_for_status()
    assert other_key.outcome(held)["status"] == "denied"
    assert upstream.count() == 0


def test_a_write_waits_while_its_preview_fails(gateway, shop, upstream):
    made = shop(write=PREVIEWED, resilience={"retries": 0})
    held = made.refund()
    upstream.on("GET", 500)
    gateway.approver.approve(held).raise_for_status()
    eventually(lambda: "preview" in made.agent.state(held)["message"])
    assert upstream.count("POST") == 0
    upstream.on("GET", {"path": "/orders/42"})
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_an_approved_call_waits_for_its_time_window(gateway, shop, upstream):
    made = shop(write=HIGH)
    held, later = made.refund(), datetime.now(UTC) + timedelta(hours=3)
    window = {"start": f"{later:%H:%M}", "end": f"{later + timedelta(hours=1):%H:%M}"}
    gateway.apply(agents={made.agent.name: {"rules": [{"allow": made.write, "window": window}]}})
    gateway.approver.approve(held).raise_for_status()
    eventually(lambda: "time window" in made.agent.state(held)["message"])
    assert upstream.count() == 0


def test_an_approved_statement_that_would_touch_other_rows_goes_back(gateway, tmp_path):
    database = sqlite3.connect(tmp_path / "shop.db", isolation_level=None)
    database.executescript(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, state); INSERT INTO orders VALUES (1, 'new')"
    )
    name = gateway.connector(
        {"kind": "sql", "settings": {"url": f"sqlite:///{tmp_path}/shop.db"}, "builtins": ["sql.execute"]}
    )
    agent = gateway.agent({"allow": f"{name}.*", "resources": ["table:orders"]})
    held = agent.call(f"{name}.sql.execute", {"sql": "UPDATE orders SET state = 'void' WHERE state = 'new'"})
    review = gateway.approver.review(held)
    assert (review["preview"]["count"], review["preview"]["after"]) == (1, [{"id": 1, "state": "void"}])

    database.execute("INSERT INTO orders VALUES (2, 'new')")
    gateway.approver.approve(held, digest=review["digest"]).raise_for_status()
    assert returned(gateway, held, review["digest"])["preview"]["count"] == 2
    gateway.approver.approve(held).raise_for_status()
    assert agent.outcome(held)["status"] == "succeeded"
    assert database.execute("SELECT count(*) FROM orders WHERE state = 'void'").fetchone() == (2,)
    database.close()
