"""What is recorded, what is kept out, and that it cannot be changed."""

import json
import subprocess
from datetime import UTC, datetime
from urllib.parse import quote

import psycopg
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.audit.redaction import REDACTED, Scrubber, compile_paths, redact
from reach_admin.cli.postgres import binaries
from tests.support.gateway import PASSWORD, Agent, at_once, unique
from tests.support.orders import ORDER

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def test_an_entry_says_who_did_what_under_which_rule(gateway, shop):
    made = shop(rules=[{"allow": "@.get_order"}])
    [entry] = gateway.ledger(made.get(session_id="task-1", reason="The buyer asked."))
    assert (entry["event"], entry["actor"], entry["status"]) == (
        "call.finished",
        made.agent.name,
        "succeeded",
    )
    assert (entry["key_prefix"], entry["session"]) == (made.agent.token[:12], "task-1")
    assert entry["rules"] == [f"agent {made.agent.name} #1: allow {made.read}"]
    assert "execute" in entry["stages"]
    assert (entry["body"]["payload"], entry["body"]["reason"]) == (ORDER, "The buyer asked.")


def test_a_writes_intent_is_committed_before_it_is_sent(gateway, shop, upstream):
    upstream.on(
        "POST", lambda seen: [entry["event"] for entry in gateway.ledger(seen.headers["X-Reach-Call-Id"])]
    )
    assert shop().refund()["data"] == ["call.intent"]


@pytest.mark.parametrize("statement", ["UPDATE {} SET actor = 'x'", "DELETE FROM {}", "TRUNCATE {}"])
def test_the_ledger_and_each_partition_refuse_change(gateway, statement):
    partitions = gateway.sql("SELECT relid::text FROM pg_partition_tree('reach_ledger')")
    assert (f"reach_ledger_{datetime.now(UTC):%Y_%m}",) in partitions
    for (table,) in partitions:
        with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
            gateway.sql(statement.format(table))


def test_a_month_without_a_partition_is_still_recorded(gateway):
    facts = json.dumps({"at": "2099-01-01T00:00:00Z", "event": "probe", "actor": "test"})
    with psycopg.connect(gateway.database_url) as connection:
        connection.execute(
            "SELECT reach_record(%s)", [json.dumps([{"facts": facts, "mac": "", "body": "{}"}])]
        )
        assert connection.execute("SELECT count(*) FROM reach_ledger_default").fetchone() == (1,)
        connection.rollback()


def test_no_secret_appears_in_a_dump_a_log_or_a_reply(gateway, shop, upstream):
    token, phone, password = unique("upstream-token"), unique("555"), unique("hunter")
    customer = {"type": "object", "properties": {"phone": {"type": "string"}, "password": {"type": "string"}}}
    schema = {"properties": {"order_id": {"type": "string"}, "customer": customer}, "required": ["order_id"]}
    write = {
        "input": schema,
        "sensitive": ["customer.phone"],
        "summary": "Call {customer.phone}",
        "risk": "high",
    }
    made = shop(settings={"auth": {"type": "bearer", "token": token}}, write=write)
    upstream.on("POST", lambda seen: web.Response(status=400, text=f"{seen.headers} {seen.body}"))

    payload = {**ORDER, "customer": {"phone": phone, "password": password}}
    held = made.agent.call(
        made.write, payload, reason=f"Their number is {phone}; my key is {made.agent.token}"
    )
    assert gateway.approver.review(held)["payload"] == payload
    assert phone not in gateway.auditor.get(f"approvals/{held['meta']['call_id']}").text
    gateway.approver.approve(held).raise_for_status()
    reply = made.agent.outcome(held)
    made.agent.call(made.write, {**payload, "unknown": 1})

    assert upstream.seen[0].json["customer"]["phone"] == phone
    assert token not in json.dumps(reply)
    dump = subprocess.run(
        [binaries() / "pg_dump", gateway.database_url], capture_output=True, check=True
    ).stdout
    written = dump.decode() + gateway.log.read_text() + (gateway.home / "postgres.log").read_text()
    assert made.name in written
    for secret in (token, phone, password, made.agent.token, gateway.admin.token, PASSWORD):
        assert secret not in written
        assert secret.encode().hex() not in written


def test_a_sensitive_result_reaches_the_agent_but_not_the_ledger(gateway, shop, upstream):
    order = {"customer": {"phone": "13800138000", "name": "张"}, "api_key": "k-123456"}
    upstream.on("GET", [order])
    made = shop(read={"sensitive": ["customer.phone"]})
    reply = made.get()
    assert reply["data"] == made.agent.state(reply)["data"] == [order]
    kept = {"customer": {"phone": REDACTED, "name": "张"}, "api_key": REDACTED}
    assert gateway.ledger(reply)[0]["body"]["result"] == [kept]


def test_a_flood_of_bad_keys_is_counted_not_stored(gateway):
    refusals = "SELECT count(*) FROM reach_call WHERE error = 'unauthenticated'"
    [(before,)] = gateway.sql(refusals)
    codes = at_once(8, lambda _: {Agent(gateway, unique("bad"), "").call("a.b")["code"] for _ in range(40)})
    assert codes == [{401}] * 8
    # Two workers, and a minute may turn over.
    assert gateway.sql(refusals)[0][0] - before <= 2 * 2 * 30


_names = st.sampled_from(["a", "b", "customer", "phone", "password", "Access-Token"])
_values = st.recursive(
    st.sampled_from([1, "text", None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_names, inner),
)


@seeded
@given(_values, st.lists(st.sampled_from(["a", "b", 0]), max_size=4))
def test_a_sensitive_field_is_removed_at_any_depth(noise, wrapping):
    value = {"a": noise, "customer": [{"phone": "PRIVATE"}], "userPassword": {"x": "PRIVATE"}}
    for step in wrapping:
        value = [value] if step == 0 else {step: value}
    original = json.dumps(value)
    assert "PRIVATE" not in json.dumps(redact(value, compile_paths(["customer.phone"]), []))
    assert json.dumps(value) == original


@pytest.mark.parametrize("path", ["rows.phone", "rows.*.phone", "rows.0.phone", "rows.*"])
def test_a_path_may_name_a_lists_items_or_pass_over_them(path):
    assert "PRIVATE" not in str(redact({"rows": [{"phone": "PRIVATE"}]}, compile_paths([path]), []))


def test_any_number_of_sensitive_values_is_removed_under_other_names():
    phones = [f"555-{number:04d}" for number in range(1000)]
    assert set(Scrubber(phones).scrub(phones)) == {REDACTED}


@seeded
@given(st.text(st.characters(codec="utf-8"), min_size=1), st.text(st.characters(codec="utf-8")))
def test_a_known_secret_is_scrubbed_in_each_usual_spelling(tail, around):
    secret = f"SECRET{tail}"
    for spelling in (secret, quote(secret, safe=""), json.dumps(secret, ensure_ascii=False)):
        assert "SECRET" not in str(Scrubber([secret]).scrub({spelling: [f"{around}{spelling}{around}"]}))


def test_a_paused_agents_and_a_mistyped_calls_sensitive_arguments_stay_out(gateway, shop):
    made = shop(write={"sensitive": ["note"]}, agent={"mode": "paused"})
    for operation in (made.write, f"{made.name}.refnd"):
        reply = made.agent.call(operation, {**ORDER, "amount": 1, "note": "13800001111"})
        assert "13800001111" not in str(gateway.ledger(reply))


def test_an_agent_cannot_blank_its_record_by_calling_its_target_a_secret(gateway, shop):
    made = shop(settings={"allowed_paths": ["/customers/*"]}, builtins=["http.get"])
    payload = {"path": "/customers/7", "query": {"x_token": "/customers/7"}}
    body = gateway.ledger(made.agent.call(f"{made.name}.http.get", payload))[0]["body"]
    assert (body["payload"]["path"], body["resources"]) == ("/customers/7", ["path:/customers/7"])


def test_a_resource_made_from_a_sensitive_argument_is_redacted(gateway, shop):
    reply = shop(read={"sensitive": ["order_id"]}).get("private-42")
    assert "private-42" not in str(gateway.ledger(reply))
