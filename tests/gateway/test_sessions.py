import json

from tests.support.orders import orders

ORDER = {"id": "42", "items": [{"price": 150}, {"price": 20}], "customer": {"phone": "13800138000"}}


def refund(made, amount, **fields):
    payload = {"order_id": {"$session": "order.id"}, "amount": {"$session": amount}}
    return made.agent.call(made.write, payload | fields.pop("payload", {}), **fields)


def test_references_are_resolved_before_validation_and_rules(gateway, shop, upstream):
    upstream.on("GET", ORDER)
    rules = [{"allow": "@.*"}, {"deny": "@.refund", "when": "payload.amount > 100"}]
    made = shop(read={"save_as": "order", "sensitive": ["customer.phone"]}, rules=rules)
    assert made.get(session_id="任务/1")["meta"]["saved_as"] == "order"

    assert refund(made, "order.items.0.price", session_id="任务/1")["status"] == "denied"
    assert refund(made, "order.id", session_id="任务/1")["error"]["type"] == "invalid_arguments"
    assert "id, items, customer" in refund(made, "order.total", session_id="任务/1")["error"]["message"]
    assert "session_id" in refund(made, "order.items.1.price")["error"]["message"]
    note = {"note": {"$session": "order.customer.phone"}}
    sent = refund(made, "order.items.1.price", session_id="任务/1", payload=note)
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 20, "note": "13800138000"}]
    assert "13800138000" not in json.dumps(gateway.ledger(sent))


def test_a_session_is_private_releasable_and_expires(gateway, shop, upstream):
    upstream.on("GET", ORDER)
    made = shop(read={"save_as": "order"})
    other = gateway.agent({"allow": f"{made.name}.*"})
    made.get(session_id="s")
    assert other.get("/api/sessions/s").status_code == 404
    assert other.call(made.read, {"order_id": {"$session": "order.id"}}, session_id="s")["code"] == 422
    assert other.delete("/api/sessions/s").status_code == 204
    assert all(made.agent.get("/api/sessions/s").json()["values"] == {"order": ORDER} for _ in range(6))

    assert made.agent.delete("/api/sessions/s").status_code == 204
    assert made.agent.get("/api/sessions/s").status_code == 404
    made.get(session_id="s")
    gateway.sql("UPDATE reach_session SET expires_at = now() WHERE agent = %s", made.agent.name)
    assert made.agent.get("/api/sessions/s").status_code == 404
    assert refund(made, "order.items.1.price", session_id="s")["code"] == 422
    assert made.agent.get("/api/sessions/s").json()["values"] == {}


def test_a_call_that_outlives_its_session_says_that_nothing_was_saved(gateway, shop):
    made = shop(write={"risk": "high", "save_as": "refund"})
    held = made.refund(session_id="s")
    made.agent.delete("/api/sessions/s")
    gateway.approver.approve(held)
    outcome = made.agent.outcome(held)
    assert (outcome["status"], outcome["meta"]["saved_as"]) == ("succeeded", None)


def test_untrusted_content_marks_the_agent_whatever_the_session_and_from_any_copy(gateway, shop, upstream):
    upstream.on("GET", list(range(500)))
    read = {"save_as": "page", "result": {"max_tokens": 50}}
    web = gateway.connector(orders(upstream.url, untrusted=True, read=read))
    rules = [{"allow": "@.*"}, {"allow": f"{web}.*"}, {"hold": "@.refund", "when": "read_untrusted"}]
    made = shop(rules=rules)

    def is_marked():
        status = made.refund(session_id="another")["status"]
        gateway.sql("UPDATE reach_untrusted SET until = now() WHERE agent = %s", made.agent.name)
        return {"pending_approval": True, "succeeded": False}[status]

    assert not is_marked()
    call = made.agent.call(f"{web}.get_order", {"order_id": "1"}, session_id="s")["meta"]["call_id"]
    assert is_marked()
    assert not is_marked()
    for copy in ("/api/sessions/s", f"/api/calls/{call}", f"/api/calls/{call}/pages/2"):
        assert made.agent.get(copy).status_code == 200
        assert is_marked()
    gateway.connector(orders(upstream.url, untrusted=True, route="queue"), web)
    for repeat in (None, True):
        reply = made.agent.call(f"{web}.get_order", {"order_id": "1"}, key="once", wait=40)
        assert (reply["meta"].get("repeat"), is_marked()) == (repeat, True)
