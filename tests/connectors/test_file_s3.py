"""Replies that a healthy S3 server does not give, from a scripted one."""

from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from connectors import BadReply, Interrupted, Rejected, TargetChanged, Throttled, Unreachable
from tests.support.contract import call, connected

WRITE = {"path": "a.json", "content": "x"}


@pytest.fixture
async def s3():
    replies, requests = [], []

    async def answer(request):
        requests.append(request)
        return replies.pop(0)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with Server(app, host="127.0.0.1") as server:
        keys = {"access_key_id": "id", "secret_access_key": "secret", "session_token": "token"}
        settings = {"root": "s3://shop", "endpoint": f"http://127.0.0.1:{server.port}", **keys}
        async with connected("file", settings) as driver:
            yield SimpleNamespace(driver=driver, replies=replies, requests=requests)


def failure(status, code, **headers):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>", headers=headers)


def page(keys, token=""):
    about = "<Size>0</Size><LastModified>2026-01-02T03:04:05.678Z</LastModified>"
    items = "".join(f"<Contents><Key>{key}</Key>{about}</Contents>" for key in keys)
    more = f"<NextContinuationToken>{token}</NextContinuationToken><EncodingType>url</EncodingType>"
    return web.Response(text=f"<ListBucketResult>{items}{more}</ListBucketResult>")


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [(503, "SlowDown", Throttled), (500, "InternalError", Interrupted), (307, "TemporaryRedirect", Rejected)],
)
async def test_a_write_is_neither_retried_nor_redirected(s3, status, code, error):
    s3.replies.append(failure(status, code, Location="/elsewhere"))
    with pytest.raises(error, match=code):
        await call(s3.driver, "file.write", WRITE)
    [request] = s3.requests
    assert (request.content_type, request.headers["x-amz-security-token"]) == ("application/json", "token")
    assert "x-amz-security-token" in request.headers["authorization"]


@pytest.mark.parametrize(("name", "payload"), [("file.write", WRITE), ("file.delete", {"path": "a"})])
async def test_an_approved_change_is_conditional(s3, name, payload):
    s3.replies += [web.Response(headers={"ETag": '"v1"'}), failure(412, "PreconditionFailed")]
    with pytest.raises(TargetChanged):
        await call(s3.driver, name, payload, approved_preview={"version": '"v1"'})
    assert s3.requests[-1].headers["if-match"] == '"v1"'


async def test_a_failed_check_means_that_nothing_was_deleted(s3):
    s3.replies.append(web.Response(status=500))
    with pytest.raises(Unreachable):
        await call(s3.driver, "file.delete", {"path": "a"})
    assert [request.method for request in s3.requests] == ["HEAD"]


async def test_listing_follows_tokens_and_skips_keys_that_are_no_paths(s3):
    s3.replies += [page(["a+b%2B", "b/", "b//c", "b/../c"], "t/1="), page([], "t2"), page(["z"], "t2")]
    entries = (await call(s3.driver, "file.list", {"recursive": True})).data["entries"]
    assert [entry["path"] for entry in entries] == ["a b+", "z"]
    assert entries[0]["modified"] == "2026-01-02T03:04:05+00:00"
    assert [request.query.get("continuation-token") for request in s3.requests] == [None, "t/1=", "t2"]


@pytest.mark.parametrize(
    ("name", "payload"),
    [("file.list", {}), ("file.read", {"path": "a", "limit": 10})],
    ids=["not S3", "too long"],
)
async def test_an_unusable_reply(s3, name, payload):
    s3.replies.append(web.Response(text="<html>Welcome to our site</html>"))
    with pytest.raises(BadReply):
        await call(s3.driver, name, payload)
