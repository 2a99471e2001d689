import json
import pickle
import subprocess
import sys
from decimal import Decimal

import agent_reach
import httpx
import pytest
from agent_reach import AsyncClient, Client
from aiohttp import web

from tests.support.orders import ORDER, REFUND
from tests.support.servers import free_port

HOLD = [{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}]
LARGE = {"order_id": "42", "amount": 500}


class LosingReplies(httpx.HTTPTransport):
    """Delivers each request, and loses the first few replies."""

    def __init__(self, count):
        super().__init__()
        self.count = count

    def handle_request(self, request):
        response = super().handle_request(request)
        self.count -= 1
        if self.count >= 0:
            response.close()
            raise httpx.ReadError("lost")
        return response


def client_of(made, **options):
    return Client(made.gateway.url, made.agent.token, **options)


def test_module_functions_read_the_environment(gateway, shop, upstream, monkeypatch):
    made = shop(read={"save_as": "order"})
    upstream.on("GET", {"id": 42})
    monkeypatch.setenv("REACH_URL", gateway.url + "/")
    with pytest.raises(agent_reach.ReachError, match="REACH_API_KEY"):
        agent_reach.release("task")
    monkeypatch.setenv("REACH_API_KEY", made.agent.token)

    result = agent_reach.call(
        connection=made.name, operation="get_order", payload=ORDER, session_id="任务/.."
    )
    assert (result.data, result.status, result.status_code) == ({"id": 42}, "succeeded", 200)
    assert result.meta["source"] == made.read
    assert Client().session("任务/..")["values"] == {"order": {"id": 42}}
    agent_reach.release(session_id="任务/..")
    with pytest.raises(agent_reach.Invalid):
        Client().session("任务/..")
    assert agent_reach.call(made.name, "get_order", ORDER, api_key="wrong").status_code == 401


def test_a_held_call_has_no_data_until_approved(gateway, shop):
    made = shop(rules=HOLD)
    client = client_of(made)
    held = client.call(made.name, "refund", LARGE, reason="Broken.")
    with pytest.raises(agent_reach.Pending, match=f"{held.call_id}.*pending_approval") as raised:
        _ = held.data
    assert pickle.loads(pickle.dumps(raised.value)).call_id == held.call_id
    assert client.wait(held, timeout=0.1).status == "pending_approval"
    gateway.approver.approve(held.call_id)
    assert client.wait(held.call_id).data == {"path": "/orders/42/refunds"}

    withdrawn = client.cancel(client.call(made.name, "refund", {**LARGE, "amount": 600}))
    with pytest.raises(agent_reach.NotApproved):
        _ = withdrawn.data
    with pytest.raises(agent_reach.Unreachable, match="cannot be read"):
        Client(gateway.url, "wrong").wait(held)


def test_failures_are_typed(shop, upstream):
    made = shop()
    client = client_of(made)
    upstream.on("GET", 404)
    upstream.on("POST", lambda seen: seen.reset())
    for operation, payload, kind in [
        ("get_order", {}, agent_reach.Invalid),
        ("get_order", ORDER, agent_reach.Failed),
        ("refund", REFUND, agent_reach.OutcomeUnknown),
    ]:
        with pytest.raises(kind):
            client.call(made.name, operation, payload).raise_for_status()
    assert upstream.count("POST") == 1


def test_a_lost_reply_never_repeats_a_write(shop, upstream):
    made = shop()
    result = client_of(made, http=httpx.Client(transport=LosingReplies(1))).call(made.name, "refund", REFUND)
    assert (result.status, result.meta["repeat"], upstream.count("POST")) == ("succeeded", True, 1)

    unlucky = client_of(made, retries=0, http=httpx.Client(transport=LosingReplies(1)))
    with pytest.raises(agent_reach.Unreachable, match="may have run") as raised:
        unlucky.call(made.name, "refund", REFUND)
    assert unlucky.call(made.name, "refund", REFUND, idempotency_key=raised.value.idempotency_key).ok
    assert upstream.count("POST") == 2


def test_a_refused_resend_is_not_taken_for_a_write_that_never_ran(gateway, shop, upstream):
    made = shop()

    class RevokedMeanwhile(LosingReplies):
        def handle_request(self, request):
            try:
                return super().handle_request(request)
            finally:
                gateway.apply(agents={made.agent.name: {"rules": []}})

    client = client_of(made, http=httpx.Client(transport=RevokedMeanwhile(1)))
    with pytest.raises(agent_reach.Unreachable, match=r"refused the resend: .+ may have run"):
        client.call(made.name, "refund", REFUND)
    assert upstream.count("POST") == 1


def test_no_gateway_is_a_clear_error(upstream):
    upstream.on("POST", lambda _: web.Response(status=502, text="<h1>Bad gateway</h1>"))
    for url, cause in [(f"http://127.0.0.1:{free_port()}", "ConnectError"), (upstream.url, "HTTP 502")]:
        with pytest.raises(agent_reach.Unreachable, match=cause):
            Client(url, "key", retries=0).call("orders", "refund")


def test_another_server_is_a_clear_error(upstream):
    with pytest.raises(agent_reach.ReachError, match="Check the URL"):
        Client(upstream.url, "key").call("orders", "refund")


def test_any_text_is_an_idempotency_key(shop, upstream):
    made = shop()
    assert all(
        client_of(made).call(made.name, "refund", REFUND, idempotency_key="退款 42").ok for _ in range(2)
    )
    assert upstream.count("POST") == 1


def test_pages_a_trimmed_result(shop, upstream):
    made = shop(read={"result": {"max_tokens": 200}})
    upstream.on("GET", list(range(1000)))
    client = client_of(made)
    page = client.call(made.name, "get_order", ORDER)
    assert json.loads(page.for_model())["meta"]["confidence"] == "partial"
    seen = page.data
    while number := page.meta["next_page"]:
        page = client.page(page, number)
        seen += page.data
    assert seen == list(range(1000))


def test_waits_out_a_rate_limit(shop):
    made = shop(agent={"rate_limit": {"rps": 4, "burst": 1}})
    client = client_of(made)
    assert all(client.call(made.name, "get_order", ORDER).ok for _ in range(3))


def test_numbers_keep_every_digit(shop, upstream):
    made = shop()
    upstream.on("POST", lambda seen: web.Response(body=seen.body, content_type="application/json"))
    client = client_of(made)
    for amount in (Decimal("12345678901234567.891"), 10**25 + 1):
        assert client.call(made.name, "refund", {**ORDER, "amount": amount}).data == {"amount": amount}


async def test_async_client_waits_for_a_queued_call(gateway, shop):
    made = shop(route="queue")
    async with AsyncClient(gateway.url, made.agent.token) as client:
        assert (await client.call(made.name, "get_order", ORDER)).data == {"path": "/orders/42"}
        queued = await client.call(tool=f"{made.name}__refund", payload=REFUND, wait=0)
        assert queued.status == "queued"
        assert (await client.wait(queued)).ok
        assert [tool["operation"] for tool in await client.tools("reimburse", limit=1)] == ["refund"]


def test_runs_a_models_tool_calls(shop):
    made = shop(rules=HOLD)
    client = client_of(made)
    read, write = (tool["function"]["name"] for tool in client.tools(format="openai"))

    reply = client.execute(
        {"id": "a", "type": "function", "function": {"name": read, "arguments": json.dumps(ORDER)}}
    )
    assert reply == {"role": "tool", "tool_call_id": "a", "content": '{"path":"/orders/42"}'}
    reply = client.execute({"type": "function_call", "call_id": "b", "name": read, "arguments": "{oops"})
    assert reply["call_id"] == "b" and "not valid JSON" in reply["output"]
    reply = client.execute({"type": "tool_use", "id": "c", "name": write, "input": ORDER})
    assert reply["is_error"] and "amount" in reply["content"]
    reply = client.execute({"type": "tool_use", "id": "d", "name": write, "input": LARGE})
    assert not reply["is_error"] and "has not run" in reply["content"]


async def test_langchain_tools(shop, upstream):
    from agent_reach.langchain import tools

    names = ["order_id", "config", "self"]
    made = shop(
        read={"input": {"properties": {name: {"type": "string"} for name in names}, "required": names}}
    )
    read, write = tools(client_of(made), reason="A test.")
    assert json.loads(read.invoke(dict.fromkeys(names, "7"))) == {"path": "/orders/7"}
    assert upstream.seen[0].query == {"config": "7", "self": "7"}
    message = await write.ainvoke({"type": "tool_call", "id": "a", "name": write.name, "args": ORDER})
    assert message.status == "error" and "amount" in message.content


def test_imports_nothing_of_the_gateway():
    check = "import sys, agent_reach; assert not {'django', 'pydantic', 'connectors'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
