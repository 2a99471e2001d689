"""The long crash test: `python -m tests.benchmarks.crash`."""

import argparse
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.crash import CrashTest
from tests.support.gateway import Gateway


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=18)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--two-nodes", action="store_true", help="two web nodes, two workers and two schedulers"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="reach-crash-")), "home")
        gateway = stack.enter_context(Gateway(home).running())
        others = [stack.enter_context(Gateway(home).running())] if options.two_nodes else []
        test = CrashTest(gateway, options.writes, options.kills, options.seed, others)
        counts = test.run()
        print(f"Killed: {dict(test.killed)}\nJobs: {dict(Counter(test.states.values()))}\nFaults: {counts}")
        print(gateway.run("audit", "verify").stdout, end="")
    raise SystemExit(any(counts.values()))


if __name__ == "__main__":
    main()
