import asyncio
import gc
import re
import threading

import grpc
import jsonschema_rs
import pytest
from pydantic import ValidationError

from connectors import (
    BadReply,
    Interrupted,
    InvalidArguments,
    Misconfigured,
    Rejected,
    Result,
    Throttled,
    Unreachable,
)
from tests.support.contract import Call, DriverContract, Target, build, call, connected, declared, prepare
from tests.support.discovery import discovered
from tests.support.grpc_shop import TOKEN, Shop, compile_shop
from tests.support.loopback_tls import self_signed
from tests.support.servers import free_port

ECHO, FAIL, PAD = (f"shop-v1-Orders-{name}" for name in ("Echo", "Fail", "Pad"))
OPERATIONS = [
    declared("grpc", name.lower(), effect, {"method": f"shop.v1.Orders/{name}"})
    for name, effect in (("Echo", "read"), ("Refund", "write"), ("Fail", "read"), ("Watch", "read"))
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("shop")).serving() as running:
        yield running


@pytest.fixture
async def orders(shop):
    async with discovered("grpc", shop.settings()) as driver:
        yield driver


async def discover(settings):
    async with connected("grpc", settings) as driver:
        return await driver.discover()


class TestContract(DriverContract):
    kind = "grpc"

    @pytest.fixture
    def target(self, shop):
        return Target(
            port=shop.port,
            settings=lambda port: shop.settings(port=port),
            secrets=[TOKEN],
            operations=OPERATIONS,
            read=Call("echo", {"order_id": 1}),
            write=lambda n: Call("refund", {"order_id": n}),
            written=lambda: len(shop.refunds),
        )


async def test_unary_methods_become_high_risk_writes_with_valid_names(orders):
    found = await orders.discover()
    assert len(found) == 5
    assert found == await orders.discover()
    for name, operation in found.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert (operation["effect"], operation["risk"], operation["tags"]) == ("write", "high", [])
        jsonschema_rs.validator_for(operation["input"], offline=True)
    hints = {"idempotency_level": "NO_SIDE_EFFECTS"}
    assert found[ECHO]["binding"] == {"method": "shop.v1.Orders/Echo", "annotations": hints}
    assert (await orders.probe()).warnings[0] == "shop.v1.Orders/Watch streams, so it is left out."


async def test_every_kind_of_field_makes_the_round_trip(orders):
    blank = {"order_id": 0, "note": "", "state": "STATE_UNSPECIFIED", "lines": [], "stock": {}}
    blank |= {"signature": "", "weight": 0.0}
    order = {
        "order_id": 2**64 - 1,
        "note": "加急",
        "state": "PAID",
        "lines": [{"sku": "A-1", "cents": -(2**63)}],
        "stock": {"-7": 2**53 + 1},
        "signature": "AP/+",
        "parent": blank | {"parent": blank | {"order_id": 7}},
        "card": "visa",
        "placed": "2030-01-31T09:00:00Z",
        "lead_time": "1.500s",
        "extra": {"tags": ["a", None, True]},
        "points": 2**62 + 1,
        "attachment": {"@type": "type.googleapis.com/shop.v1.Failure", "code": "x"},
        "gift": False,
        "weight": 0.1,
    }
    assert (await call(orders, ECHO, order)).data == order
    assert (await call(orders, ECHO, {})).data == blank


@pytest.mark.parametrize(
    "spelling",
    [
        {"orderId": 1},
        {"order_id": "1"},
        {"order_id": -1},
        {"state": 1},
        {"note": None},
        {"stock": {"07": 1}},
        {"signature": "not base64!"},
        {"parent": {"lines": [{"price": 1}]}},
    ],
)
async def test_a_value_has_one_spelling(orders, spelling):
    with pytest.raises(jsonschema_rs.ValidationError):
        prepare(orders, ECHO, spelling)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [({"card": "a", "voucher": "b"}, "oneof"), ({"placed": "today"}, "placed"), ({"gone": 1}, "gone")],
)
async def test_arguments_that_do_not_fit_are_not_sent(shop, payload, cause):
    before = len(shop.refunds)
    async with connected("grpc", shop.settings(), OPERATIONS) as driver:
        with pytest.raises(InvalidArguments, match=cause):
            await call(driver, "refund", payload)
        with pytest.raises(Misconfigured, match="no unary method"):
            await call(driver, "watch", {})
    assert len(shop.refunds) == before


async def test_the_server_learns_who_calls_and_no_proxy_is_used(shop, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_grpc_proxy", "")
    async with connected("grpc", shop.settings(metadata={"X-Shop": "main"}), OPERATIONS) as driver:
        await call(driver, "echo", {}, call_id="c1", agent="客服", traceparent="t", idempotency_header="Once")
    expected = {"x-shop": "main", "x-reach-call-id": "c1", "traceparent": "t", "once": "c1"}
    assert expected.items() <= shop.metadata.items()
    assert shop.metadata["x-reach-agent"] == "%E5%AE%A2%E6%9C%8D"


@pytest.mark.parametrize(
    ("code", "for_a_write", "for_a_read"),
    [
        ("NOT_FOUND", Rejected, Rejected),
        ("FAILED_PRECONDITION", Rejected, Rejected),
        ("UNAVAILABLE", Interrupted, Interrupted),
        ("INTERNAL", Interrupted, Interrupted),
        ("RESOURCE_EXHAUSTED", Interrupted, Throttled),
    ],
)
async def test_a_status_says_whether_the_call_may_have_applied(shop, orders, code, for_a_write, for_a_read):
    before = shop.failures
    orders.operations["fail"] = OPERATIONS[2]
    for name, error in ((FAIL, for_a_write), ("fail", for_a_read)):
        with pytest.raises(error, match="库存不足") as raised:
            await call(orders, name, {"code": code})
        assert raised.value.details == {"upstream_code": code}
    assert shop.failures == before + 2


async def test_a_reply_is_bounded(orders):
    assert len((await call(orders, PAD, {"value": 5 * 2**20})).data) == 5 * 2**20
    with pytest.raises(BadReply, match="10 MiB"):
        await call(orders, PAD, {"value": 10 * 2**20})


async def test_a_write_has_succeeded_though_its_reply_cannot_be_read(shop, tmp_path):
    async def garble(request, context):
        return b"\xff"

    server, methods = (
        grpc.aio.server(),
        dict.fromkeys(("Echo", "Refund"), grpc.unary_unary_rpc_method_handler(garble)),
    )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop.v1.Orders", methods)])
    settings = shop.settings(
        port=server.add_insecure_port("127.0.0.1:0"), descriptor_set=str(compile_shop(tmp_path))
    )
    await server.start()
    try:
        async with connected("grpc", settings, OPERATIONS) as driver:
            assert await call(driver, "refund", {"order_id": 1}) == Result(None, partial=True)
            with pytest.raises(BadReply):
                await call(driver, "echo", {"order_id": 1})
    finally:
        await server.stop(0)


async def test_both_versions_of_reflection_give_the_same(shop, tmp_path):
    with Shop(tmp_path).serving("v1") as newer:
        assert await discover(newer.settings()) == await discover(shop.settings())


async def test_a_descriptor_set_stands_in_for_reflection_and_brings_its_comments(tmp_path):
    with Shop(tmp_path).serving(None) as silent:
        with pytest.raises(Misconfigured, match="descriptor_set"):
            await discover(silent.settings())
        settings = silent.settings(descriptor_set=str(compile_shop(tmp_path, "--include_source_info")))
        async with discovered("grpc", settings) as driver:
            echo = (await driver.discover())[ECHO]
            assert (await call(driver, ECHO, {"order_id": 5})).data["order_id"] == 5
    assert echo["description"] == "Returns the order | as `given`; <script> stays text."
    assert echo["input"]["properties"]["order_id"]["description"] == "The order's number."


@pytest.mark.parametrize("content", [b'syntax = "proto3";', b""])
async def test_a_file_that_is_no_descriptor_set_is_named(shop, tmp_path, content):
    (tmp_path / "shop.proto").write_bytes(content)
    with pytest.raises(Misconfigured, match=r"shop\.proto cannot be used"):
        await discover(shop.settings(descriptor_set=str(tmp_path / "shop.proto")))


async def test_a_restarted_server_is_reached_again(tmp_path):
    shop = Shop(tmp_path)
    shop.port = free_port()
    async with connected("grpc", shop.settings(), OPERATIONS) as driver:
        for number in (1, 2):
            with pytest.raises(Unreachable):
                await call(driver, "refund", {})
            with shop.serving():
                await call(driver, "refund", {"order_id": number})
            await asyncio.sleep(0.3)
    assert [order.order_id for order in shop.refunds] == [1, 2]


async def test_a_draining_server_still_answers_a_write_in_flight(tmp_path):
    shop, arrived, released = Shop(tmp_path), threading.Event(), threading.Event()
    shop.refund = lambda request, context: (arrived.set(), released.wait(20), b"")[-1]
    with shop.serving():
        async with connected("grpc", shop.settings(), OPERATIONS) as driver:
            refund = asyncio.create_task(call(driver, "refund", {}))
            await asyncio.to_thread(arrived.wait, 20)
            shop.server.stop(20)
            await asyncio.sleep(0.3)
            with pytest.raises(Unreachable):
                await call(driver, "echo", {})
            gc.collect()
            released.set()
            assert (await refund).data == {}


async def test_tls_checks_the_servers_name_and_can_show_a_client_certificate(tmp_path):
    ours, theirs = (self_signed(tmp_path, name) for name in ("gateway", "localhost"))
    credentials = grpc.ssl_server_credentials([theirs.pem()[::-1]], ours.pem()[0], True)
    authority = {"ca": {"file": theirs.certificate}}
    identity = {"certificate": {"file": ours.certificate}, "key": {"file": ours.key}}
    with Shop(tmp_path).serving(credentials=credentials) as secure:
        right = secure.settings(host="localhost", security="tls", tls=authority | identity)
        assert ECHO in await discover(right)
        for flaw in ({"host": "127.0.0.1"}, {"tls": identity}, {"tls": authority}, {"tls": None}):
            with pytest.raises(Unreachable):
                await discover(right | flaw)


@pytest.mark.parametrize(
    "flaw", [{"host": "unix:/run/x"}, {"host": "127.0.0.1:50051"}, {"metadata": {"grpc-timeout": "1"}}]
)
def test_bad_settings_are_refused(flaw):
    assert build("grpc", {"host": "::1"}).settings.address() == "grpcs://[::1]:443"
    with pytest.raises(ValidationError):
        build("grpc", {"host": "127.0.0.1"} | flaw)
