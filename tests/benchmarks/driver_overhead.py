"""Each driver's cost over its bare library: python -m tests.benchmarks.driver_overhead [KIND...]

Calls run one at a time, and the two sides take short turns so that a busy machine slows both alike.
"""

import argparse
import importlib
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import uvloop

PAIRS = Path(__file__).parent / "drivers"
TURN = 0.05
FEWEST_TURNS = 5
HEADINGS = ["Driver", "Call", "Bare (µs)", "Driver (µs)", "Added (µs)", "Ratio", "Added CPU (µs)"]


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    cpu: float = 0

    async def take_turn(self, function):
        cpu, now = time.process_time(), time.perf_counter()
        end = now + TURN
        while now < end:
            await function()
            before, now = now, time.perf_counter()
            self.seconds.append(now - before)
        self.cpu += time.process_time() - cpu

    def microseconds(self):
        """The median time of a call, and its mean CPU time in this process."""
        return statistics.median(self.seconds) * 1e6, self.cpu / len(self.seconds) * 1e6


async def compare(through_driver, bare_library, seconds):
    sides = [(Timings(), through_driver), (Timings(), bare_library)]
    for _, function in sides:
        await function()
        await Timings().take_turn(function)
    end, turns = time.monotonic() + seconds, 0
    while time.monotonic() < end or turns < FEWEST_TURNS:
        for timings, function in sides[:: -1 if turns % 2 else 1]:
            await timings.take_turn(function)
        turns += 1
    return [timings.microseconds() for timings, _ in sides]


async def measure(kind, seconds):
    module = importlib.import_module(f"tests.benchmarks.drivers.{kind}")
    with tempfile.TemporaryDirectory() as folder:
        async with module.pair(Path(folder)) as functions:
            (driver, driver_cpu), (bare, bare_cpu) = await compare(*functions, seconds)
    call = " ".join((module.__doc__ or "").partition("\n\n")[0].split()).rstrip(".")
    times = [f"{bare:,.0f}", f"{driver:,.0f}", f"{driver - bare:+,.0f}"]
    return [kind, call, *times, f"{driver / bare:.2f}", f"{driver_cpu - bare_cpu:+,.0f}"]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    known = sorted(file.stem for file in PAIRS.glob("[!_]*.py"))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--seconds", type=float, default=2, help="for each driver (default 2)")
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - set(known):
        parser.error(f"there is no benchmark of {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    print_row(HEADINGS)
    print_row(["---", "---", *["---:"] * (len(HEADINGS) - 2)])
    complete = True
    for kind in arguments.kinds or known:
        try:
            print_row(uvloop.run(measure(kind, arguments.seconds)))
        except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
            complete = False
            print(f"{kind} was not measured: {error!r}", file=sys.stderr)
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
