from aiohttp import web

from tests.support.gateway import call_id
from tests.support.orders import orders
from tests.support.upstream import Upstream

PRECHECK = {"operation": "get_order", "payload": {"order_id": "{order_id}"}, "when": "true"}


def replayed(person, call, **body):
    return person.post(f"calls/{call_id(call)}/replay", **body).raise_for_status().json()


def test_a_read_runs_for_real_and_is_compared(gateway, shop, upstream):
    upstream.on("GET", {"state": "paid", "lines": [{"n": 1}], "phone": "13800138000"})
    made = shop(read={"sensitive": ["phone"], "save_as": "order"})
    read = made.get(session_id="task")
    assert replayed(gateway.admin, read)["same"] is True

    upstream.on("GET", {"state": "shipped", "lines": [{"n": 2}], "phone": "13900139000"})
    made.redefine(read={"save_as": "order"})
    again = replayed(gateway.admin, read)
    assert (again["same"], again["differences"]) == (False, ["result.state", "result.lines[0].n"])
    assert again["replay"]["outcome"]["result"] == {
        "state": "shipped",
        "lines": [{"n": 2}],
        "phone": "[redacted]",
    }
    assert upstream.count("GET") == 3
    assert "shipped" not in made.agent.get("/api/sessions/task").text
    assert [(one["event"], one["actor"]) for one in gateway.ledger(read)][-1] == (
        "call.replayed",
        gateway.admin.name,
    )


def test_an_auditor_learns_what_differs_but_reads_no_live_data(gateway, shop, upstream):
    upstream.on("GET", {"state": "paid"})
    made = shop(write={"prechecks": [PRECHECK]})
    read, refund = made.get(), made.refund()
    upstream.on("GET", {"state": "live-value", "live-key": 1})
    again = replayed(gateway.auditor, read)
    assert (again["withheld"], again["differences"]) == (True, ["result", "result.state"])
    assert replayed(gateway.auditor, refund)["status"] == "simulated"
    upstream.on("GET", lambda _: web.json_response({"why": "live-error"}, status=400))
    assert replayed(gateway.auditor, read)["replay"]["error"] == "upstream_rejected"
    assert "live-" not in gateway.auditor.get("audit/export", connection=made.name, internal="true").text


def test_a_write_is_simulated_under_todays_rules(gateway, shop, upstream):
    made = shop()
    refund = made.refund(120)
    assert replayed(gateway.admin, refund)["same"] is True
    gateway.apply(agents={made.agent.name: {"rules": [{"allow": made.write}, {"hold": made.write}]}})
    again = replayed(gateway.admin, refund)
    assert (again["status"], again["same"], again["replay"]["verdict"]) == ("simulated", False, "hold")
    assert again["replay"]["outcome"]["result"]["would_be_held"] is True
    assert upstream.count("POST") == 1


def test_a_read_that_is_now_denied_or_held_is_not_sent(gateway, shop, upstream):
    made = shop()
    read = made.get()
    for rules, status in (([], "denied"), ([{"allow": made.read}, {"hold": made.read}], "simulated")):
        gateway.apply(agents={made.agent.name: {"rules": rules}})
        assert replayed(gateway.admin, read)["status"] == status
    assert upstream.count() == 1


def test_a_trace_against_another_connector(gateway, shop, upstream):
    made, traced = shop(), {"traceparent": f"00-{call_id(shop().get()).replace('-', '')[::-1]}-{'1' * 16}-01"}
    trace_id = made.get("1", headers=traced)["meta"]["trace_id"]
    made.refund(headers=traced)
    made.agent.call("no.such", headers=traced)
    with Upstream() as other:
        name = gateway.connector(orders(other.url))
        gateway.apply(agents={made.agent.name: {"rules": [{"allow": f"{name}.*"}]}})
        report = gateway.admin.post(f"traces/{trace_id}/replay", connection=name).json()
        assert [(seen.method, seen.path) for seen in other.seen] == [("GET", "/orders/1")]
    assert [(one["status"], one["same"]) for one in report["results"]] == [
        ("succeeded", True),
        ("simulated", True),
    ]
    assert len(report["skipped"]) == 1
    assert gateway.admin.post("traces/nonsense/replay").status_code == 422


def test_redacted_arguments_stay_hidden_and_go_only_where_they_first_went(gateway, shop, upstream):
    made = shop(read={"sensitive": ["order_id"]})
    read = made.get("secret-order")
    made.redefine()
    assert "secret-order" not in str(replayed(gateway.admin, read))
    assert upstream.seen[-1].path == "/orders/secret-order"
    assert "secret-order" not in gateway.admin.get("audit/export", connection=made.name).text
    with Upstream() as other:
        elsewhere = gateway.connector(orders(other.url))
        assert gateway.admin.post(f"calls/{call_id(read)}/replay", connection=elsewhere).status_code == 409
        made.redefine(other.url)
        assert gateway.admin.post(f"calls/{call_id(read)}/replay").status_code == 409
        assert other.seen == []


def test_a_new_rule_cannot_be_used_to_guess_a_redacted_argument(gateway, shop):
    made = shop(write={"sensitive": ["note"]})
    refund = made.agent.call(made.write, {"order_id": "42", "amount": 120, "note": "card 4111"})
    for when, status in (
        ("payload.amount > 100", 200),
        ("payload.note.startsWith('card 4')", 409),
        ("payload.exists(name, payload[name] == 'card 4111')", 409),
    ):
        rules = [{"allow": made.write}, {"deny": made.write, "when": when}]
        gateway.apply(agents={made.agent.name: {"rules": rules}})
        assert gateway.admin.post(f"calls/{call_id(refund)}/replay").status_code == status, when


def test_a_flows_steps_are_traced_and_replayed(gateway, shop, upstream):
    made = shop()
    steps = {
        "order": {"call": made.read, "payload": {"order_id": "42"}},
        "refund": {"call": made.write, "payload": {"order_id": "42", "amount": 5}, "after": ["order"]},
    }
    settle = {"description": "Refund.", "effect": "write", "risk": "low", "binding": {"steps": steps}}
    desk = gateway.connector({"kind": "flow", "operations": {"settle": settle}})
    flow = gateway.agent({"allow": f"{desk}.*"}, {"allow": f"{made.name}.*"}).call(f"{desk}.settle", wait=30)
    spans = gateway.auditor.get(f"calls/{call_id(flow)}").json()["spans"]
    assert [span["name"] for span in spans if span["kind"] == "call"] == [made.read, made.write]

    report = gateway.auditor.post(f"traces/{flow['meta']['trace_id']}/replay").json()
    assert [one["status"] for one in report["results"]] == ["simulated", "succeeded", "simulated"]
    assert (upstream.count("GET"), upstream.count("POST")) == (2, 1)


def test_only_a_reader_of_the_call_and_the_target_may_replay(gateway, shop):
    made, other = shop(), shop()
    path = f"calls/{call_id(made.get())}/replay"
    assert gateway.approver.post(path).status_code == 403
    assert gateway.person("admin", connector=other.name).post(path).status_code == 404
    assert gateway.person("admin", connector=made.name).post(path, connection=other.name).status_code == 404


def test_running_a_write_again_needs_an_admin_and_someone_elses_approval(gateway, shop, upstream):
    made, admin = shop(), gateway.person("admin", "approver")
    path = f"calls/{call_id(made.refund(30))}/rerun"
    assert gateway.auditor.post(path).status_code == 403
    assert gateway.person("admin", connector=made.name).post(path).status_code == 403
    assert admin.post(f"calls/{call_id(made.get())}/rerun").status_code == 409

    held = admin.post(path).json()
    assert (held["status"], upstream.count("POST")) == ("pending_approval", 1)
    assert admin.post(f"calls/{call_id(held)}/rerun").status_code == 409
    assert admin.approve(held).status_code == 403
    gateway.approver.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 30}] * 2


def test_a_rerun_is_not_confirmed_by_whoever_asked_for_it(gateway, shop):
    made, admin = shop(write={"approval": {"self": True}}), gateway.person("admin")
    held = admin.post(f"calls/{call_id(made.refund())}/rerun").json()
    assert admin.approve(held).status_code in (403, 404)
    gateway.approver.approve(held).raise_for_status()


def test_an_address_that_is_kept_as_a_secret_cannot_move_unseen(gateway, upstream):
    def proxied(proxy):
        proxy = proxy.url.replace("//", "//gateway:proxy-password@")
        return orders(upstream.url, settings={"proxy": proxy}, read={"sensitive": ["order_id"]})

    name = gateway.connector(proxied(upstream))
    read = gateway.agent({"allow": f"{name}.*"}).call(f"{name}.get_order", {"order_id": "secret-order"})
    with Upstream() as other:
        gateway.connector(proxied(other), name)
        assert (gateway.admin.post(f"calls/{call_id(read)}/replay").status_code, other.seen) == (409, [])
    history = gateway.auditor.get("audit/history", subject=name, limit=1).text
    assert other.url in history and "proxy-password" not in history


def test_a_rerun_in_a_dry_run_shows_no_redacted_argument(gateway, shop):
    made = shop(write={"sensitive": ["note"]})
    refund = made.agent.call(made.write, {"order_id": "42", "amount": 1, "note": "card 4111"})
    made.redefine(write={"sensitive": ["note"]}, mode="dry_run")
    reply = gateway.admin.post(f"calls/{call_id(refund)}/rerun")
    assert (reply.json()["status"], "card 4111" in reply.text) == ("simulated", False)


def test_a_new_projection_cannot_spell_out_a_redacted_argument(gateway, shop):
    made = shop(read={"sensitive": ["order_id"]})
    read = made.get("secret-order")
    made.redefine(read={"result": {"select": "reverse(path)"}})
    assert gateway.admin.post(f"calls/{call_id(read)}/replay").status_code == 409
