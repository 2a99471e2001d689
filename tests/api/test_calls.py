"""`POST /api/call`: the envelope, and bad input."""

import asyncio
import gzip
import json
import socket

import pytest
from aiohttp import web

from tests.support.gateway import Agent, call_id, unique
from tests.support.orders import ORDER, Shop
from tests.support.upstream import Upstream

TOKEN = "tok-upstream-8f3a1c5e77"


@pytest.fixture(scope="module")
def plain(gateway):
    with Upstream() as upstream:
        yield Shop(gateway, upstream, settings={"auth": {"type": "bearer", "token": TOKEN}})


def raw(made, body):
    return made.agent.request("POST", "/api/call", content=body)


def body_with(made, payload_text):
    return f'{{"tool": "{made.read}", "payload": {payload_text}}}'.encode()


@pytest.mark.parametrize(
    "headers",
    [
        {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"},
        {"Content-Type": "application/json; name*=unknown''%ff"},
    ],
)
def test_an_offer_to_upgrade_or_an_odd_content_type_does_not_lose_the_request(gateway, plain, headers):
    assert plain.get(headers=headers)["status"] == "succeeded"
    assert gateway.admin.request("GET", "approvals", headers=headers).status_code == 200


def test_bytes_after_a_last_request_that_offers_an_upgrade_do_not_fail_it(gateway, plain):
    body = json.dumps({"tool": plain.read, "payload": ORDER})
    head = ["POST /api/call HTTP/1.1", "Host: localhost", f"Authorization: Bearer {plain.agent.token}"]
    head += ["Upgrade: h2c", "Connection: Upgrade, close", f"Content-Length: {len(body)}"]
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        connection.sendall("\r\n".join([*head, "", f"{body}GET /healthz HTTP/1.1", "", ""]).encode())
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_the_upstream_gets_the_credential_the_identity_and_the_trace(plain):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    reply = plain.get(headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    headers = plain.upstream.seen[-1].headers
    assert headers["Authorization"] == f"Bearer {TOKEN}"
    assert (headers["X-Reach-Call-Id"], headers["X-Reach-Agent"]) == (call_id(reply), plain.agent.name)
    assert headers["traceparent"].split("-")[1] == reply["meta"]["trace_id"] == trace
    assert set(reply["meta"]) == {"call_id", "trace_id", "cost_ms", "source", "confidence"}


def test_a_tool_name_stands_for_connection_and_operation(plain):
    reply = plain.agent.post("/api/call", tool=f"{plain.name}__get_order", payload=ORDER).json()
    assert reply["meta"]["source"] == plain.read


def test_a_finished_call_can_be_read_again_by_its_agent_alone(gateway, plain):
    for reply in (plain.get(), plain.refund(), plain.agent.call(plain.read, {})):
        again = plain.agent.get(f"/api/calls/{call_id(reply)}")
        assert again.status_code == (reply["code"] or 200)
        assert {**again.json(), "meta": None} == {**reply, "meta": None}
    stranger = gateway.agent({"allow": f"{plain.name}.*"})
    assert stranger.state(reply)["code"] == stranger.state("nonsense")["code"] == 404


@pytest.mark.parametrize(
    ("payload", "code", "kind", "words"),
    [
        ("{", 400, "malformed", "not valid JSON"),
        ("[]", 400, "malformed", "`payload`"),
        ('{"order_id": "' + "x" * 2**20 + '"}', 413, "too_large", "1 MiB"),
        ('{"a":' * 64 + "1" + "}" * 64, 400, "malformed", "64 levels"),
        ('{"a":' * 300 + "1" + "}" * 300, 400, "malformed", "64 levels"),
        ('{"a":' + "[" * 100_000, 400, "malformed", "The body is"),
        (r'{"order_id": "4\u00002"}', 422, "invalid_arguments", "NUL"),
        (r'{"order_id": "\ud800"}', 400, "malformed", "surrogate"),
        ('{"order_id": NaN}', 400, "malformed", "not valid JSON"),
        ("{}", 422, "invalid_arguments", '"order_id" is a required property'),
        ('{"order_id": 42}', 422, "invalid_arguments", 'order_id: the value is not of type "string"'),
        ('{"order_id": "1", "admin": true}', 422, "invalid_arguments", "'admin' was unexpected"),
        ('{"order_id": ".."}', 422, "invalid_arguments", "order_id"),
        ('{"order_id": ""}', 422, "invalid_arguments", "order_id"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_its_own_clear_refusal_and_is_recorded(gateway, plain, payload, code, kind, words):
    before = plain.upstream.count()
    response = raw(plain, body_with(plain, payload))
    reply = response.json()
    assert (response.status_code, reply["code"], reply["status"]) == (code, code, "invalid")
    assert reply["error"]["type"] == kind
    assert words in reply["error"]["message"]
    assert reply["error"]["details"]["stage"]
    assert [entry["error"] for entry in gateway.ledger(reply)] == [kind]
    assert plain.upstream.count() == before


@pytest.mark.parametrize(
    "body", [b"", b"null", b"\xff\xfe", b'{"connection": "x"}', b'{"tool": "x", "wiat": 1}']
)
def test_a_body_of_the_wrong_shape_is_malformed(plain, body):
    assert raw(plain, body).json()["error"]["type"] == "malformed"


def test_a_body_with_a_byte_order_mark_is_read(plain):
    assert raw(plain, b"\xef\xbb\xbf" + body_with(plain, '{"order_id": "订单"}')).json()["code"] == 0


def test_an_unknown_operation_suggests_only_what_the_key_may_call(gateway, plain):
    reply = plain.agent.call(f"{plain.name}.get_ordr", ORDER)
    assert (reply["code"], reply["error"]["details"]["suggestions"][0]) == (404, plain.read)
    assert gateway.agent().call(f"{plain.name}.get_ordr")["error"]["details"]["suggestions"] == []


def test_a_wrong_key_is_refused_and_so_is_a_personal_token(gateway, plain):
    for token in ("wrong", gateway.admin.token):
        response = Agent(gateway, token, "").send(plain.read, ORDER)
        assert (response.status_code, response.json()["status"]) == (401, "denied")
    assert gateway.http.post(f"{gateway.url}/api/call").status_code == 401
    assert plain.agent.get("/api/admin/approvals").status_code == 401


def test_the_wrong_method_is_not_a_server_error(plain):
    response = plain.agent.get("/api/call")
    assert (response.status_code, response.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize(
    ("reply", "data"),
    [
        (lambda _: web.Response(status=204, content_type="application/json"), None),
        (lambda _: web.Response(text="<b>hi</b>", content_type="text/html"), "<b>hi</b>"),
        (lambda _: web.Response(body="订单".encode("gbk"), content_type="text/plain", charset="gbk"), "订单"),
        (
            lambda _: web.Response(
                body=gzip.compress(b'{"id": 1234567890123456789012345}'),
                headers={"Content-Encoding": "gzip", "Content-Type": "application/json"},
            ),
            {"id": 1234567890123456789012345},
        ),
        (lambda _: web.json_response({"text": "a\0b"}), {"text": "a\0b"}),
    ],
)
def test_replies_of_every_kind_come_back_whole(plain, reply, data):
    order = unique("order")
    plain.upstream.on(f"GET /orders/{order}", reply)
    answer = plain.get(order)
    assert (answer["status"], answer["data"]) == ("succeeded", data)
    assert plain.agent.state(answer)["data"] == data


def test_long_numbers_reach_the_upstream_with_every_digit(plain):
    text = f'{{"tool": "{plain.write}", "payload": {{"order_id": "1", "amount": 1234567890123456789012345}}}}'
    assert raw(plain, text.encode()).json()["code"] == 0
    assert json.loads(plain.upstream.seen[-1].body) == {"amount": 1234567890123456789012345}


def test_a_reply_nested_too_deeply_is_not_a_server_error(plain):
    deep = web.Response(body=b"[" * 600 + b"]" * 600, content_type="application/json")
    plain.upstream.on("GET /orders/deep", deep)
    reply = plain.get("deep")
    assert reply["status"] == "succeeded" or reply["error"]["type"] == "upstream_bad_reply"


def test_an_upstreams_4xx_is_explained_without_the_credential_that_it_echoes(gateway, plain):
    plain.upstream.on(
        "GET /orders/echo", lambda _: web.json_response({"why": f"bad token {TOKEN}"}, status=422)
    )
    reply = plain.get("echo")
    error = reply["error"]
    assert (reply["code"], reply["status"], error["retryable"]) == (502, "failed", False)
    assert error["details"]["upstream_status"] == 422
    assert "bad token" in json.dumps(error)
    assert TOKEN not in json.dumps([reply, gateway.ledger(reply)])


def test_a_credential_echoed_in_a_success_is_removed(plain):
    plain.upstream.on("GET /orders/mirror", lambda seen: {"you_sent": seen.headers["Authorization"]})
    assert TOKEN not in json.dumps(plain.get("mirror"))


def test_a_reply_past_the_limit_is_cut_off(shop, upstream):
    upstream.on("GET", lambda _: web.Response(body=b"x" * 300_000))
    assert shop(settings={"max_reply_bytes": 100_000}).get()["error"]["type"] == "upstream_bad_reply"


def test_a_slow_read_times_out(shop, upstream):
    upstream.on("GET", lambda _: asyncio.sleep(30))
    reply = shop(resilience={"timeout": 0.3, "retries": 0}).get()
    assert (reply["code"], reply["status"], reply["error"]["retryable"]) == (504, "failed", True)


def test_a_generic_request_cannot_stand_in_for_a_declared_operation(shop, upstream):
    settings = {"allowed_paths": ["/orders/*", "/admin/*"], "forbidden_paths": ["/admin/*"]}
    made = shop(settings=settings, builtins=["http.get", "http.post"], write={"risk": "high"})
    sneaky = made.agent.call(f"{made.name}.http.post", {"path": "/orders/x/../42/refunds", "body": {}})
    assert sneaky["status"] in ("denied", "invalid")
    named = made.agent.call(f"{made.name}.http.post", {"path": "/orders/42/refunds", "body": {}})
    assert (named["code"], "refund" in named["error"]["message"]) == (403, True)
    assert made.agent.call(f"{made.name}.http.get", {"path": "/admin/users"})["code"] == 403
    assert made.agent.call(f"{made.name}.http.get", {"path": "/orders/42/notes"})["code"] == 0
    assert upstream.count() == 1


def test_the_schema_describes_the_call_endpoint(gateway):
    schema = gateway.http.get(f"{gateway.url}/api/schema").json()
    assert schema["paths"]["/api/call"]["post"]["security"] == [{"agentKey": []}]
    assert "/api/admin/approvals/{call_id}/approve" in schema["paths"]
