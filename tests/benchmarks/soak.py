"""Memory under a long mixed load, then a warm start: `python -m tests.benchmarks.soak [--minutes 20]`."""

import argparse
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import linear_regression, median
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks import calls
from tests.benchmarks.load import load, nginx_upstream
from tests.support.accounts import Visitor
from tests.support.gateway import Gateway, call_id
from tests.support.orders import orders
from tests.support.servers import eventually
from tests.support.sql_servers import postgres

PAGES = ["overview", "connectors", "connectors/orders", "agents", "approvals", "audit", "settings/account"]


def peoples_work(gateway, upstream, console, agent, number):
    """What goes on beside the calls: a changed connector, an approval, a search and the console's pages."""
    gateway.connector(orders(upstream, write={"risk": "high"}, description=f"Round {number}"), "changing")
    held = agent.call("changing.refund", {"order_id": str(number), "amount": 5}, session_id=f"task-{number}")
    gateway.approver.approve(held).raise_for_status()
    assert agent.outcome(held)["status"] == "succeeded"
    agent.get("/api/tools", q="refund").raise_for_status()
    for page in [*PAGES, f"find?q={call_id(held)}"]:
        console.get(f"/{page}", follow_redirects=True).raise_for_status()


def soak(folder, gateway, upstream, targets, options):
    """Each round's minute and MiB, and the number of calls."""
    gateway.connector(orders(upstream), "changing")
    agent, samples, made = gateway.agent({"allow": "changing.*"}), [], 0
    with closing(Visitor(gateway)) as console:
        console.sign_in(gateway.admin.name)
        began = time.monotonic()
        while time.monotonic() < began + 60 * options.minutes:
            made += sum(load(folder, one, options.connections, 3).good for one in targets)
            peoples_work(gateway, upstream, console, agent, len(samples))
            samples.append(((time.monotonic() - began) / 60, calls.memory(gateway)))
    return samples, made


def warm_start(gateway):
    gateway.stop()
    began = time.monotonic()
    gateway.launch(workers=calls.WORKERS)
    eventually(gateway.is_ready)
    return time.monotonic() - began


def help_time(gateway):
    began = time.monotonic()
    gateway.run("--help")
    return time.monotonic() - began


def report(gateway, samples, made):
    by_minute = {round(minute): mib for minute, mib in samples}
    print(f"{made:,} calls. MiB by minute: {', '.join(f'{at}: {mib:.0f}' for at, mib in by_minute.items())}")
    slope = linear_regression(*zip(*samples[len(samples) // 2 :], strict=True)).slope
    print(f"At most {max(mib for _, mib in samples):.0f} MiB; {slope:+.2f} MiB a minute in the second half.")
    for process in calls.processes(gateway):
        print(f"  {process.name()}: {process.memory_full_info().pss / 2**20:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--connections", type=int, default=calls.CONNECTIONS)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="reach-soak-")))
        upstream = stack.enter_context(nginx_upstream(folder))
        gateway = stack.enter_context(Gateway(folder / "home").running(workers=calls.WORKERS))
        targets = [*calls.our_targets(gateway, upstream).values()]
        targets.append(calls.sql_target(gateway, stack.enter_context(postgres())))
        family = calls.processes(gateway)
        samples, made = soak(folder, gateway, upstream, targets, options)
        assert all(map(psutil.Process.is_running, family)), "a process was restarted"
        report(gateway, samples, made)
        print(f"A warm start serves in {median(warm_start(gateway) for _ in range(3)):.2f} s.")
        print(f"--help answers in {median(help_time(gateway) for _ in range(5)):.2f} s.")


if __name__ == "__main__":
    main()
