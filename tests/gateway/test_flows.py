import asyncio
import json
import threading

import pytest
from aiohttp import web

from reach_admin.gateway.trying import try_call
from reach_admin.people.actor import Actor
from tests.support.gateway import call_id, unique
from tests.support.orders import Shop
from tests.support.servers import eventually

ORDER = {"id": "42", "late": True, "items": [{"price": 30}], "phone": "13800138000"}
HELD = [{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}]
INPUT = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "note": {"type": "string"}},
    "required": ["id"],
}


def read(**fields):
    return {"call": "@.get_order", "payload": {"order_id": "{id}"}, **fields}


def refund(amount, note="{note}", **fields):
    return {"call": "@.refund", "payload": {"order_id": "{id}", "amount": amount, "note": note}, **fields}


def flows(made, steps, returns=None, **fields):
    binding = json.loads(json.dumps({"steps": steps, "returns": returns}).replace("@.", f"{made.name}."))
    return {
        "kind": "flow",
        "operations": {"go": {"risk": "low", "input": INPUT, "binding": binding, **fields}},
    }


class Desk:
    """A shop, a flow over it, and an agent with these rules that may also call the flow."""

    def __init__(self, made, steps, rules=({"allow": "@.*"},), agent=None, **fields):
        self.shop, gateway = made, made.gateway
        self.name = gateway.connector(flows(made, steps, **fields), unique("desk"))
        rules = json.loads(json.dumps(rules).replace("@.", f"{made.name}."))
        self.agent = gateway.agent(*rules, {"allow": f"{self.name}.go"}, **(agent or {}))

    def go(self, **fields):
        return self.agent.call(f"{self.name}.go", {"id": "42"}, **fields)

    def held_step(self, flow):
        query = "SELECT id::text FROM reach_job WHERE parent_id = %s AND state = 'pending_approval'"
        [(step,)] = self.shop.gateway.sql(query, call_id(flow))
        return step


@pytest.fixture
def desk(shop, upstream):
    upstream.on("GET", ORDER)
    return lambda steps, orders=None, **fields: Desk(shop(**(orders or {})), steps, **fields)


def statuses(reply):
    steps = reply["error"]["details"]["steps"] if "error" in reply else reply["meta"]["steps"]
    return {step["step"]: step["status"] for step in steps}


def amounts(upstream):
    return [seen.json["amount"] for seen in upstream.requests("POST")]


THREE_REFUNDS = {"a": refund(1), "b": refund(200, after=["a"]), "c": refund(3, after=["b"])}


def test_steps_use_earlier_results_can_be_skipped_and_share_a_trace(gateway, desk, upstream):
    steps = {
        "back": refund("{steps.order.items.0.price}", when="steps.order.late"),
        "order": read(),
        "never": refund(1, when="!steps.order.late"),
        "nor_this": refund("{steps.never.amount}"),
    }
    returns = {
        "sum": {"$select": "sum(steps.order.items[].price)"},
        "to": "{steps.back.path}",
        "x": "{steps.never}",
    }
    made = desk(steps, returns=returns)
    reply = made.go(key="once")
    assert reply["data"] == {"sum": 30, "to": "/orders/42/refunds", "x": None}
    assert statuses(reply) == {
        "back": "succeeded",
        "order": "succeeded",
        "never": "skipped",
        "nor_this": "skipped",
    }
    assert made.go(key="once")["data"] == reply["data"]
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 30}]
    calls = gateway.sql(
        "SELECT purpose, agent FROM reach_call WHERE trace_id = %s", reply["meta"]["trace_id"]
    )
    assert sorted(calls, key=str) == [("step", made.agent.name)] * 2 + [(None, made.agent.name)]
    eventually(lambda: not gateway.sql("SELECT 1 FROM reach_flow_run WHERE call_id = %s", call_id(reply)))


def test_independent_steps_run_at_the_same_time(desk, upstream):
    async def once_both_have_come(_):
        while upstream.count() < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return ORDER

    made = desk({"a": read(), "b": read()}, orders={"resilience": {"retries": 0}}, effect="read")
    upstream.on("GET", once_both_have_come)
    assert made.go()["data"] == {"a": ORDER, "b": ORDER}


def test_a_flow_is_no_way_round_rules_or_a_keys_scope(gateway, desk, upstream):
    rules = [{"allow": "@.*"}, {"deny": "@.refund", "when": "payload.amount > 100"}]
    made = desk({"order": read(), "back": refund(200, after=["order"])}, rules=rules)
    reply = made.go()
    assert (reply["code"], statuses(reply)) == (403, {"order": "succeeded", "back": "denied"})
    made.agent = gateway.key(made.agent.name, scope=[f"{made.name}.go"])
    assert statuses(made.go()) == {"order": "denied", "back": "not_run"}
    assert amounts(upstream) == []


def test_a_flow_cannot_be_tried_on_an_admins_authority(desk, upstream):
    made = desk({"order": read()}, effect="read")
    ask = {"connection": made.name, "operation": "go", "payload": {"id": "42"}}
    assert (try_call(Actor.command_line(), ask).status, upstream.count()) == ("denied", 0)
    assert try_call(Actor.command_line(), ask, made.agent.name).data == {"order": ORDER}


def test_a_held_step_parks_the_flow_which_resumes_as_it_was_defined(gateway, desk, upstream):
    made = desk(THREE_REFUNDS, rules=HELD)
    parked = made.go(reason="It came late.", session_id="s")
    assert parked["status"] == made.agent.state(parked)["status"] == "pending_approval"
    assert "has not run" not in parked["message"]
    assert call_id(made.go(session_id="s")) == call_id(parked)
    assert gateway.approver.review(made.held_step(parked))["reason"] == "It came late."
    gateway.connector(flows(made.shop, {"other": refund(9)}), made.name)
    gateway.approver.approve(made.held_step(parked)).raise_for_status()
    assert made.agent.outcome(parked)["status"] == "succeeded"
    assert amounts(upstream) == [1, 200, 3]


def test_a_flow_that_is_itself_held_runs_no_step_until_it_is_approved(gateway, desk, upstream):
    made = desk({"order": read(), "back": refund(1, after=["order"])}, risk="high")
    held, dropped = made.go(), made.go()
    assert (held["status"], upstream.count()) == ("pending_approval", 0)
    assert made.agent.post(f"/api/calls/{call_id(dropped)}/cancel").json()["status"] == "cancelled"
    gateway.approver.approve(held).raise_for_status()
    assert (made.agent.outcome(held)["status"], amounts(upstream)) == ("succeeded", [1])


def test_a_step_is_held_after_an_earlier_step_has_read_untrusted_content(desk):
    rules = [{"allow": "@.*"}, {"hold": "@.refund", "when": "read_untrusted"}]
    made = desk(
        {"order": read(), "back": refund(1, after=["order"])}, orders={"untrusted": True}, rules=rules
    )
    assert made.go()["status"] == "pending_approval"


def test_a_step_that_cannot_be_made_stops_the_flow(gateway, desk, upstream):
    made = desk({"order": read(), "back": refund("{steps.order.total}")})
    assert "What is there: id, late" in made.go()["error"]["message"]
    made = desk({"order": read()}, effect="read")
    made.shop.redefine(read={"effect": "write", "risk": "low"})
    assert "must be `write`" in made.go()["error"]["message"]
    assert upstream.count() == 1


def test_a_rejected_step_ends_the_flow_which_says_what_was_done(gateway, desk, upstream):
    made = desk(THREE_REFUNDS, rules=HELD)
    parked = made.go()
    gateway.approver.post(f"approvals/{made.held_step(parked)}/reject", comment="Too much.")
    ended = made.agent.outcome(parked)
    assert (ended["status"], ended["error"]["retryable"]) == ("failed", False)
    assert ended["error"]["message"].endswith("Too much. Done, and not undone: a. Not done: b, c.")
    assert amounts(upstream) == [1]


@pytest.mark.parametrize("end", ["cancelled", "expired", "denied"])
def test_ending_a_parked_flow_reaches_its_waiting_step(gateway, desk, upstream, end):
    made = desk(THREE_REFUNDS, rules=HELD)
    parked = made.go()
    step = made.held_step(parked)
    if end == "cancelled":
        made.agent.post(f"/api/calls/{call_id(parked)}/cancel")
    elif end == "expired":
        gateway.sql("UPDATE reach_job SET expires_at = now() + interval '3 s' WHERE id = %s", call_id(parked))
    else:
        gateway.apply(agents={made.agent.name: {"rules": []}})
        gateway.sql("UPDATE reach_job SET run_at = now() WHERE id = %s", call_id(parked))
    ended = made.agent.outcome(parked)
    assert (ended["status"], statuses(ended)) == (end, {"a": "succeeded", "b": "cancelled", "c": "not_run"})
    assert gateway.approver.approve(step).status_code == 409
    assert amounts(upstream) == [1]


def test_a_failed_step_cancels_one_that_waits_beside_it(desk, upstream):
    made = desk({"order": read(), "back": refund(200)}, rules=HELD)
    upstream.on("GET", 404)
    assert statuses(made.go()) == {"order": "failed", "back": "cancelled"}


def test_an_unknown_step_makes_the_flow_unknown_until_a_person_settles_it(gateway, desk, upstream):
    made = desk({"a": refund(1), "b": refund(2, after=["a"])})
    upstream.on("POST", lambda seen: seen.reset() if seen.json["amount"] == 1 else {})
    reply = made.go()
    assert (reply["status"], statuses(reply)) == ("unknown", {"a": "unknown", "b": "not_run"})
    step = reply["error"]["details"]["steps"][0]["call_id"]
    gateway.admin.post(f"attention/{step}/settle", applied=True).raise_for_status()
    gateway.admin.post(f"attention/{call_id(reply)}/retry").raise_for_status()
    assert made.agent.outcome(reply)["status"] == "succeeded"
    assert amounts(upstream) == [1, 2]


def test_a_dry_run_reads_and_simulates_writes(desk, upstream):
    steps = {
        "order": read(),
        "back": refund("{steps.order.items.0.price}"),
        "next": refund("{steps.back.id}"),
    }
    reply = desk(steps).go(dry_run=True)
    assert reply["status"] == "simulated"
    assert statuses(reply) == {"order": "succeeded", "back": "simulated", "next": "not_run"}
    assert (upstream.count("GET"), upstream.count("POST")) == (1, 0)


def test_steps_count_against_rate_limits_and_wait_for_them(gateway, desk, upstream):
    made = desk({"a": refund(1), "b": refund(2, after=["a"])}, agent={"rate_limit": {"rps": 1, "burst": 2}})
    reply = made.go(wait=40)
    assert (reply["status"], amounts(upstream)) == ("succeeded", [1, 2])
    assert gateway.sql(
        "SELECT 1 FROM reach_call WHERE parent_id = %s AND error = 'rate_limited'", call_id(reply)
    )


def test_masks_and_sensitive_fields_hold_across_steps(gateway, desk, upstream):
    steps = {"order": read(), "back": refund(1, note="{steps.order.phone}")}
    masked = desk(steps, orders={"read": {"result": {"mask": ["phone"]}}}).go()
    assert ORDER["phone"] not in json.dumps([masked, upstream.requests("POST")[0].json])

    kept = desk(steps, orders={"read": {"sensitive": ["phone"]}}).go()
    assert upstream.requests("POST")[1].json["note"] == ORDER["phone"]
    calls = [kept, *(step["call_id"] for step in kept["meta"]["steps"])]
    assert ORDER["phone"] not in json.dumps([gateway.ledger(call) for call in calls])


@pytest.mark.parametrize("route", ["direct", "queue"])
def test_a_sensitive_value_stays_hidden_under_the_name_that_a_steps_projection_gives(gateway, desk, route):
    projected = {"sensitive": ["phone"], "result": {"select": "{tel: phone}"}, "route": route}
    made = desk({"order": read(), "back": refund(1, note="{steps.order.tel}")}, orders={"read": projected})
    reply = made.go(wait=40)
    assert reply["data"]["order"] == {"tel": ORDER["phone"]}
    assert ORDER["phone"] not in gateway.auditor.get("audit/export", trace_id=reply["meta"]["trace_id"]).text


def test_a_flows_budget_is_given_back_only_if_it_wrote_nothing(gateway, desk, upstream):
    made = desk({"a": refund(1), "b": refund(2, after=["a"])})
    rules = [{"allow": made.shop.write}, {"allow": f"{made.name}.go", "budget": {"limit": 1, "over": "deny"}}]
    gateway.apply(agents={made.agent.name: {"rules": rules}})
    upstream.on("POST", 400)
    assert statuses(made.go()) == {"a": "failed", "b": "not_run"}
    upstream.on("POST", lambda seen: {} if seen.json["amount"] == 1 else 400)
    assert statuses(made.go()) == {"a": "succeeded", "b": "failed"}
    assert made.go()["error"]["type"] == "budget_exceeded"


def test_a_flow_that_is_refused_after_its_held_write_keeps_its_charge(gateway, desk):
    made = desk({"a": refund(120), "b": refund(2, after=["a"])})
    steps = [{"allow": made.shop.write}, {"hold": made.shop.write, "when": "payload.amount > 100"}]
    allowed = {"allow": f"{made.name}.go", "budget": {"limit": 1, "over": "deny"}}
    gateway.apply(agents={made.agent.name: {"rules": [*steps, allowed]}})
    parked = made.go()
    step = made.held_step(parked)
    gateway.apply(agents={made.agent.name: {"rules": steps}})
    gateway.approver.approve(step).raise_for_status()
    assert statuses(made.agent.outcome(parked)) == {"a": "succeeded", "b": "not_run"}
    gateway.apply(agents={made.agent.name: {"rules": [*steps, allowed]}})
    assert made.go()["error"]["type"] == "budget_exceeded"


def test_a_flow_that_really_wrote_is_never_called_simulated(gateway, shop, upstream):
    live, rehearsing = shop(), shop(mode="dry_run")
    steps = {"a": refund(1), "b": refund(2, after=["a"], call=rehearsing.write)}
    reply = Desk(live, steps, rules=[{"allow": "@.*"}, {"allow": rehearsing.write}]).go()
    assert (reply["status"], amounts(upstream)) == ("failed", [1])
    assert "Done, and not undone: a. Not done: b." in reply["error"]["message"]


def test_a_flows_record_hides_what_its_steps_mark_sensitive(gateway, desk, upstream):
    orders = {"read": {"sensitive": ["pin"]}, "write": {"sensitive": ["note", "phone"]}}
    made = desk({"order": read(), "back": refund(1, after=["order"])}, orders=orders)
    upstream.on("GET", {"pin": "q7z"})
    assert made.go()["data"]["order"] == {"pin": "q7z"}
    upstream.on("POST", lambda _: web.json_response({"phone": ORDER["phone"]}, status=422))
    flows = [made.go(), made.agent.call(f"{made.name}.go", {"id": "42", "note": "card 4111"})]
    recorded = gateway.auditor.get("audit/export", connection=made.name).text
    assert [call_id(flow) in recorded for flow in flows] == [True, True]
    assert [text for text in ("q7z", ORDER["phone"], "card 4111") if text in recorded] == []


def test_a_retried_flow_that_is_refused_still_says_what_was_done(gateway, desk, upstream):
    made = desk({"a": refund(1), "b": refund(2, after=["a"])})
    upstream.on("POST", lambda seen: seen.reset())
    reply = made.go()
    gateway.admin.post(f"attention/{reply['error']['details']['steps'][0]['call_id']}/settle", applied=True)
    gateway.apply(agents={made.agent.name: {"rules": []}})
    gateway.admin.post(f"attention/{call_id(reply)}/retry").raise_for_status()
    assert statuses(made.agent.outcome(reply)) == {"a": "succeeded", "b": "not_run"}


def test_a_flow_that_cannot_work_is_refused_when_saved(gateway, shop):
    made, name = shop(), unique("desk")
    foreign = gateway.connector(flows(made, {"a": read()}))
    for cause, connector in {
        "wait for one another": flows(made, {"a": read(after=["b"]), "b": refund("{steps.a.id}")}),
        "there is no step 'x'": flows(made, {"a": read(when="steps.x.late")}),
        "name each step": flows(made, {"a": read(when="size(steps) > 0")}),
        "no argument 'nope'": flows(made, {"a": refund("{nope}")}),
        "no function lower()": flows(made, {"a": refund({"$select": "lower(payload.id)"})}),
        "not a CEL condition": flows(made, {"a": read(when="1 +")}),
        "needs the argument 'order_id'": flows(made, {"a": {"call": made.read}}),
        "must be `write`": flows(made, {"a": refund(1)}, effect="read"),
        "cannot be another flow": flows(made, {"a": {"call": f"{foreign}.go"}}),
        "that the team may use": flows(made, {"a": read()}) | {"team": unique("team")},
        "does not apply": flows(made, {"a": read()}, idempotency_header="Key"),
    }.items():
        refused = gateway.admin.post("config", config={"connectors": {name: connector}})
        assert (refused.status_code, cause in refused.text) == (422, True), refused.text


def test_a_flow_survives_sigkill_between_steps(own_gateway, upstream):
    gateway, killed = own_gateway.start(workers=1), threading.Event()
    steps = {"a": refund(1), "b": read(after=["a"]), "c": refund(3, after=["b"])}
    made = Desk(Shop(gateway, upstream), steps, route="queue")

    def kill_the_worker(_):
        if not killed.is_set():
            killed.set()
            for worker in gateway.processes("worker"):
                worker.kill()
        return ORDER

    upstream.on("GET", kill_the_worker)
    started = made.go()
    assert killed.wait(30)
    gateway.sql("UPDATE reach_job SET lease_until = now() WHERE id = %s", call_id(started))
    assert made.agent.outcome(started, wait=60)["status"] == "succeeded"
    assert amounts(upstream) == [1, 3]
    assert "call.recovered" in [entry["event"] for entry in gateway.ledger(started)]
