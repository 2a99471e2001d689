"""Calls per second beside FastMCP, in alternating runs: `python -m tests.benchmarks.calls`.

Every reply is checked, and the ledger must have one outcome for each call.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks import history, peers
from tests.benchmarks.load import MARK, UNIQUE, Target, load, nginx_upstream
from tests.support.gateway import Gateway
from tests.support.orders import orders
from tests.support.sql_servers import postgres

WORKERS, CONNECTIONS = 2, 32
CROWDED_LEDGER = 1_000_000
_SEALED_WITHIN = 2
_OUTCOMES = "SELECT count(*) FROM reach_ledger WHERE id > %s AND status = 'succeeded'"


def our_targets(gateway, upstream):
    """With a credential, a key, a condition, both rate limits, the breaker and the ledger all on."""
    never_reached = {"rps": 1_000_000}
    credential = {"auth": {"type": "bearer", "token": "the-upstream-token"}}
    gateway.connector(orders(upstream, settings=credential, rate_limit=never_reached), "orders")
    agent = gateway.agent(
        {"allow": "orders.get_order", "resources": ["order:*"], "when": "size(payload.order_id) < 20"},
        {"allow": "orders.refund"},
        {"hold": "orders.refund", "when": "payload.amount > 100"},
        {"deny": "*.*", "tags": ["delete"]},
        name="support",
        rate_limit=never_reached,
    )
    key, url = {"Authorization": f"Bearer {agent.token}"}, f"{gateway.url}/api/call"
    read = {"connection": "orders", "operation": "get_order", "payload": {"order_id": "42"}}
    write = {"connection": "orders", "operation": "refund", "payload": {"order_id": UNIQUE, "amount": 5}}
    mcp = peers.tool_call("orders__get_order")
    return {
        "read": Target("Read, REST", url, key, read),
        "mcp": Target("Read, MCP", f"{gateway.url}/mcp", key | peers.MCP_HEADERS, mcp),
        "write": Target(
            "Write with a lock and an idempotency key", url, key | {"Idempotency-Key": UNIQUE}, write
        ),
    }


def sql_target(gateway, server):
    server.run("CREATE TABLE orders (id integer PRIMARY KEY, reference text, status text, total numeric)")
    server.run(f"INSERT INTO orders SELECT n, '{MARK}', 'shipped', n FROM generate_series(1, 100000) AS n")
    gateway.connector({"kind": "sql", "settings": {"url": server.url()}, "builtins": ["sql.query"]}, "shop")
    agent = gateway.agent({"allow": "shop.sql.query", "resources": ["table:orders"]})
    query = {"sql": "SELECT * FROM orders WHERE id = :id", "params": {"id": 10086}}
    key = {"Authorization": f"Bearer {agent.token}"}
    return Target(
        "Indexed `sql.query`", f"{gateway.url}/api/call", key, {"tool": "shop.sql.query", "payload": query}
    )


def crowd(gateway):
    """5,000 operations, 1,000 agents and 10,000 rules."""
    configuration = history.configuration()
    for agent in configuration["agents"].values():
        connector = agent["rules"][0]["allow"].removesuffix(".*")
        agent["rules"] += [
            {"deny": f"{connector}.update_*", "when": f"payload.amount == {n}"} for n in range(8)
        ]
    gateway.apply(**configuration)


def worst_call_while_a_rule_changes(folder, gateway, target):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(load, folder, target, 2, 4)
        agent = gateway.admin.get("agents/agent-1").json()["definition"]
        for amount in range(5):
            time.sleep(0.5)
            agent["rules"][-1]["when"] = f"payload.amount == {amount}.5"
            gateway.admin.put("agents/agent-1", **agent).raise_for_status()
        return run.result().worst


def processes(gateway):
    """All of ours but Postgres."""
    supervisor = psutil.Process(gateway.process.pid)
    return [supervisor, *(one for one in supervisor.children() if one.name() != "postgres")]


def memory(gateway):
    """MiB of proportional set size."""
    return sum(one.memory_full_info().pss for one in processes(gateway)) / 2**20


def measure(folder, gateway, target, connections, seconds):
    [(before,)] = gateway.sql("SELECT max(id) FROM reach_ledger")
    run = load(folder, target, connections, seconds)
    if target.url.startswith(gateway.url):
        time.sleep(0.3)
        [(recorded,)] = gateway.sql(_OUTCOMES, before)
        # wrk hangs up on the calls in flight when time is up, and those are recorded too.
        assert run.good <= recorded <= run.good + connections, f"{recorded} outcomes for {run.good} calls"
        # Sealing is part of our cost, and must not spill into the next gateway's run.
        time.sleep(_SEALED_WITHIN if connections > 1 else 0)
    return run


def compare(folder, gateway, targets, rounds, seconds):
    def alternating(connections, seconds):
        runs = [
            [measure(folder, gateway, one, connections, seconds) for one in targets] for _ in range(rounds)
        ]
        return dict(zip((one.name for one in targets), zip(*runs, strict=True), strict=True))

    for target in targets:
        load(folder, target, CONNECTIONS, 1)
    time.sleep(_SEALED_WITHIN)
    alone, busy = alternating(1, 1), alternating(CONNECTIONS, seconds)
    peer = median(run.rate for run in busy["FastMCP"])
    print("| | Calls/s, median (range) | Times FastMCP | p99, ms | p50 at one connection, ms |")
    print("|---|---|---|---|---|")
    for name, runs in busy.items():
        rates = [run.rate for run in runs]
        rate = f"{median(rates):,.0f} ({min(rates):,.0f}-{max(rates):,.0f}) | {median(rates) / peer:.2f}"
        p99, p50 = median(run.p99 for run in runs), median(run.p50 for run in alone[name])
        print(f"| {name} | {rate} | {p99:.0f} | {p50:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="read, mcp, write or sql; all unless given")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--contextforge", metavar="PYTHON", help="run it too, on this Python 3.12 or 3.13")
    parser.add_argument("--crowded", action="store_true", help=f"{crowd.__doc__} A million past calls too.")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="reach-bench-")))
        upstream = stack.enter_context(nginx_upstream(folder))
        gateway = Gateway(folder / "home")
        if options.crowded:
            filling = [sys.executable, "-m", history.__name__, str(CROWDED_LEDGER)]
            subprocess.run(filling, env=gateway.environment, check=True, capture_output=True)
        stack.enter_context(gateway.running(workers=WORKERS))
        if options.crowded:
            crowd(gateway)
        ours = our_targets(gateway, upstream)
        if "sql" in (options.only or ["sql"]):
            ours["sql"] = sql_target(gateway, stack.enter_context(postgres()))
        targets = [ours[name] for name in options.only or ours]
        targets.append(stack.enter_context(peers.fastmcp(folder, upstream, WORKERS)))
        if options.contextforge:
            targets.append(
                stack.enter_context(
                    peers.contextforge(folder, upstream, WORKERS, gateway.database_url, options.contextforge)
                )
            )
        compare(folder, gateway, targets, options.rounds, options.seconds)
        print(f"\nOur processes take {memory(gateway):.0f} MiB.")
        if options.crowded:
            worst = worst_call_while_a_rule_changes(folder, gateway, ours["read"])
            print(f"While rules were changed, the slowest call took {worst:.0f} ms.")


if __name__ == "__main__":
    main()
