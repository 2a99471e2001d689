"""/mcp on the wire."""

import asyncio
import json
from decimal import Decimal

import pytest
from aiohttp import web

from tests.support.gateway import Agent
from tests.support.mcp_wire import IMAGE, call, mcp_connector, rpc, send, tool_names
from tests.support.orders import ORDER, REFUND
from tests.support.servers import eventually

HOLD = [{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}]
LARGE = {"order_id": "42", "amount": 500}
WAITERS = ["reach_check_call", "reach_cancel_call", "reach_read_page"]


def refusals(gateway, agent):
    query = (
        "SELECT facts::json->>'error' FROM reach_ledger WHERE actor = %s AND status = 'invalid' ORDER BY id"
    )
    return [error for (error,) in gateway.sql(query, agent.name)]


@pytest.mark.parametrize("modern", [False, True])
def test_lists_and_calls_the_same_tools_as_rest(gateway, shop, upstream, modern):
    made = shop()
    upstream.on("GET", {"id": 42, "note": None})
    read, write, *own = rpc(made.agent, "tools/list", modern=modern)["tools"]
    assert [read, write] == made.agent.get("/api/tools", format="mcp").json()["tools"]
    assert (read["annotations"]["readOnlyHint"], write["annotations"]["destructiveHint"]) == (True, True)
    assert [tool["name"] for tool in own] == ["reach_call_tool", *WAITERS]

    result = call(made.agent, read["name"], ORDER, modern=modern)
    assert result["isError"] is False
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == {"id": 42, "note": None}
    (entry,) = gateway.ledger(result["_meta"]["agent-reach/call"]["call_id"])
    assert (entry["via"], entry["status"], entry["address"]) == ("mcp", "succeeded", "127.0.0.1")


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_handshake_revision(gateway, revision):
    agent = gateway.agent()
    hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    answer = rpc(agent, "initialize", hello)
    assert (answer["protocolVersion"], "tools" in answer["capabilities"]) == (revision, True)
    headers = {"MCP-Protocol-Version": revision}
    assert call(agent, "reach_search_tools", headers=headers)["structuredContent"]["tools"] == []


def test_refusals_are_tool_errors_and_send_nothing(shop, upstream):
    made = shop(rules=[{"allow": "@.refund", "when": "payload.amount < 100"}])
    deep = {}
    for _ in range(70):
        deep = {"a": deep}
    for name, arguments, kind, hint in [
        (f"{made.name}__refund", LARGE, "forbidden", "payload.amount < 100"),
        (f"{made.name}__get_order", ORDER, "forbidden", "No rule allows"),
        (f"{made.name}__refund", ORDER, "invalid_arguments", "amount"),
        (f"{made.name}__refund", {**REFUND, "note": "a\0"}, "invalid_arguments", "NUL"),
        (f"{made.name}__refund", deep, "malformed", "nested"),
        (f"{made.name}__refnud", REFUND, "unknown_operation", f"{made.name}__refund"),
        ("reach_call_tool", {"name": f"{made.name}__refund", "arguments": LARGE}, "forbidden", "amount"),
        ("reach_call_tool", {"name": "reach_call_tool"}, "unknown_operation", "no operation"),
        ("reach_check_call", {}, "invalid_arguments", "call_id"),
        ("reach_check_call", {"call_id": "x"}, "not_found", "no call"),
    ]:
        result = call(made.agent, name, arguments)
        assert (result["isError"], result["structuredContent"]["error"]["type"]) == (True, kind)
        assert hint in result["content"][0]["text"]
    assert call(made.agent, f"{made.name}__refund", REFUND, dryrun=True)["isError"]
    assert upstream.seen == []


def test_a_held_call_is_checked_or_cancelled(gateway, shop, upstream):
    made = shop(rules=HOLD)
    held = call(made.agent, f"{made.name}__refund", LARGE, reason="It broke.", wait=0.1)["structuredContent"]
    assert held["status"] == "pending_approval" and "has not run" in held["message"]
    assert gateway.approver.review(held["call_id"])["reason"] == "It broke."
    asked = {"call_id": held["call_id"], "wait": 30}
    assert call(gateway.agent(), "reach_check_call", asked)["isError"]
    assert upstream.seen == []
    gateway.approver.approve(held["call_id"])
    assert call(made.agent, "reach_check_call", asked)["structuredContent"] == {"path": "/orders/42/refunds"}

    second = call(made.agent, f"{made.name}__refund", {**LARGE, "amount": 600}, wait=0)["structuredContent"]
    cancelled = call(made.agent, "reach_cancel_call", {"call_id": second["call_id"]})
    assert (cancelled["isError"], cancelled["structuredContent"]["status"]) == (False, "cancelled")
    assert upstream.count() == 1


def test_a_model_is_told_that_an_approver_edited_its_call(gateway, shop):
    made = shop(rules=HOLD)
    held = call(made.agent, f"{made.name}__refund", LARGE, wait=0)["structuredContent"]
    gateway.approver.approve(held["call_id"], payload={**LARGE, "amount": 150}).raise_for_status()
    told = call(made.agent, "reach_check_call", {"call_id": held["call_id"], "wait": 30})["structuredContent"]
    assert (told["status"], told["payload"]["amount"]) == ("succeeded", 150)
    assert "approver changed" in told["message"]


def test_a_write_with_a_partial_result_does_not_invite_another(shop, upstream):
    made = shop(settings={"max_reply_bytes": 5})
    told = call(made.agent, f"{made.name}__refund", REFUND)["structuredContent"]
    assert (told["status"], told["confidence"]) == ("succeeded", "partial")
    assert "was applied" in told["message"] and "Ask for less" not in told["message"]


def test_a_queued_call_is_waited_for(shop):
    made = shop(route="queue")
    result = call(made.agent, f"{made.name}__refund", REFUND)
    assert result["structuredContent"] == {"path": "/orders/42/refunds"}


def test_a_flow_is_found_and_held_like_any_tool(gateway, shop, upstream):
    made = shop(rules=HOLD)
    flow = {"description": "Compensate for a late delivery.", "risk": "low"}
    flow["binding"] = {"steps": {"refund": {"call": made.write, "payload": LARGE}}}
    desk = gateway.connector({"kind": "flow", "operations": {"make_amends": flow}})
    rules = [{"allow": f"{desk}.*"}, {"allow": made.write}, {"hold": made.write}]
    agent = gateway.agent(*rules, mcp_tools="search")
    found = call(agent, "reach_search_tools", {"query": "the parcel was late"})["structuredContent"]["tools"]
    held = call(agent, "reach_call_tool", {"name": found[0]["name"]})["structuredContent"]
    assert (found[0]["name"], held["status"]) == (f"{desk}__make_amends", "pending_approval")
    assert upstream.seen == []


def test_a_write_is_recorded_though_its_client_leaves(gateway, shop, upstream):
    async def slowly(_):
        await asyncio.sleep(0.5)
        return {}

    made = shop()
    upstream.on("POST", slowly)
    params = {"name": f"{made.name}__refund", "arguments": REFUND, "_meta": {"progressToken": 1}}
    headers = {"Authorization": f"Bearer {made.agent.token}", "Accept": "text/event-stream"}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with gateway.http.stream("POST", f"{gateway.url}/mcp", headers=headers, json=body):
        pass
    query = "SELECT 1 FROM reach_ledger WHERE actor = %s AND status = 'succeeded'"
    eventually(lambda: gateway.sql(query, made.agent.name))
    assert upstream.count("POST") == 1


def test_keys_sessions_and_dry_runs(shop, upstream):
    made = shop(read={"save_as": "order"})
    read, write = f"{made.name}__get_order", f"{made.name}__refund"
    upstream.on("GET", {"total": 12})
    call(made.agent, read, ORDER, headers={"X-Reach-Session": "task"})
    arguments = {**ORDER, "amount": {"$session": "order.total"}}
    call(made.agent, write, arguments, session_id="task", idempotency_key="once")
    asked = {"name": write, "arguments": arguments, "session_id": "task", "idempotency_key": "once"}
    assert call(made.agent, "reach_call_tool", asked)["_meta"]["agent-reach/call"]["repeat"]
    simulated = call(made.agent, write, REFUND, dry_run=True)["structuredContent"]
    assert simulated["status"] == "simulated" and "nothing was sent" in simulated["message"]
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 12}]


def test_search_only_agents(shop):
    made = shop(agent={"mcp_tools": "search"}, write={"tags": ["money"]})
    assert tool_names(made.agent) == [
        "reach_search_tools",
        "reach_describe_tool",
        "reach_call_tool",
        *WAITERS,
    ]
    assert call(made.agent, "reach_search_tools")["structuredContent"]["groups"] == [
        {"tag": "money", "tools": 1}
    ]
    name = call(made.agent, "reach_search_tools", {"query": "退款"})["structuredContent"]["tools"][0]["name"]
    assert not call(made.agent, "reach_call_tool", {"name": name, "arguments": REFUND})["isError"]
    described = call(made.agent, "reach_describe_tool", {"name": name, "examples": True})["structuredContent"]
    assert (described["operation"], described["examples"]) == ("refund", [REFUND])


def test_a_long_result_is_trimmed_openly_and_paged(shop, upstream):
    made = shop()
    rows = [{"id": number, "text": "word " * 40} for number in range(600)]
    upstream.on("GET", rows)
    page = call(made.agent, f"{made.name}__get_order", ORDER)["structuredContent"]
    assert page["trimmed"][0]["total"] == 600 and "reach_read_page" in page["message"]
    seen = page["data"]
    while "next_page" in page:
        asked = {"call_id": page["call_id"], "page": page["next_page"]}
        page = call(made.agent, "reach_read_page", asked)["structuredContent"]
        seen += page["data"]
    assert (seen, upstream.count()) == (rows, 1)


@pytest.mark.parametrize("number", ["1234567890123456789012345", "12345678901234567.891"])
def test_numbers_keep_every_digit(shop, upstream, number):
    made = shop()
    upstream.on("POST", lambda seen: web.Response(body=seen.body, content_type="application/json"))
    params = {"name": f"{made.name}__refund", "arguments": {**ORDER, "amount": "N"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    result = made.agent.request("POST", "/mcp", content=body.replace('"N"', number)).json(parse_float=Decimal)
    assert result["result"]["structuredContent"] == {"amount": Decimal(number)}
    assert number in result["result"]["content"][0]["text"]


def test_unreadable_requests_are_refused_and_recorded(gateway, shop, upstream):
    made = shop()
    one = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    good = {**one, "params": {"name": f"{made.name}__refund", "arguments": REFUND}}
    for body, status, code in [
        (json.dumps([good, good]), 400, -32600),
        ("{", 400, -32700),
        ("[" * 5000, 400, -32700),
        (json.dumps({**good, "id": None}), 400, -32600),
        (json.dumps({**one, "params": {"name": 7}}), 200, -32602),
        (json.dumps({**good, "padding": "x" * 2**20}), 413, -32600),
    ]:
        response = made.agent.request("POST", "/mcp", content=body)
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert refusals(gateway, made.agent) == ["malformed"] * 5 + ["too_large"]
    del good["id"]
    assert made.agent.request("POST", "/mcp", json=good).status_code == 202
    assert upstream.seen == []


def test_the_door(gateway):
    agent = gateway.agent()
    stranger = send(Agent(gateway, "wrong", "stranger"), "tools/list")
    assert (stranger.status_code, stranger.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert send(Agent(gateway, gateway.admin.token, "person"), "tools/list").status_code == 401
    assert send(agent, "ping", headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert send(agent, "ping", headers={"Origin": gateway.url}).status_code == 200
    assert agent.get("/mcp").status_code == 405
    assert tool_names(agent) == WAITERS
    assert send(agent, "tools/list", {"cursor": "nonsense"}).json()["error"]["code"] == -32602


def test_a_slow_call_reports_progress(shop, upstream):
    async def slowly(_):
        await asyncio.sleep(0.3)
        return {"id": 42}

    made = shop()
    upstream.on("GET", slowly)
    params = {"name": f"{made.name}__get_order", "arguments": ORDER, "_meta": {"progressToken": "p"}}
    lines = send(made.agent, "tools/call", params).text.splitlines()
    *progress, reply = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert {one["params"]["progressToken"] for one in progress} == {"p"}
    assert reply["result"]["structuredContent"] == {"id": 42}


def test_an_upstream_servers_results_pass_through(gateway, upstream):
    results = {
        "picture": {"content": [IMAGE], "structuredContent": {"width": 1}},
        "broken": {"content": [{"type": "text", "text": "No such ticket."}], "isError": True},
        "novel": {"content": [{"type": "hologram"}]},
    }
    name = mcp_connector(gateway, upstream, results)
    agent = gateway.agent({"allow": f"{name}.*"})
    for tool in ("picture", "broken"):
        result = call(agent, f"{name}__{tool}")
        del result["_meta"]
        assert result == {"isError": False, **results[tool]}
    assert call(agent, f"{name}__novel")["structuredContent"] == results["novel"]


def test_other_data_never_passes_for_a_tool_result(shop, upstream):
    made = shop()
    upstream.on("GET", {"content": [IMAGE]})
    assert call(made.agent, f"{made.name}__get_order", ORDER)["content"][0]["type"] == "text"


def test_awkward_names_are_unique_valid_and_routable(gateway, upstream):
    awkward = ["a.b", "a:b", "a_b", "查询", "x" * 90 + "1", "x" * 90 + "2"]
    results = {tool: {"content": [{"type": "text", "text": tool}]} for tool in awkward}
    servers = [mcp_connector(gateway, upstream, results) for _ in range(2)]
    agent = gateway.agent(*({"allow": f"{name}.*"} for name in servers))
    names = [name for name in tool_names(agent) if not name.startswith("reach_")]
    assert all(len(name) <= 64 and name.isascii() and name.replace("-", "_").isidentifier() for name in names)
    answers = [call(agent, name) for name in names]
    reached = {
        (one["_meta"]["agent-reach/call"]["source"].partition(".")[0], one["content"][0]["text"])
        for one in answers
    }
    assert len(names) == 12 and reached == {(server, tool) for server in servers for tool in awkward}


def test_the_ledger_does_not_keep_a_huge_error(gateway, upstream):
    failing = {"isError": True, "content": [{"type": "text", "text": "trace " * 100_000}]}
    name = mcp_connector(gateway, upstream, {"fail": failing})
    reply = gateway.agent({"allow": f"{name}.*"}).call(f"{name}.fail")
    [entry] = gateway.ledger(reply)
    assert (entry["error"], len(json.dumps(entry)) < 5000) == ("upstream_rejected", True)
