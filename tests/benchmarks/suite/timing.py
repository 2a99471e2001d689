import time
from statistics import median

ENOUGH_SECONDS = 0.6
MOST_RUNS = 25
TOO_LONG_TO_REPEAT = 2


def measure(run, clock):
    """The median milliseconds of a run. The first only warms up, unless it takes too long to repeat."""

    def timed():
        began = clock()
        run()
        return clock() - began

    if (first := timed()) > TOO_LONG_TO_REPEAT:
        return first * 1000
    costs = [timed()]
    while sum(costs) < ENOUGH_SECONDS and len(costs) < MOST_RUNS:
        costs.append(timed())
    return median(costs) * 1000


def cpu_seconds(pid):
    """To the nanosecond, ended threads included. The id is what `clock_getcpuclockid` gives on Linux."""
    return time.clock_gettime(~pid << 3 | 2)
