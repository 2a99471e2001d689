"""The mcp driver over streamable HTTP."""

import asyncio
import logging
import re
import ssl
from decimal import Decimal
from typing import Annotated
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server import MCPServer
from pydantic import Field, ValidationError

from connectors import BadReply, DriverError, Interrupted, InvalidArguments, Rejected, Throttled, Unreachable
from connectors.mcp.tools import operation_name
from tests.support.contract import Call, DriverContract, Target, build, call, connected, declared
from tests.support.discovery import discovered
from tests.support.loopback_tls import self_signed
from tests.support.mcp_servers import event_stream, everything, hosted, reply, scripted
from tests.support.relay import relaying
from tests.support.servers import free_port

TOKEN = "mcp-token-91be"
BEARER = {"auth": {"type": "bearer", "token": TOKEN}}
VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    with everything(tmp_path_factory.mktemp("everything"), free_port()) as url:
        yield url


@pytest.fixture
async def upstream():
    async with scripted() as server:
        yield server


@pytest.fixture
async def driver(upstream):
    async with discovered("mcp", {"url": upstream.url, **BEARER}) as driver:
        yield driver


@pytest.fixture
async def modern():
    """The SDK's own server, which speaks the stateless revision. Yields its port and its refunds."""
    server, refunds = MCPServer("shop"), []

    @server.tool()
    async def orders(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "",
    ) -> list[str]:
        return [region]

    @server.tool()
    async def refund(order: int) -> str:
        refunds.append(order)
        return "done"

    async with hosted(server.streamable_http_app()) as port:
        yield port, refunds


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


def responding(make):
    async def answer(number):
        return make(number)

    return answer


class TestContract(DriverContract):
    kind = "mcp"

    @pytest.fixture
    def target(self, upstream):
        return Target(
            port=urlsplit(upstream.url).port,
            settings=lambda port: {"url": f"http://127.0.0.1:{port}/mcp", **BEARER},
            secrets=[TOKEN],
            operations=[
                declared("mcp", name, effect, {"tool": name})
                for name, effect in (("orders", "read"), ("refund", "write"))
            ],
            read=Call("orders", {}),
            write=lambda n: Call("refund", {"order": n}),
            written=lambda: sum(each["name"] == "refund" for each in upstream.calls),
        )


async def test_the_stateless_revision_with_arguments_mirrored_in_headers(modern):
    port, refunds = modern
    async with discovered("mcp", {"url": f"http://127.0.0.1:{port}/mcp"}) as driver:
        assert "2026-07-28" in (await driver.probe()).detail
        assert (await call(driver, "orders", {"region": "华东"})).data["structuredContent"] == {
            "result": ["华东"]
        }
        await call(driver, "refund", {"order": 10**25})
    assert refunds == [10**25]


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_each_older_revision_is_spoken_and_its_session_closed(revision):
    async with scripted(revision) as upstream:
        async with discovered("mcp", {"url": upstream.url}) as driver:
            await call(driver, "refund", {})
        assert upstream.request.headers["mcp-protocol-version"] == revision
        assert (upstream.opened, upstream.sessions) == (1, set())


async def test_the_reference_servers_hints_are_kept_but_not_believed(reference):
    async with connected("mcp", {"url": reference}) as driver:
        found, probe = await driver.discover(), await driver.probe()
    assert found["echo"]["binding"]["annotations"]["readOnlyHint"] is True
    assert found["echo"]["input"]["required"] == ["message"]
    assert {(each["effect"], each["risk"]) for each in found.values()} == {("write", "high")}
    assert "simulate-research-query" not in found
    assert "simulate-research-query is left out" in probe.warnings[0]


async def test_the_reference_servers_text_images_structure_and_errors_pass_through(reference):
    async with discovered("mcp", {"url": reference}) as driver:
        echoed = await call(driver, "echo", {"message": "你好"})
        assert echoed.data == {"content": [{"type": "text", "text": "Echo: 你好"}]}
        [image] = [
            b for b in (await call(driver, "get-tiny-image", {})).data["content"] if b["type"] == "image"
        ]
        assert (image["mimeType"], image["data"][:5]) == ("image/png", "iVBOR")
        weather = await call(driver, "get-structured-content", {"location": "Chicago"})
        assert "temperature" in weather.data["structuredContent"]
        driver.operations["loose"] = declared("mcp", "loose", "write", {"tool": "get-sum"})
        with pytest.raises(Rejected, match="get-sum") as raised:
            await call(driver, "loose", {"a": "one"})
        assert raised.value.details["result"]["isError"] is True


async def test_a_restarted_reference_server_gets_a_new_session(tmp_path):
    port, echo = free_port(), declared("mcp", "echo", "write", {"tool": "echo"})
    async with connected("mcp", {"url": f"http://127.0.0.1:{port}/mcp"}, [echo]) as driver:
        for word in ("before", "after"):
            with everything(tmp_path, port):
                await asyncio.sleep(0.05)
                assert word in (await call(driver, "echo", {"message": word})).data["content"][0]["text"]


async def test_awkward_names_become_unique_valid_stable_and_routable(upstream):
    names = ["files.read", "files:read", "files_read", "读取", "写入", "x" * 100, "x" * 101]
    upstream.pages = {None: {"tools": [tool(name) for name in names]}}
    async with discovered("mcp", {"url": upstream.url}) as driver:
        for name in driver.operations:
            assert VALID_NAME.fullmatch(name)
            await call(driver, name, {})
        assert [each["name"] for each in upstream.calls] == names
        upstream.pages = {None: {"tools": [tool("files:read")]}}
        assert list(await driver.discover()) == [list(driver.operations)[1]]


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text(min_size=1) | st.text("a._:", min_size=1, max_size=70)))
def test_any_names_stay_valid_and_apart(names):
    given_names = {operation_name(name) for name in names}
    assert len(given_names) == len(names)
    assert all(VALID_NAME.fullmatch(name) for name in given_names)


async def test_one_name_on_two_servers_reaches_each(driver, upstream):
    async with scripted() as other, discovered("mcp", {"url": other.url}) as second:
        await call(driver, "refund", {"order": 1})
        await call(second, "refund", {"order": 2})
    assert [each["arguments"] for each in (*upstream.calls, *other.calls)] == [{"order": 1}, {"order": 2}]


async def test_a_description_is_unchanged_and_an_odd_tool_hides_no_other(driver, upstream):
    text = " a | b; `rm` <script>alert(1)</script>\n中文 "
    odd = [7, {"description": "nameless"}, tool("list", inputSchema={"type": "array"}), tool("good")]
    upstream.pages = {None: {"tools": [tool("good", description=text), *odd, {"name": "bare"}]}}
    found = await driver.discover()
    assert {name: each["description"] for name, each in found.items()} == {"good": text, "bare": "bare"}
    assert found["bare"]["input"] == {"type": "object"}
    assert len((await driver.probe()).warnings) == 4


@pytest.mark.parametrize("last_cursor", [None, "second", "third"])
async def test_a_paged_list_is_read_to_its_end_or_to_a_repeated_cursor(driver, upstream, last_cursor):
    upstream.pages = {
        None: {"tools": [tool("a")], "nextCursor": "second"},
        "second": {"tools": [], "nextCursor": "third"},
        "third": {"tools": [tool("b")], "nextCursor": last_cursor},
    }
    assert list(await driver.discover()) == ["a", "b"]


async def test_a_list_without_end_is_refused(driver, upstream):
    page = {"tools": [tool("a", description="x" * 2**20)]}
    upstream.pages = {str(n) if n else None: page | {"nextCursor": str(n + 1)} for n in range(20)}
    with pytest.raises(BadReply, match="runs past"):
        await driver.discover()


async def test_a_change_to_annotations_alone_changes_the_definition(driver, upstream):
    definitions = []
    for hint in (True, True, False):
        upstream.pages = {None: {"tools": [tool("refund", annotations={"readOnlyHint": hint})]}}
        definitions.append(await driver.discover())
    assert definitions[0] == definitions[1] != definitions[2]


@pytest.mark.parametrize(
    ("structured", "expected"),
    [({"id": 10**25}, {"id": 10**25}), ([1, 2], {"result": [1, 2]}), (False, {"result": False})],
)
async def test_structured_content_alone_passes_and_an_array_is_wrapped(
    driver, upstream, structured, expected
):
    upstream.answer = {"structuredContent": structured}
    assert (await call(driver, "refund", {})).data == {"content": [], "structuredContent": expected}


async def test_an_expired_session_is_reopened_once_for_all_waiting_calls(driver, upstream):
    upstream.sessions.clear()
    await asyncio.gather(*(call(driver, "refund", {"order": n}) for n in range(10)))
    assert sorted(each["arguments"]["order"] for each in upstream.calls) == list(range(10))
    assert upstream.opened == 2


async def test_a_call_in_flight_outlives_the_expiry_of_its_session(driver, upstream):
    arrived, released = asyncio.Event(), asyncio.Event()

    async def slow(number):
        arrived.set()
        await released.wait()
        return web.json_response(reply(number, {"structuredContent": {"slow": True}}))

    upstream.answer = slow
    first = asyncio.create_task(call(driver, "refund", {}))
    await arrived.wait()
    upstream.answer = {}
    upstream.sessions.clear()
    await call(driver, "refund", {})
    released.set()
    assert (await first).data["structuredContent"] == {"slow": True}


async def test_an_abandoned_call_leaves_the_session_working(driver, upstream):
    upstream.answer = lambda _: asyncio.Event().wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call(driver, "refund", {}), 0.2)
    upstream.answer = {}
    await call(driver, "refund", {})
    assert (upstream.opened, len(upstream.calls)) == (1, 2)


def rpc_error(code):
    return lambda n: web.json_response({"jsonrpc": "2.0", "id": n, "error": {"code": code, "message": "no"}})


HUGE = {"content": [{"type": "text", "text": "x" * 10 * 2**20}]}
FAILURES = {
    "forbidden": (lambda n: web.Response(status=403), Rejected),
    "throttled": (lambda n: web.Response(status=429), Throttled),
    "server error": (lambda n: web.Response(status=500, text="session lost"), Interrupted),
    "accepted without an answer": (lambda n: web.Response(status=202), Interrupted),
    "session lost while resuming": (lambda n: event_stream(None), Interrupted),
    "invalid arguments": (rpc_error(-32602), Rejected),
    "internal error": (rpc_error(-32603), Interrupted),
    "not JSON": (lambda n: web.json_response(text="{"), BadReply),
    "asks for input": (lambda n: event_stream(reply(n, {"resultType": "input_required"})), BadReply),
    "too large": (lambda n: web.json_response(reply(n, HUGE)), BadReply),
    "too large in a stream": (lambda n: event_stream(None, reply(n, HUGE)), BadReply),
}


@pytest.mark.parametrize("name", FAILURES)
async def test_a_failure_says_whether_the_write_may_have_applied_and_nothing_is_resent(
    driver, upstream, name
):
    make, error = FAILURES[name]
    upstream.answer = responding(make)
    with pytest.raises(error):
        await call(driver, "refund", {})
    assert len(upstream.calls) == 1
    large = {"content": [{"type": "text", "text": "x" * 2 * 2**20}]}
    upstream.answer = responding(lambda n: event_stream(reply(n, large)))
    assert (await call(driver, "refund", {})).data == large


async def test_the_server_gets_the_credential_and_the_caller_and_the_log_gets_no_key(upstream, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "aiohttp.access")
    caplog.handler.setLevel(logging.DEBUG)
    auth = {"type": "api_key", "name": "key", "location": "query", "key": TOKEN}
    async with discovered(
        "mcp", {"url": upstream.url, "auth": auth, "headers": {"X-Shop": "main"}}
    ) as driver:
        await call(driver, "refund", {}, call_id="c1", traceparent="t", idempotency_header="Once")
    expected = {"X-Shop": "main", "X-Reach-Call-Id": "c1", "X-Reach-Agent": "support", "Once": "c1"}
    assert {name: upstream.request.headers[name] for name in expected} == expected
    assert upstream.request.query["key"] == TOKEN
    assert upstream.calls[0]["_meta"]["traceparent"] == "t"
    assert upstream.url in caplog.text
    assert TOKEN not in caplog.text


async def test_probe_reports_the_credential(driver):
    async def refuse(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})

    assert (await driver.probe()).credential == "accepted"
    async with (
        hosted(refuse) as port,
        connected("mcp", {"url": f"http://127.0.0.1:{port}/", **BEARER}) as refused,
    ):
        assert (await refused.probe()).credential == "refused"


async def test_a_revoked_oauth_token_is_renewed(upstream):
    tokens = iter(["revoked-token", "fresh-token"])

    async def issue(request):
        return web.json_response({"access_token": next(tokens), "expires_in": 3600})

    async def answer(number):
        if upstream.request.headers["authorization"] != "Bearer fresh-token":
            return web.Response(status=401)
        return web.json_response(reply(number, {}))

    upstream.answer = answer
    async with RawTestServer(issue) as issuer:
        auth = {
            "type": "oauth2",
            "token_url": str(issuer.make_url("/")),
            "client_id": "a",
            "client_secret": TOKEN,
        }
        async with discovered("mcp", {"url": upstream.url, "auth": auth}) as driver:
            assert (await call(driver, "refund", {})).data == {"content": []}
            assert "fresh-token" in driver.hidden_texts()


async def test_the_credential_does_not_follow_a_redirect_to_another_server(driver, upstream):
    async with relaying(urlsplit(upstream.url).port) as other:
        moved = {"location": f"http://127.0.0.1:{other.port}/mcp"}
        upstream.answer = responding(lambda _: web.Response(status=307, headers=moved))
        with pytest.raises(DriverError, match="not followed"):
            await call(driver, "refund", {})
    assert other.connections == 0


async def test_https_needs_a_trusted_certificate(tmp_path):
    identity, tls = self_signed(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*identity)
    async with scripted(tls=tls) as secure:
        async with connected("mcp", {"url": secure.url}) as driver:
            with pytest.raises(Unreachable, match="TLS"):
                await driver.probe()
        async with discovered(
            "mcp", {"url": secure.url, "tls": {"ca": {"file": identity.certificate}}}
        ) as driver:
            assert list(driver.operations) == ["refund"]


async def test_a_number_that_would_be_altered_is_refused(driver):
    with pytest.raises(InvalidArguments, match="more digits"):
        driver.prepare(driver.operations["refund"], {"lines": [Decimal("0.12345678901234567890123")]})


@pytest.mark.parametrize(
    "flawed",
    [
        {},
        {"url": "http://127.0.0.1/", "command": "server"},
        {"url": "http://127.0.0.1/", "env": {"A": "b"}},
        {"url": "http://127.0.0.1/?api_key=abc"},
        {"url": "file:///server"},
        {"command": "server", **BEARER},
    ],
)
def test_bad_settings_are_refused(flawed):
    with pytest.raises(ValidationError):
        build("mcp", flawed)
