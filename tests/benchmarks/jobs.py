"""Approval latency, the queue's drain rate, and a backlog's cost: `python -m tests.benchmarks.jobs`."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.calls import CONNECTIONS, our_targets
from tests.benchmarks.load import UNIQUE, Target, load, nginx_upstream
from tests.support.gateway import Gateway
from tests.support.orders import Shop, orders
from tests.support.servers import eventually
from tests.support.upstream import Upstream

BACKLOG = 100_000
PREVIEWED = {"risk": "high", "preview": {"operation": "get_order", "payload": {"order_id": "{order_id}"}}}


def approval_to_upstream(gateway):
    with Upstream() as upstream:
        arrivals = []
        upstream.on("POST", lambda _: arrivals.append(time.perf_counter()) or {})
        made, delays = Shop(gateway, upstream, write=PREVIEWED), []
        for number in range(40):
            held = made.refund(number)
            digest = gateway.approver.review(held)["digest"]
            time.sleep(0.2 + number * 0.003)  # So that approvals fall at every phase of the worker's polling.
            began = time.perf_counter()
            gateway.approver.approve(held, digest=digest).raise_for_status()
            assert made.agent.outcome(held)["status"] == "succeeded"
            delays.append((arrivals[-1] - began) * 1000)
    return median(delays)


def enqueued(folder, gateway, upstream, name, at_least, **definition):
    """Makes jobs wait, and returns a function that counts them."""
    gateway.connector(orders(upstream, **definition), name)
    agent = gateway.agent({"allow": f"{name}.*"}, max_held=10 * BACKLOG, max_queued=10 * BACKLOG)
    body = {"tool": f"{name}.refund", "payload": {"order_id": UNIQUE, "amount": 1}}
    target = Target(
        name, f"{gateway.url}/api/call", {"Authorization": f"Bearer {agent.token}"}, body, '"code":202'
    )
    waiting = (
        "SELECT count(*) FROM reach_job WHERE connector = %s AND state IN ('queued', 'pending_approval')"
    )
    while gateway.sql(waiting, name)[0][0] < at_least:
        load(folder, target, CONNECTIONS, 5)
    return lambda: gateway.sql(waiting, name)[0][0]


def drain_rate(folder, gateway, upstream):
    [worker] = gateway.processes("worker")
    worker.suspend()
    try:
        waiting = enqueued(folder, gateway, upstream, "queued", 8000, route="queue")
    finally:
        worker.resume()
    count, began = waiting(), time.perf_counter()
    while waiting():
        time.sleep(0.25)
    seconds = time.perf_counter() - began
    unfinished = "SELECT 1 FROM reach_job WHERE connector = 'queued' AND state <> 'succeeded'"
    eventually(lambda: not gateway.sql(unfinished))
    return count / seconds


def speeds(folder, gateway, targets):
    def listing():
        began = time.perf_counter()
        gateway.approver.get("approvals").raise_for_status()
        return (time.perf_counter() - began) * 1000

    # The cost of jobs that wait, not of announcing and sealing their arrival.
    eventually(
        lambda: not gateway.sql("SELECT 1 FROM reach_notice UNION ALL SELECT 1 FROM reach_unsealed LIMIT 1"),
        120,
    )
    reads, writes = (
        median(load(folder, targets[one], CONNECTIONS, 3).rate for _ in range(3)) for one in ("read", "write")
    )
    time.sleep(3)
    listed = median(listing() for _ in range(21))
    return f"{reads:,.0f} reads/s, {writes:,.0f} writes/s, approvals listed in {listed:.0f} ms"


def main():
    with (
        TemporaryDirectory(prefix="reach-bench-") as folder,
        nginx_upstream(folder) as upstream,
        Gateway(Path(folder, "home")).running() as gateway,
    ):
        print(f"Approval to upstream, with a preview: {approval_to_upstream(gateway):.0f} ms at p50")
        print(f"The queue drains {drain_rate(folder, gateway, upstream):,.0f} jobs/s")
        targets = our_targets(gateway, upstream)
        print(f"With no job waiting: {speeds(folder, gateway, targets)}")
        waiting = enqueued(folder, gateway, upstream, "held", BACKLOG, write={"risk": "high"})
        print(f"With {waiting():,} waiting: {speeds(folder, gateway, targets)}")


if __name__ == "__main__":
    main()
