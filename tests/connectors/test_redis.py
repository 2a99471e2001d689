import asyncio
from pathlib import Path

import pytest
from pydantic import ValidationError

from connectors import BadReply, Interrupted, Misconfigured, Rejected, TargetChanged, Unreachable
from connectors.redis.settings import RedisSettings
from tests.support.contract import Call, DriverContract, Target, build, call, connected, context, prepare
from tests.support.redis_server import PASSWORD, redis_server, redis_url
from tests.support.relay import relaying


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def client(server):
    server.client.flushdb()
    return server.client


def settings(port, **changes):
    return {"url": redis_url(port), "prefix": "shop:", **changes}


@pytest.fixture
async def driver(server, client):
    async with connected("redis", settings(server.port)) as driver:
        yield driver


async def data(driver, verb, **payload):
    return (await call(driver, f"redis.{verb}", payload)).data


async def preview(driver, verb, **payload):
    return await driver.preview(prepare(driver, f"redis.{verb}", payload), context())


class TestContract(DriverContract):
    kind = "redis"

    @pytest.fixture
    def target(self, server, client):
        client.set("shop:greeting", "hello")
        return Target(
            port=server.port,
            settings=settings,
            secrets=[PASSWORD],
            read=Call("redis.get", {"key": "greeting"}, resources=["key:greeting"]),
            write=lambda n: Call("redis.list_push", {"key": "log", "values": [n]}, resources=["key:log"]),
            written=lambda: client.llen("shop:log"),
            state=lambda: {key: client.dump(key) for key in client.scan_iter()},
        )


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("你好\r\n", "你好\r\n"),
        ("", ""),
        (True, "true"),
        (10**24, str(10**24)),
        ({"a": [None]}, '{"a":[null]}'),
    ],
)
async def test_a_value_is_stored_as_text(driver, client, given, stored):
    assert await data(driver, "set", key="k", value=given) == {"stored": True}
    assert client.get("shop:k") == stored.encode()
    assert await data(driver, "get", key="k") == {"value": stored, "ttl": None}


async def test_strings(driver, client):
    assert await data(driver, "get", key="k") == {"value": None, "ttl": None}
    await data(driver, "set", key="k", value="first", ttl=500.0)
    assert await data(driver, "set", key="k", value="second", if_absent=True) == {"stored": False}
    assert await data(driver, "get", key="k") == {"value": "first", "ttl": pytest.approx(500, abs=60)}
    assert await data(driver, "expire", key="k", ttl=5000) == {"exists": True}
    assert client.ttl("shop:k") > 500
    assert await data(driver, "delete", key="k") == {"deleted": True}
    assert await data(driver, "delete", key="k") == {"deleted": False}


async def test_bytes_come_back_as_base64(driver, client):
    client.set("shop:k", b"\xff\x00")
    assert (await data(driver, "get", key="k"))["value"] == {"base64": "/wA="}


async def test_counters_are_exact(driver):
    assert await data(driver, "increment", key="n") == {"value": 1}
    assert await data(driver, "increment", key="n", by=2**63 - 2) == {"value": 2**63 - 1}
    with pytest.raises(Rejected, match="overflow"):
        await data(driver, "increment", key="n")


async def test_hashes(driver):
    assert await data(driver, "hash_set", key="h", fields={"名": "茶", "n": 2}) == {"added": 2}
    assert await data(driver, "hash_get", key="h") == {"fields": {"名": "茶", "n": "2"}, "next": None}
    assert await data(driver, "hash_delete", key="h", fields=["n", "x"]) == {"deleted": 1}
    assert (await data(driver, "hash_get", key="h", fields=["名", "n"]))["fields"] == {"名": "茶", "n": None}


async def test_lists(driver):
    assert await data(driver, "list_push", key="l", values=["b", "c"]) == {"length": 2}
    await data(driver, "list_push", key="l", values=["a"], side="left")
    assert await data(driver, "list_range", key="l", limit=2) == {
        "values": ["a", "b"],
        "length": 3,
        "next": 2,
    }
    assert (await data(driver, "list_range", key="l", start=-2))["values"] == ["b", "c"]
    assert (await data(driver, "list_range", key="l", start=-9, limit=1))["values"] == ["a"]
    assert await data(driver, "list_pop", key="l") == {"value": "a"}
    assert await data(driver, "list_pop", key="l", side="right") == {"value": "c"}
    assert await data(driver, "list_pop", key="none") == {"value": None}


async def test_streams(driver):
    ids = [(await data(driver, "stream_add", key="s", fields={"n": n}))["id"] for n in range(3)]
    first = await data(driver, "stream_read", key="s", limit=2)
    assert first == {"entries": [{"id": ids[n], "fields": {"n": str(n)}} for n in (0, 1)], "next": ids[1]}
    rest = await data(driver, "stream_read", key="s", after=first["next"], limit=1)
    assert ([entry["id"] for entry in rest["entries"]], rest["next"]) == (ids[2:], None)
    back = await data(driver, "stream_read", key="s", newest_first=True, after=ids[2])
    assert [entry["id"] for entry in back["entries"]] == [ids[1], ids[0]]


@pytest.mark.parametrize(
    ("verb", "payload", "part"), [("keys", {}, "keys"), ("hash_get", {"key": "0"}, "fields")]
)
async def test_paging_reaches_everything(driver, client, verb, payload, part):
    names = {str(n) for n in range(2500)}
    client.mset({f"shop:{name}": 1 for name in names - {"0"}})
    client.hset("shop:0", mapping=dict.fromkeys(names, 1))
    pages = [await call(driver, f"redis.{verb}", payload)]
    while pages[-1].partial:
        pages.append(await call(driver, f"redis.{verb}", payload | {"cursor": pages[-1].data["next"]}))
    assert len(pages) > 2
    assert {name for page in pages for name in page.data[part]} == names


async def test_a_prefix_is_text_and_not_a_pattern(server, client):
    client.mset({"店[a]*:x": 1, "店[a]*:?y": 1, "店a:other": 1, "店[a]b:other": 1})
    async with connected("redis", settings(server.port, prefix="店[a]*:")) as driver:
        assert (await data(driver, "keys"))["keys"] == ["?y", "x"]
        assert (await data(driver, "keys", prefix="?"))["keys"] == ["?y"]
        assert prepare(driver, "redis.keys", {"prefix": "cart:"}).resources == ("key:cart:*",)


async def test_line_breaks_in_a_key_stay_text(driver, client):
    await data(driver, "set", key="a\r\nb c", value="1")
    assert client.keys() == [b"shop:a\r\nb c"]


async def test_the_wrong_type_is_rejected_and_the_next_call_works(driver, client):
    client.rpush("shop:l", "x")
    with pytest.raises(Rejected, match="WRONGTYPE"):
        await data(driver, "get", key="l")
    assert (await data(driver, "list_range", key="l"))["values"] == ["x"]


async def test_replies_are_bounded(driver, client):
    client.set("shop:fits", "x" * 1_000_000)
    client.set("shop:big", "x" * 1_000_001)
    client.rpush("shop:l", *["x" * 400_000] * 3)
    for verb, key in (("get", "big"), ("list_range", "l")):
        with pytest.raises(BadReply, match="1000000 bytes"):
            await data(driver, verb, key=key)
    for _ in range(2):
        assert len((await data(driver, "get", key="fits"))["value"]) == 1_000_000
    assert (await preview(driver, "delete", key="big"))["before"][0]["size"] == 1_000_001


async def test_an_item_too_large_to_return_stays_in_its_list(driver, client):
    client.rpush("shop:l", "x" * 1_000_001)
    with pytest.raises(Rejected, match="Nothing was changed"):
        await data(driver, "list_pop", key="l")
    assert client.llen("shop:l") == 1


async def test_previews_show_before_and_after(driver, client):
    client.set("shop:k", "old")
    client.hset("shop:h", mapping={"a": "1", "b": "2"})
    assert await preview(driver, "set", key="k", value="newer") == {
        "columns": ["key", "type", "size", "value"],
        "before": [{"key": "k", "type": "string", "size": 3, "value": "old"}],
        "after": [{"key": "k", "type": "string", "size": 5, "value": "newer"}],
        "count": 1,
    }
    assert (await preview(driver, "set", key="k", value="x", if_absent=True))["count"] == 0
    removal = await preview(driver, "delete", key="h")
    assert (removal["before"], removal["after"]) == (
        [{"key": "h", "type": "hash", "size": 2, "value": None}],
        [],
    )
    change = await preview(driver, "hash_set", key="h", fields={"a": 9, "c": 3})
    assert change["before"] == [{"field": "a", "value": "1"}]
    assert change["after"] == [{"field": "a", "value": "9"}, {"field": "c", "value": "3"}]
    assert await preview(driver, "increment", key="n") is None


@pytest.mark.parametrize(
    ("verb", "payload", "command"),
    [
        ("set", {"value": "x"}, ("SET", "shop:k")),
        ("delete", {}, ("SET", "shop:k")),
        ("expire", {"ttl": 60}, ("SET", "shop:k")),
        ("hash_set", {"fields": {"a": "x"}}, ("HSET", "shop:k", "a")),
        ("hash_delete", {"fields": ["a"]}, ("HSET", "shop:k", "a")),
        ("list_pop", {}, ("LPUSH", "shop:k")),
    ],
)
async def test_an_approved_write_runs_only_on_what_was_previewed(driver, client, verb, payload, command):
    payload = payload | {"key": "k"}
    client.execute_command(*command, "seen")
    stale = await preview(driver, verb, **payload)
    client.execute_command(*command, "since")
    before = client.dump("shop:k"), client.ttl("shop:k")
    with pytest.raises(TargetChanged):
        await call(driver, f"redis.{verb}", payload, approved_preview=stale)
    assert (client.dump("shop:k"), client.ttl("shop:k")) == before
    await call(driver, f"redis.{verb}", payload, approved_preview=await preview(driver, verb, **payload))
    assert (client.dump("shop:k"), client.ttl("shop:k")) != before


async def test_a_change_between_the_check_and_the_write_is_noticed(server, client):
    client.set("shop:k", "seen")
    async with relaying(server.port) as relay, connected("redis", settings(relay.port)) as driver:
        approved = await preview(driver, "set", key="k", value="mine")
        relay.sent.clear()

        async def meddle():
            if b"GETRANGE" in relay.sent and b"MULTI" not in relay.sent:
                client.set("shop:k", "theirs")

        relay.cut_when = meddle
        with pytest.raises(TargetChanged):
            await call(driver, "redis.set", {"key": "k", "value": "mine"}, approved_preview=approved)
        assert b"EXEC" in relay.sent
    assert client.get("shop:k") == b"theirs"


@pytest.mark.parametrize(("after", "error", "left"), [(b"WATCH", Unreachable, 1), (b"EXEC", Interrupted, 0)])
async def test_a_broken_connection_says_whether_the_write_went_out(server, client, after, error, left):
    client.set("shop:k", "seen")
    async with relaying(server.port) as relay, connected("redis", settings(relay.port)) as driver:
        approved = await preview(driver, "delete", key="k")

        async def sent():
            return after in relay.sent

        relay.cut_when = sent
        with pytest.raises(error):
            await call(driver, "redis.delete", {"key": "k"}, approved_preview=approved)
    assert client.exists("shop:k") == left


async def test_a_connection_closed_while_idle_is_replaced(server, client):
    async with relaying(server.port) as relay, connected("redis", settings(relay.port)) as driver:
        await data(driver, "increment", key="n")
        relay.drop_connections()
        await asyncio.sleep(0.05)
        assert await data(driver, "increment", key="n") == {"value": 2}


async def test_a_cancelled_call_does_not_hand_its_reply_to_the_next(server, client):
    client.mset({"shop:a": "A", "shop:b": "B"})
    async with (
        relaying(server.port) as relay,
        connected("redis", settings(relay.port, pool_size=1)) as driver,
    ):
        slow = asyncio.create_task(data(driver, "get", key="a"))

        async def cancel():
            if b"shop:a" in relay.sent:
                slow.cancel()

        relay.cut_when = cancel
        await asyncio.wait([slow])
        assert slow.cancelled()
        assert (await data(driver, "get", key="b"))["value"] == "B"
        assert driver.pool() == (0, 1)


async def test_many_calls_share_a_small_pool(server, client):
    async with (
        relaying(server.port) as relay,
        connected("redis", settings(relay.port, pool_size=3)) as driver,
    ):
        counts = await asyncio.gather(*(data(driver, "increment", key="n") for _ in range(200)))
        assert relay.connections == 3
    assert sorted(count["value"] for count in counts) == list(range(1, 201))


@pytest.mark.parametrize("credential", [":wrong", ""])
async def test_a_refused_credential(server, credential):
    async with connected("redis", {"url": redis_url(server.port, credential).removesuffix("/2")}) as driver:
        assert (await driver.probe()).credential == "refused"
        with pytest.raises(Misconfigured, match="password"):
            await data(driver, "increment", key="n")


async def test_a_limited_user_with_an_escaped_password(server, client):
    client.execute_command("ACL", "SETUSER", "reader", "on", ">p@ss/word", "~shop:*", "+@read", "+select")
    url = redis_url(server.port, "reader:p%40ss%2Fword")
    async with connected("redis", settings(server.port, url=url)) as driver:
        assert (await driver.probe()).credential == "accepted"
        with pytest.raises(Rejected, match="permissions"):
            await data(driver, "set", key="k", value="x")


@pytest.mark.parametrize(
    ("host", "trusted"), [("localhost", True), ("localhost", False), ("127.0.0.1", True)]
)
async def test_tls_checks_the_certificate_and_its_name(server, host, trusted):
    authority = await asyncio.to_thread(Path(server.certificate).read_text) if trusted else None
    url = redis_url(server.tls_port, scheme="rediss", host=host)
    async with connected("redis", {"url": url, "ca_certificate": authority}) as driver:
        if trusted and host == "localhost":
            assert (await driver.probe()).credential == "accepted"
        else:
            with pytest.raises(Unreachable, match="certificate"):
                await driver.probe()


async def test_a_url_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("CACHE_URL", redis_url(server.port))
    async with connected("redis", {"url": {"env": "CACHE_URL"}}) as driver:
        assert "no prefix" in (await driver.probe()).warnings[0]
    monkeypatch.setenv("CACHE_URL", "cache:6379")
    with pytest.raises(Misconfigured, match="redis://"):
        await build("redis", {"url": {"env": "CACHE_URL"}}).connect()


@pytest.mark.parametrize(
    "url",
    ["cache:6379", "unix:///run/redis", "redis://cache/x", "redis://cache?db=1", "redis://:hunter/2@cache"],
)
def test_a_bad_url_is_explained_without_being_quoted(url):
    with pytest.raises(ValidationError, match="write redis://") as raised:
        RedisSettings(url=url)
    assert "hunter" not in str(raised.value)
