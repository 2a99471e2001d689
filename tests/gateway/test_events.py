import base64
import hmac
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook

from tests.support.events import SECRET, Source
from tests.support.gateway import at_once, unique
from tests.support.servers import eventually


@pytest.fixture
def source(gateway):
    return Source(gateway)


def ids(reply):
    return [event["id"] for event in reply["data"]["events"]]


def test_a_signed_event_is_stored_once_recorded_and_read_by_allowed_agents(gateway, source):
    first, again = (source.send("e1", n=10**24, note="已付款").json() for _ in range(2))
    assert (first["duplicate"], again["duplicate"]) == (False, True)
    agent = gateway.agent(source.rule)
    [event] = source.poll(agent)["data"]["events"]
    assert (event["type"], event["data"]["n"], event["data"]["note"]) == ("order.paid", 10**24, "已付款")
    assert source.poll(agent, cursor=1)["data"] == {"events": [], "cursor": 1, "more": False, "missed": 0}
    assert source.poll(agent, cursor=2)["code"] == 422
    assert source.poll(gateway.agent())["status"] == "denied"
    assert source.recorded() == ["event.received"]
    assert SECRET not in gateway.admin.get("config").raise_for_status().text


def test_bad_deliveries_are_refused_and_recorded(gateway, source):
    refused = [
        source.post("{}", {}),
        source.send("e", secret=base64.b64encode(b"another secret altogether").decode()),
        source.send("e", age=600),
        source.send("e", body="not JSON"),
        source.send("e", body="[" * 100 + "]" * 100),
        source.send("e", text="x" * 300_000),
    ]
    assert [one.status_code for one in refused] == [401, 401, 401, 400, 400, 413]
    assert source.recorded() == ["event.refused"] * 6
    assert ids(source.poll(gateway.agent(source.rule))) == []
    weak = {"kind": "events", "settings": {"secret": "short"}}
    assert "16 bytes" in gateway.admin.post("config", config={"connectors": {"weak": weak}}).text


def test_an_hmac_delivery_cannot_be_replayed_even_after_it_expires(gateway):
    scheme = {"header": "X-Hub-Signature-256", "prefix": "sha256="}
    source = Source(gateway, {"hmac": scheme, "type_header": "X-Event"})
    agent, body = gateway.agent(source.rule), b'{"ref": "main"}'
    signed = {
        scheme["header"]: "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex(),
        "X-Event": "push",
    }
    assert source.post(body + b" ", signed).status_code == 401
    assert source.post(body, signed).json()["duplicate"] is False
    assert source.poll(agent)["data"]["events"][0]["type"] == "push"
    gateway.sql("UPDATE reach_event SET sealed = NULL WHERE stream LIKE %s", f"{source.name} %")
    assert source.post(body, {**signed, "X-Event": "other"}).json()["duplicate"] is True
    assert source.poll(agent, cursor=0)["data"] == {"events": [], "cursor": 1, "more": False, "missed": 1}


def test_a_cursor_skips_nothing_while_events_arrive_at_once(gateway, source):
    agent, seen, cursor = gateway.agent(source.rule), [], 0
    with ThreadPoolExecutor() as pool:
        pool.submit(at_once, 8, lambda sender: [source.send(f"e{(sender * 5 + n) % 30}") for n in range(5)])
        while cursor < 30:
            reply = source.poll(agent, cursor=cursor, limit=7, wait=20)
            assert ids(reply)
            seen, cursor = seen + ids(reply), reply["data"]["cursor"]
    assert sorted(seen) == sorted(f"e{n}" for n in range(30))


def test_a_rule_can_allow_only_some_types(gateway, source):
    agent = gateway.agent({**source.rule, "resources": ["event:order.*"]})
    source.send("e1", "salary.paid")
    source.send("e2")
    assert ids(source.poll(agent, type="order.paid")) == ["e2"]
    assert source.poll(agent)["status"] == source.poll(agent, type="salary.paid")["status"] == "denied"


def test_a_waiting_poll_ends_when_its_rule_is_taken_away(gateway, source):
    agent = gateway.agent(source.rule)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(source.poll, agent, wait=30)
        time.sleep(0.3)
        gateway.apply(agents={agent.name: {"rules": []}})
        source.send("e1")
        assert waiting.result()["status"] == "denied"


def test_untrusted_events_mark_the_agent_but_an_empty_poll_does_not(gateway, shop):
    source = Source(gateway, untrusted=True)
    made = shop(rules=[{"allow": "@.*"}, source.rule, {"hold": "@.refund", "when": "read_untrusted"}])
    source.poll(made.agent)
    assert made.refund()["status"] == "succeeded"
    source.send("e1")
    source.poll(made.agent)
    assert made.refund()["status"] == "pending_approval"


def test_callbacks_get_masked_events_only_where_a_rule_allows(gateway, upstream):
    allowed, other = unique("agent"), unique("agent")
    masked = {"events.poll": {"result": {"mask": ["phone"]}}}
    source = Source(gateway, {"deliver_to": {other: [], allowed: ["order.paid"]}}, operations=masked)
    for name, rules in ((other, []), (allowed, [source.rule])):
        gateway.agent(*rules, name=name, callback={"url": f"{upstream.url}/{name}", "secret": SECRET})
    source.send("e1", "salary.paid")
    source.send("e2", phone="13800138000")
    eventually(upstream.count)
    [seen] = upstream.seen
    event = Webhook(SECRET).verify(seen.body, dict(seen.headers))["data"]
    assert (seen.path, event["id"], event["data"]["phone"]) == (f"/{allowed}", "e2", "[masked]")
