import asyncio
from pathlib import Path
from uuid import uuid4

import pytest
from pydantic import ValidationError

from connectors import Forbidden, Interrupted, InvalidArguments, Misconfigured, Rejected, Unreachable
from connectors.queue.settings import QueueBinding, QueueSettings
from tests.support.contract import Call, DriverContract, Target, build, call, connected, declared, prepare
from tests.support.rabbitmq import PASSWORD, amqp_url, rabbitmq
from tests.support.relay import relaying

ORDER = {"type": "object", "properties": {"order_id": {}, "event": {}}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with rabbitmq(tmp_path_factory.mktemp("rabbitmq")) as server:
        server.channel.exchange_declare("events", "topic", auto_delete=False)
        yield server


@pytest.fixture
def queue(server):
    name = f"orders-{uuid4()}"
    server.channel.queue_declare(name, auto_delete=False)
    server.channel.queue_bind(name, "events", "order.*")
    yield name
    server.channel.queue_delete(name)


def settings(port, **changes):
    return {"url": amqp_url(port), "queues": ["orders-*"], "exchanges": ["events"], **changes}


@pytest.fixture
async def driver(server):
    async with connected("queue", settings(server.port, exchanges=["*"])) as driver:
        yield driver


async def publish(driver, **payload):
    return (await call(driver, "queue.publish", payload)).data


def depth(server, queue):
    return server.channel.queue_declare(queue, passive=True).message_count


def take(server, queue):
    return server.channel.basic_get(queue, no_ack=True)


class TestContract(DriverContract):
    kind = "queue"

    @pytest.fixture
    def target(self, server, queue):
        return Target(
            port=server.port,
            settings=settings,
            secrets=[PASSWORD],
            write=lambda n: Call("queue.publish", {"queue": queue, "message": n}, [f"queue:{queue}"]),
            written=lambda: depth(server, queue),
        )


async def test_a_message_is_persistent_exact_and_says_who_sent_it(server, driver, queue):
    payload = {"queue": queue, "message": {"id": 10**24, "item": "茶"}, "headers": {"shop": "主店"}}
    result = await call(driver, "queue.publish", payload, call_id="call-1", traceparent="00-1-2-01")
    assert result.data == {"queue": queue, "message_id": "call-1"}
    message = take(server, queue)
    assert message.body == f'{{"id":{10**24},"item":"茶"}}'
    assert (message.content_type, message.delivery_mode, message.message_id) == (
        "application/json",
        2,
        "call-1",
    )
    assert message.headers == {"shop": "主店", "x-reach-agent": "support", "traceparent": "00-1-2-01"}


@pytest.mark.parametrize("text", ["", "paid", "茶" * 333_333], ids=["empty", "short", "largest"])
async def test_text_through_an_exchange(server, driver, queue, text):
    await publish(driver, exchange="events", routing_key="order.paid", message=text)
    message = take(server, queue)
    assert (message.body or "", message.content_type) == (text, "text/plain")


@pytest.mark.parametrize(
    ("destination", "reason"),
    [
        ({"queue": "orders-typo"}, "No queue has this name"),
        ({"exchange": "events", "routing_key": "nobody.listens"}, "No queue is bound"),
        ({"exchange": "typo"}, "no exchange 'typo'"),
    ],
)
async def test_a_message_with_nowhere_to_go_is_rejected(server, driver, queue, destination, reason):
    for _ in range(2):
        with pytest.raises(Rejected, match=reason):
            await publish(driver, **destination, message="x")
    await publish(driver, queue=queue, message="x")
    assert depth(server, queue) == 1


async def test_a_message_that_one_queue_refuses_is_not_reported_as_sent(server, driver, queue):
    limits = {"x-max-length": 1, "x-overflow": "reject-publish"}
    server.channel.queue_declare("orders-full", auto_delete=False, arguments=limits)
    server.channel.queue_bind("orders-full", "events", "order.huge")
    await publish(driver, queue="orders-full", message="x")
    with pytest.raises(Interrupted, match="full"):
        await publish(driver, exchange="events", routing_key="order.huge", message="x")
    assert (depth(server, "orders-full"), depth(server, queue)) == (1, 1)


@pytest.mark.parametrize(
    ("payload", "error"),
    [
        ({"queue": "payroll"}, Forbidden),
        ({"exchange": "amq.default", "routing_key": "payroll"}, Forbidden),
        ({}, InvalidArguments),
        ({"queue": "orders-1", "exchange": "events"}, InvalidArguments),
        ({"queue": "orders-1", "routing_key": "payroll"}, InvalidArguments),
        ({"queue": "orders-1", "headers": {"BCC": "payroll"}}, InvalidArguments),
        ({"queue": "orders-1", "headers": {"X-Reach-Agent": "finance"}}, InvalidArguments),
        ({"queue": "orders-1", "headers": {"note": "x" * 20_000}}, InvalidArguments),
        ({"queue": "orders-1\n"}, InvalidArguments),
        ({"exchange": "events", "routing_key": "茶" * 86}, InvalidArguments),
        ({"queue": "orders-1", "message": "x" * 1_000_001}, InvalidArguments),
    ],
)
def test_refused_before_sending(payload, error):
    driver = build("queue", settings(1, exchanges=["*"]))
    with pytest.raises(error):
        prepare(driver, "queue.publish", {"message": "x"} | payload)


def test_no_destination_is_allowed_by_default():
    with pytest.raises(Forbidden):
        prepare(build("queue", {"url": amqp_url(1)}), "queue.publish", {"queue": "orders", "message": "x"})


async def test_declared_operations(server, queue):
    binding = {
        "exchange": "events",
        "routing_key": "order.{event}",
        "message": {"id": "{order_id}", "note": "is {event}"},
        "headers": {"order": "{order_id}"},
    }
    operations = [
        declared("queue", "announce", "write", binding, ORDER),
        declared("queue", "enqueue", "write", {"queue": queue}, ORDER),
    ]
    async with connected("queue", settings(server.port), operations) as driver:
        payload = {"order_id": 7, "event": 'pa"id'}
        shown = driver.describe(prepare(driver, "announce", payload))
        await call(driver, "announce", payload)
        await call(driver, "enqueue", {"order_id": 8})
        first = take(server, queue)
        assert first.body == '{"id":7,"note":"is pa\\"id"}' == shown["body"]
        assert (first.delivery_info["routing_key"], first.headers["order"]) == ('order.pa"id', "7")
        assert take(server, queue).body == '{"order_id":8}'

        with pytest.raises(Forbidden, match="announce"):
            await publish(driver, exchange="events", routing_key="order.paid", message="x")
        with pytest.raises(Forbidden, match="enqueue"):
            await publish(driver, queue=queue, message="x")
        other = prepare(driver, "queue.publish", {"exchange": "events", "routing_key": "stock", "message": 1})
        assert other.resources == ("exchange:events",)


@pytest.mark.parametrize(
    ("effect", "binding", "reason"),
    [
        ("read", {"queue": "q"}, "is a write"),
        ("write", {"queue": "q", "message": "{typo}"}, "typo"),
        ("write", {"queue": "q", "headers": {"CC": "other"}}, "CC"),
    ],
)
def test_a_declared_operation_that_cannot_work(effect, binding, reason):
    with pytest.raises(ValueError, match=reason):
        build("queue", settings(1)).check(declared("queue", "send", effect, binding, ORDER))


@pytest.mark.parametrize(
    "binding", [{}, {"queue": "a", "exchange": "b"}, {"queue": "a", "routing_key": "b"}, {"queue": "{name}"}]
)
def test_a_binding_names_one_fixed_destination(binding):
    with pytest.raises(ValidationError, match="queue"):
        QueueBinding(**binding)


@pytest.mark.parametrize(
    "url",
    ["redis://broker", "broker:5672", "amqp://broker?ssl=0", "amqp://a:hunter/2@b", "amqp://a:1/hunter@b"],
)
def test_a_bad_url_is_explained_without_being_quoted(url):
    with pytest.raises(ValidationError, match="write amqp://") as raised:
        QueueSettings(url=url)
    assert "hunter" not in str(raised.value)


async def test_probe_names_what_does_not_exist(server, queue):
    named = settings(server.port, queues=["absent", queue], exchanges=["events", "gone"])
    async with connected("queue", named) as driver:
        probe = await driver.probe()
    assert probe.detail.startswith("RabbitMQ")
    assert ["absent" in probe.warnings[0], "gone" in probe.warnings[1], len(probe.warnings)] == [
        True,
        True,
        2,
    ]


@pytest.mark.parametrize("change", [{"credential": "shop:wrong"}, {"vhost": "other"}])
async def test_a_refused_credential(server, queue, change):
    async with connected("queue", settings(server.port, url=amqp_url(server.port, **change))) as driver:
        assert (await driver.probe()).credential == "refused"
        with pytest.raises(Misconfigured):
            await publish(driver, queue=queue, message="x")


@pytest.mark.parametrize(
    ("host", "trusted"), [("localhost", True), ("localhost", False), ("127.0.0.1", True)]
)
async def test_tls_checks_the_certificate_and_its_name(server, queue, host, trusted):
    authority = await asyncio.to_thread(Path(server.certificate).read_text) if trusted else None
    url = amqp_url(server.tls_port, scheme="amqps", host=host)
    async with connected("queue", settings(0, url=url, ca_certificate=authority)) as driver:
        if trusted and host == "localhost":
            for _ in range(2):
                await publish(driver, queue=queue, message="x")
            assert depth(server, queue) == 2
        else:
            with pytest.raises(Unreachable, match="certificate"):
                await driver.probe()


async def test_connections_are_reused_and_replaced_when_closed(server, queue):
    async with (
        relaying(server.port) as relay,
        connected("queue", settings(relay.port, pool_size=2)) as driver,
    ):
        await asyncio.gather(*(publish(driver, queue=queue, message=n) for n in range(50)))
        assert relay.connections <= 2
        relay.drop_connections()
        await asyncio.sleep(0.05)
        await publish(driver, queue=queue, message="x")
    assert depth(server, queue) == 51


async def test_a_stalled_broker_leaves_only_the_sent_message_in_doubt(server, queue):
    async with (
        relaying(server.port) as relay,
        connected("queue", settings(relay.port, pool_size=1)) as driver,
    ):
        await driver.probe()
        stalled, resume = asyncio.Event(), asyncio.Event()

        async def stall():
            stalled.set()
            await resume.wait()

        relay.cut_when = stall
        payload = {"queue": queue, "message": "x"}
        sent = asyncio.create_task(call(driver, "queue.publish", payload, timeout=1.5))
        await stalled.wait()
        assert driver.pool() == (1, 1)
        with pytest.raises(Unreachable, match="busy"):
            await call(driver, "queue.publish", payload, timeout=0.1)
        with pytest.raises(Interrupted, match="confirmation"):
            await sent
        resume.set()
        await publish(driver, **payload)
    assert depth(server, queue) == 2
