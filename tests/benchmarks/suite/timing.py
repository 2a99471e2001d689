import gc
import time
from contextlib import suppress
from statistics import median

import psutil

ENOUGH_SECONDS = 0.6
MOST_RUNS = 25
TOO_LONG_TO_REPEAT = 2


def measure(run, clock):
    """The median milliseconds of a run. The first only warms up, unless it takes too long to repeat."""

    def timed():
        gc.disable()  # As timeit does: this process's own collections are no cost of the gateway's.
        try:
            began = clock()
            run()
            return clock() - began
        finally:
            gc.enable()

    if (first := timed()) > TOO_LONG_TO_REPEAT:
        return first * 1000
    costs = [timed()]
    while sum(costs) < ENOUGH_SECONDS and len(costs) < MOST_RUNS:
        costs.append(timed())
    return median(costs) * 1000


def cpu_clock():
    """Of this process and those now below it, with their children that have ended, such as commands."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def seconds():
        used = 0
        for process in processes:
            with suppress(OSError, psutil.Error):
                used += cpu_seconds(process.pid) + sum(process.cpu_times()[2:4])
        return used

    return seconds


def cpu_seconds(pid):
    """To the nanosecond. The clock's id is what `clock_getcpuclockid` gives on Linux."""
    return time.clock_gettime(~pid << 3 | 2)
