"""Faults under load, on one cluster. `under_load` checks what must hold after any of them."""

import asyncio
import signal
import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import pytest

from tests.faults.cluster import running_cluster
from tests.faults.traffic import SERVED, Load, under_load
from tests.support.gateway import Agent, at_once, call_id
from tests.support.orders import REFUND, Shop
from tests.support.servers import eventually

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="socket filters are Linux's"),
    pytest.mark.timeout(400),
]
RPS, BURST, AT_ONCE, BUDGET = 5, 3, 2, 25
RECOVERED = """SELECT call_id FROM reach_ledger JOIN reach_job ON reach_job.id = call_id
    WHERE event = 'call.recovered' AND reach_job.connector = ANY (%s)"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
        # Here, because a listener that hangs takes seconds to be replaced, and other tests can use those.
        running.wait_until_all_listen()
        for node in running.nodes:
            node.process.terminate()
        running.front.run("audit", "verify")


@pytest.fixture
def traffic(cluster):
    with under_load(cluster.front, cluster.nodes, cluster.tls) as running:
        yield running


class Crowd:
    """An upstream's reply that takes a moment, and knows how many requests it has had at once."""

    def __init__(self):
        self.present = self.most = 0

    async def __call__(self, _):
        self.present += 1
        self.most = max(self.most, self.present)
        await asyncio.sleep(0.1)
        self.present -= 1
        return {}


def hanging(upstream, route):
    """Requests to the route get no reply until the future that this returns has a result."""
    release = Future()
    upstream.on(route, lambda _: asyncio.shield(asyncio.wrap_future(release)))
    return release


def sent_to(upstream, order_id):
    return [seen for seen in upstream.seen if seen.path.split("/")[2] == order_id]


def kill_sender(cluster, part, seen):
    """SIGKILL every process of that part on the node that is sending this request."""
    port = seen.raw.transport.get_extra_info("peername")[1]
    for node in cluster.nodes:
        family = node.processes(part)
        if any(held.laddr.port == port for one in family for held in one.net_connections("tcp")):
            for process in family:
                process.kill()
            return
    raise AssertionError(f"no {part} process is sending it")


def codes_on_each_node(cluster, agent, target):
    on_nodes = [Agent(node, agent.token, agent.name) for node in cluster.nodes for _ in range(4)]
    return set(at_once(len(on_nodes), lambda index: on_nodes[index].call(target, {"ref": "0"})["code"]))


def test_limits_locks_and_keys_hold_while_a_web_node_and_a_worker_are_killed(cluster, traffic, upstream):
    front, capped, locked, numbers = cluster.front, Crowd(), Crowd(), count()
    shop = Shop(front, upstream, resilience={"timeout": 60})
    queue = Shop(front, upstream, resilience={"timeout": 60}, route="queue")
    narrow = Shop(front, upstream, resilience={"concurrency": AT_ONCE, "timeout": 60})
    limited = front.agent({"allow": shop.read}, rate_limit={"rps": RPS, "burst": BURST})
    spender = front.agent({"allow": shop.write, "budget": {"limit": BUDGET, "over": "deny"}})
    revoked = front.key(traffic.agent.name)
    upstream.on("GET /orders/capped", capped)
    upstream.on("POST /orders/locked/refunds", locked)
    for order_id in ("direct", "queued"):
        hanging(upstream, f"POST /orders/{order_id}/refunds")
    began, spent = time.monotonic(), []

    def spend():
        spent.append(spender.call(shop.write, REFUND | {"order_id": f"budget-{next(numbers)}"}))

    def send_twice_at_once():
        name = f"keyed-{next(numbers)}"
        at_once(2, lambda _: shop.refund(order_id=name, key=name))

    with ThreadPoolExecutor() as pool, Load() as load:
        direct = pool.submit(shop.agent.send, shop.write, REFUND | {"order_id": "direct"})
        queued = queue.refund(order_id="queued", key="queued")
        eventually(lambda: sent_to(upstream, "direct") and sent_to(upstream, "queued"))
        load.repeat(lambda: limited.call(shop.read, {"order_id": "limited"}), threads=2)
        load.repeat(lambda: narrow.get("capped"), threads=AT_ONCE * 2)
        load.repeat(lambda: shop.refund(order_id="locked"), threads=2)
        load.repeat(spend, pause=0.4, threads=2)
        load.repeat(send_twice_at_once, pause=0.3)
        eventually(lambda: len(spent) >= 4)
        kill_sender(cluster, "web", sent_to(upstream, "direct")[0])
        kill_sender(cluster, "worker", sent_to(upstream, "queued")[0])
        eventually(lambda: front.admin.delete(f"keys/{revoked.token[:12]}").status_code != 502)
        assert direct.result().status_code == 502
        assert eventually(lambda: queue.agent.state(queued)["status"] == "unknown", seconds=60)
        eventually(lambda: any(one.get("error", {}).get("type") == "budget_exceeded" for one in spent), 60)
        cluster.wait_until_whole()
    seconds = time.monotonic() - began

    assert BURST < len(sent_to(upstream, "limited")) <= BURST + RPS * seconds
    assert (capped.most, locked.most) == (AT_ONCE, 1)
    assert 0 < sum("budget" in seen.path for seen in upstream.seen) <= BUDGET
    assert set(Counter(seen.path for seen in upstream.seen if "keyed" in seen.path).values()) == {1}
    repeated = queue.refund(order_id="queued", key="queued")
    assert (call_id(repeated), repeated["status"]) == (call_id(queued), "unknown")
    assert len(sent_to(upstream, "direct")) == len(sent_to(upstream, "queued")) == 1
    assert codes_on_each_node(cluster, revoked, traffic.read) == {401}
    assert traffic.statuses() <= {*SERVED, 502, 503}


def test_a_rolling_restart_fails_no_call(cluster, traffic, upstream):
    shop = Shop(cluster.front, upstream, resilience={"timeout": 60}, write={"risk": "high"})
    queue = Shop(cluster.front, upstream, resilience={"timeout": 60}, route="queue")
    held = shop.refund()
    with ThreadPoolExecutor(16) as pool:
        for index, node in enumerate(cluster.nodes):
            release, direct = hanging(upstream, "GET"), Agent(node, shop.agent.token, shop.agent.name)
            before = upstream.count()
            poll = pool.submit(direct.outcome, held, wait=60)
            slow = pool.submit(direct.call, shop.read, {"order_id": "slow"})
            jobs = [queue.get(str(number)) for number in range(4)]
            eventually(lambda before=before: upstream.count() == before + 5)
            node.process.terminate()
            eventually(lambda node=node: not node.is_ready())
            assert poll.result(25)["status"] == "pending_approval"
            release.set_result({})
            assert node.process.wait(90) == 0
            cluster.start(index)
            outcomes = [slow.result(), *map(queue.agent.outcome, jobs)]
            assert {one["status"] for one in outcomes} == {"succeeded"}
    cluster.wait_until_whole()
    traffic.wait_for(SERVED)
    assert Counter(one for one in traffic.answers if one[1] not in SERVED) == {}
    assert cluster.front.sql(RECOVERED, [queue.name, traffic.writes.name]) == []


def test_postgres_restarts_fast_and_immediately(cluster, traffic):
    for mode in ("fast", "immediate"):
        cluster.postgres.stop(mode)
        try:
            traffic.wait_for({503}, ["read", "write", "mcp", "wait"])
            assert not any(node.is_ready() for node in cluster.nodes)
        finally:
            cluster.postgres.start()
        traffic.wait_for(SERVED)
    assert traffic.statuses() == {*SERVED, 503}
    assert traffic.errors <= {"unavailable", "interrupted"}


def test_every_connection_to_postgres_goes_silent(cluster, traffic):
    front = cluster.front
    key = front.key(traffic.agent.name)
    assert codes_on_each_node(cluster, key, traffic.read) == {0}
    ports = cluster.network.drop_packets()
    front.run("key", "revoke", key.token[:12])
    assert codes_on_each_node(cluster, key, traffic.read) <= {401, 503}
    traffic.wait_for(SERVED)
    eventually(lambda: codes_on_each_node(cluster, key, traffic.read) == {401})
    # Postgres lets go of them too, and so of any lock that they held.
    eventually(lambda: not front.sql("SELECT FROM pg_stat_activity WHERE client_port = ANY (%s)", ports))
    assert traffic.statuses() == {*SERVED, 503}


def test_a_revocation_holds_when_listen_connections_are_cut_or_hang(cluster, traffic):
    front, network = cluster.front, cluster.network

    def terminate():
        ports = [one.backend_port for one in network.listeners()]
        front.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE client_port = ANY (%s)", ports
        )

    def hang_and_then_hang_on_reconnecting():
        network.swallow_listeners()
        front.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'LISTEN%' LIMIT 2")

    for fault in (terminate, hang_and_then_hang_on_reconnecting):
        key = front.key(traffic.agent.name)
        assert codes_on_each_node(cluster, key, traffic.read) == {0}
        cluster.wait_until_all_listen()
        fault()
        time.sleep(0.5)  # So that some are reconnecting.
        front.admin.delete(f"keys/{key.token[:12]}").raise_for_status()
        time.sleep(1)  # The promise itself.
        assert codes_on_each_node(cluster, key, traffic.read) == {401}
        network.swallows_listeners = False
    assert traffic.statuses() == SERVED


def test_work_goes_on_while_the_broker_hangs_and_then_is_away(cluster, traffic, upstream):
    front = cluster.front
    queue = Shop(front, upstream, route="queue")
    risky = Shop(front, upstream, write={"risk": "high"})
    brief = Shop(front, upstream, write={"risk": "high", "approval": {"expires": 1}})

    def approved_and_queued_writes_run():
        held = risky.refund()
        assert front.approver.approve(held).status_code == 200
        assert risky.agent.outcome(held)["status"] == queue.refund(wait=40)["status"] == "succeeded"

    try:
        cluster.redis.process.send_signal(signal.SIGSTOP)
        approved_and_queued_writes_run()
        cluster.redis.process.kill()
        approved_and_queued_writes_run()
        # Expiry is periodic work, as are sealing, notifying and recovering from a dead process.
        assert brief.refund(wait=40)["status"] == "expired"
    finally:
        cluster.redis.process.kill()
        cluster.redis.start()
    eventually(lambda: cluster.redis.commands() >= {"lpush", "brpop"}, seconds=60)
    assert traffic.statuses() == SERVED
