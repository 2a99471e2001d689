"""The http driver's contract, and how it reads replies and failures."""

import asyncio
import base64
import gzip
import tracemalloc
import zlib
from email.utils import formatdate
from time import time

import pytest
from aiohttp import web

from connectors import BadReply, Forbidden, Host, Interrupted, Rejected, Result, Throttled, jsontext
from tests.support.contract import Call, DriverContract, Target, build, call, connected, prepare
from tests.support.http_upstream import operation, upstream_server

TOKEN = "tok/en+0123456789"
OPERATIONS = [
    operation("get_order", "GET /orders/{id}", ["id"]),
    operation("refund", "POST /orders/{id}/refunds", ["id"], ["amount"]),
]
ORDER = {"id": "42"}


@pytest.fixture
async def upstream():
    async with upstream_server() as server:
        yield server


def settings(port, **more):
    auth = {"type": "bearer", "token": TOKEN}
    return {
        "url": f"http://127.0.0.1:{port}/v1",
        "auth": auth,
        "allowed_paths": ["/orders/*", "/notes/*"],
        **more,
    }


@pytest.fixture
async def shop(upstream):
    async with connected("http", settings(upstream.port, max_reply_bytes=100_000), OPERATIONS) as driver:
        yield driver


class TestContract(DriverContract):
    kind = "http"

    @pytest.fixture
    def target(self, upstream):
        return Target(
            port=upstream.port,
            settings=settings,
            secrets=[TOKEN],
            operations=OPERATIONS,
            read=Call("http.get", {"path": "/notes//1?a=b"}, resources=["path:/notes/1"]),
            write=lambda n: Call("refund", {"id": "42", "amount": n}),
            written=lambda: sum(seen.method == "POST" for seen in upstream.seen),
        )


async def test_the_upstream_learns_who_is_calling(shop, upstream):
    trace = f"00-{'a' * 32}-{'b' * 16}-01"
    who = {"agent": "客服", "on_behalf_of": "buyer@example.com\r\nX-Admin: 100%"}
    await call(
        shop, "refund", ORDER, call_id="c1", traceparent=trace, idempotency_header="Idempotency-Key", **who
    )
    headers = upstream.last.headers
    assert headers["X-Reach-Call-Id"] == headers["Idempotency-Key"] == "c1"
    assert headers["X-Reach-Agent"] == "%E5%AE%A2%E6%9C%8D"
    assert headers["X-Reach-On-Behalf-Of"] == "buyer@example.com%0D%0AX-Admin:%20100%25"
    assert headers["traceparent"] == trace
    assert "X-Admin" not in headers


async def test_cookies_do_not_pass_from_call_to_call(shop, upstream):
    upstream.reply(Set_Cookie="session=1")
    await call(shop, "get_order", ORDER)
    await call(shop, "get_order", ORDER)
    assert "Cookie" not in upstream.last.headers


@pytest.mark.parametrize(
    ("status", "content_type", "body", "data"),
    [
        (204, "application/json", b"", None),
        (200, "application/json", b"", None),
        (200, "application/json", b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        (200, "application/json", b"not json", "not json"),
        (200, "text/plain", b'{"a": 1}', {"a": 1}),
        (200, "text/plain", b"0042", "0042"),
        (200, "text/html", b"<p>hi</p>", "<p>hi</p>"),
        (200, "application/xml", b"<a>1</a>", "<a>1</a>"),
        (200, "text/plain; charset=GBK", "订单".encode("gbk"), "订单"),
        (200, "application/json; charset=gb2312", '["镕"]'.encode("gbk"), ["镕"]),
        (200, "image/png", b"\x89PNG\0", {"content_type": "image/png", "base64": "iVBORwA="}),
        (
            200,
            "text/plain; charset=nope",
            b"\xff",
            {"content_type": "text/plain; charset=nope", "base64": "/w=="},
        ),
        (200, "application/json", b"[%d, %d]" % (10**18 + 1, 10**24 + 1), [10**18 + 1, 10**24 + 1]),
    ],
)
async def test_any_reply_becomes_json(shop, upstream, status, content_type, body, data):
    upstream.reply(body, status, Content_Type=content_type)
    assert await call(shop, "get_order", ORDER) == Result(data)


async def test_a_credential_is_removed_from_bytes_before_they_become_base64(shop, upstream):
    upstream.reply(b"\xff" + TOKEN.encode())
    assert base64.b64decode((await call(shop, "get_order", ORDER)).data["base64"]) == b"\xff[redacted]"


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ],
)
async def test_a_compressed_reply_is_decompressed(shop, upstream, coding, compress):
    data = list(range(15_000))
    upstream.reply(compress(jsontext.dumps(data)), Content_Encoding=coding, Content_Type="application/json")
    assert (await call(shop, "get_order", ORDER)).data == data


async def test_a_reply_may_fill_the_limit_exactly(shop, upstream):
    upstream.reply(b"x" * 100_000)
    assert len((await call(shop, "get_order", ORDER)).data) == 100_000


@pytest.mark.parametrize(
    ("body", "coding", "cause"),
    [
        (b"x" * 100_001, "identity", "larger than the limit of 100000"),
        (gzip.compress(b"x" * 100_001), "gzip", "larger than the limit"),
        (gzip.compress(b"some text")[:-6], "gzip", "cannot be decompressed"),
        (b"plain", "gzip", "cannot be decompressed"),
        (b"plain", "br", "compressed with br"),
    ],
    ids=range(5),
)
async def test_an_unusable_reply_fails_a_read_but_not_a_write(shop, upstream, body, coding, cause):
    upstream.reply(body, Content_Encoding=coding)
    with pytest.raises(BadReply, match=cause):
        await call(shop, "get_order", ORDER)
    assert await call(shop, "refund", ORDER) == Result(None, partial=True)


async def test_a_huge_reply_is_never_held_in_memory(shop, upstream):
    bomb = gzip.compress(bytes(30_000_000))

    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(1000):
            await response.write(bytes(30_000))

    tracemalloc.start()
    try:
        for answer in (endless, lambda _: web.Response(body=bomb, headers={"Content-Encoding": "gzip"})):
            upstream.answer = answer
            with pytest.raises(BadReply):
                await call(shop, "get_order", ORDER)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


async def test_a_reply_that_breaks_off(shop, upstream):
    async def half(request):
        response = web.StreamResponse(headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"{")
        request.transport.close()
        return response

    upstream.answer = half
    with pytest.raises(Interrupted):
        await call(shop, "get_order", ORDER)
    assert await call(shop, "refund", ORDER) == Result(None, partial=True)


async def test_a_refusal_is_explained_without_the_credential(shop, upstream):
    echoed = TOKEN.replace("/", "\\/")
    upstream.reply(f'{{"error": "no such order", "saw": "{echoed}"}}'.encode(), 404)
    with pytest.raises(Rejected) as raised:
        await call(shop, "get_order", ORDER)
    body = {"error": "no such order", "saw": "[redacted]"}
    assert raised.value.details == {"upstream_status": 404, "upstream_body": body}


async def test_a_long_explanation_is_cut_without_leaving_half_a_credential(shop, upstream):
    upstream.reply(b"x" * 3990 + TOKEN.encode() + b"y" * 500_000, 400)
    with pytest.raises(Rejected) as raised:
        await call(shop, "get_order", ORDER)
    assert raised.value.details["upstream_body"] == "x" * 3990 + "[redacted]…"


@pytest.mark.parametrize(("status", "kind"), [(429, Throttled), (503, Interrupted), (408, Interrupted)])
async def test_transient_failures_say_how_long_to_wait(shop, upstream, status, kind):
    for header, seconds in [
        ("7", 7),
        (formatdate(time() + 600, usegmt=True), 600),
        ("nan", None),
        ("soon", None),
    ]:
        upstream.reply(status=status, Retry_After=header)
        with pytest.raises(kind) as raised:
            await call(shop, "refund", ORDER)
        assert raised.value.retry_after == (seconds and pytest.approx(seconds, rel=0.2))
        assert raised.value.details["upstream_status"] == status
    assert len(upstream.seen) == 4


@pytest.mark.parametrize("name", ["http.post", "http.put", "http.patch", "http.delete"])
async def test_a_write_is_not_sent_again_after_a_drop_or_a_timeout(shop, upstream, name):
    await call(shop, "get_order", ORDER)  # Libraries resend on a connection that they have used before.

    def drop(request):
        request.transport.abort()
        return web.Response()

    upstream.answer = drop
    with pytest.raises(Interrupted):
        await call(shop, name, {"path": "/notes/1"})
    arrived = asyncio.Event()
    upstream.answer = lambda _: arrived.set() or asyncio.sleep(60)
    waiting = asyncio.create_task(call(shop, name, {"path": "/notes/2"}))
    await arrived.wait()
    waiting.cancel()
    upstream.reply()
    await call(shop, "get_order", ORDER)
    assert [seen.path for seen in upstream.seen[1:-1]] == ["/v1/notes/1", "/v1/notes/2"]


def redirect_once(upstream, location, status=302):
    moved = web.Response(status=status, headers={"Location": location})
    upstream.answer = lambda _: moved if len(upstream.seen) == 1 else web.json_response("arrived")


@pytest.mark.parametrize("location", ["/v1/notes/2?a=b", "../notes/2?a=b&shop=other", "{url}/v1/notes/2?a=b"])
async def test_a_read_follows_a_redirect_inside_the_allowed_paths(upstream, location):
    redirect_once(upstream, location.format(url=upstream.url))
    async with connected("http", settings(upstream.port, params={"shop": "main"}), OPERATIONS) as driver:
        assert (await call(driver, "get_order", ORDER)).data == "arrived"
    assert upstream.last.target == "/v1/notes/2?a=b&shop=main"
    assert upstream.last.headers["Authorization"] == f"Bearer {TOKEN}"


async def test_a_declared_read_may_be_redirected_to_its_own_path(upstream):
    redirect_once(upstream, "/v1/orders/42/", 301)
    async with connected("http", settings(upstream.port, allowed_paths=[]), OPERATIONS) as driver:
        assert (await call(driver, "get_order", ORDER)).data == "arrived"


@pytest.mark.parametrize(
    "location",
    ["/v1/admin", "/notes/1", "/v1/notes/%2e%2e/admin", "/v1/orders/7", "{other}/v1/notes/1", "", "//["],
)
async def test_no_other_redirect_is_followed(shop, upstream, location):
    async with upstream_server() as other:
        redirect_once(upstream, location.format(other=other.url))
        with pytest.raises(BadReply, match="redirected"):
            await call(shop, "http.get", {"path": "/notes/1"})
        assert (len(upstream.seen), other.seen) == (1, [])


async def test_a_redirect_loop_ends(shop, upstream):
    upstream.reply(status=302, Location="/v1/notes/1")
    with pytest.raises(BadReply, match="more than 5"):
        await call(shop, "get_order", ORDER)


@pytest.mark.parametrize(
    ("status", "kind"), [(302, BadReply), (303, BadReply), (307, Rejected), (308, Rejected)]
)
async def test_a_redirect_never_sends_a_write_again(shop, upstream, status, kind):
    redirect_once(upstream, "/v1/notes/1", status)
    with pytest.raises(kind):
        await call(shop, "refund", ORDER)
    assert len(upstream.seen) == 1


@pytest.mark.parametrize(("status", "credential"), [(200, "untested"), (404, "untested"), (401, "refused")])
async def test_probe_claims_no_more_than_it_saw(shop, upstream, status, credential):
    upstream.reply(status=status)
    assert (await shop.probe()).credential == credential
    assert [(seen.method, seen.target) for seen in upstream.seen] == [("HEAD", "/v1")]


async def test_requests_go_through_the_connectors_proxy(upstream):
    async with upstream_server() as proxy:
        address = f"http://gateway:proxy-password@127.0.0.1:{proxy.port}"
        async with connected("http", settings(upstream.port, proxy=address), OPERATIONS) as driver:
            await call(driver, "get_order", ORDER)
    assert (proxy.last.target, upstream.seen) == (f"{upstream.url}/v1/orders/42", [])
    assert proxy.last.headers["Proxy-Authorization"].removeprefix("Basic ") in driver.hidden_texts()
    assert "proxy-password" not in driver.settings.address()


async def test_the_guard_judges_the_target_behind_a_proxy(upstream):
    async with upstream_server() as proxy:
        given = settings(upstream.port, proxy=proxy.url)
        async with connected("http", given, OPERATIONS, host_refusing("127.0.0.2")) as driver:
            await call(driver, "get_order", ORDER)
        given["url"] = f"http://127.0.0.2:{upstream.port}"
        async with connected("http", given, OPERATIONS, host_refusing("127.0.0.2")) as driver:
            with pytest.raises(Forbidden):
                await call(driver, "get_order", ORDER)
    assert len(proxy.seen) == 1


def host_refusing(refused):
    class Refusing(Host):
        def check_address(self, text):
            if text == refused:
                raise Forbidden("refused")

    return Refusing()


async def test_another_server_is_used_only_once_an_admin_has_entered_it(upstream):
    upload = operation("upload", "POST /files", server="uploads")
    with pytest.raises(Forbidden, match="'uploads'"):
        prepare(build("http", settings(upstream.port), [upload]), "upload", {})
    async with upstream_server() as other:
        given = settings(upstream.port, servers={"uploads": f"{other.url}/v2"})
        async with connected("http", given, [upload]) as driver:
            await call(driver, "upload", {})
    assert (other.last.target, upstream.seen) == ("/v2/files", [])
    assert other.url in driver.settings.address()
