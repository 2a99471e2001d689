def test_read_hold_approve_and_record(gateway, shop, upstream):
    upstream.on("GET", {"id": 42, "total": 149.5})
    made = shop(
        rules=[{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}],
        write={"preview": {"operation": "get_order", "payload": {"order_id": "{order_id}"}}},
    )

    read = made.get()
    assert (read["code"], read["status"], read["data"]) == (0, "succeeded", {"id": 42, "total": 149.5})
    assert read["meta"]["source"] == made.read
    assert made.refund(30)["status"] == "succeeded"

    held = made.refund(120, reason="It arrived broken.")
    assert (held["code"], held["status"]) == (202, "pending_approval")
    review = gateway.approver.review(held)
    assert review["summary"] == "Refund 120 on order 42"
    assert review["preview"] == {"id": 42, "total": 149.5}
    assert upstream.count("POST") == 1

    assert gateway.approver.approve(held).status_code == 200
    assert made.agent.outcome(held)["status"] == "succeeded"
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 30}, {"amount": 120}]
    events = [(entry["event"], entry["actor"]) for entry in gateway.ledger(held)]
    agent, approver = made.agent.name, gateway.approver.name
    assert events == [
        ("call.held", agent),
        ("approval.granted", approver),
        ("call.intent", agent),
        ("call.finished", agent),
    ]
