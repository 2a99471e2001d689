"""Times each feature through every interface that offers it, at a usual size and at ten times that.

python -m tests.benchmarks.suite [FEATURE...] [--cpu] [--keep FOLDER]
"""

import argparse
import sys
import time
import traceback
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.suite import report
from tests.benchmarks.suite.features import FEATURES
from tests.benchmarks.suite.site import SCALES, opened
from tests.benchmarks.suite.timing import cpu_clock, measure


def main():
    named = {feature.name: feature for feature in FEATURES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(named))
    parser.add_argument("--cpu", action="store_true", help="CPU time of all processes, for a busy machine")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="reuse installations between runs")
    options, began = parser.parse_args(), time.monotonic()
    if unknown := [name for name in options.features if name not in named]:
        parser.error(f"there is no feature {unknown[0]}; there are {', '.join(named)}")
    costs, failed = {feature: {} for feature in FEATURES if feature.name in (options.features or named)}, []
    with nullcontext(options.keep) if options.keep else TemporaryDirectory(prefix="reach-suite-") as folder:
        for scale in SCALES:
            with opened(Path(folder), scale) as site:
                for feature in list(costs):
                    try:
                        _time(feature, site, scale, options.cpu, costs[feature])
                    except Exception:
                        traceback.print_exc()
                        failed.append(f"{feature.name} failed")
                        del costs[feature]
    print(report.table(costs))
    print(f"The run took {time.monotonic() - began:.0f} s.", file=sys.stderr)
    for feature, row in costs.items():
        if any(report.grows_too_fast(feature, *pair) for pair in row.values()):
            failed.append(f"{feature.name} grows faster than its job")
    sys.exit("; ".join(failed) or 0)


def _time(feature, site, scale, on_cpu, row):
    for interface, run in feature.runs(site, feature.usual * scale):
        cost = measure(run, cpu_clock() if on_cpu else time.perf_counter)
        row.setdefault(interface, []).append(cost)
        site.upstream.seen.clear()
        print(f"{feature.name} x{scale}, {interface}: {cost:.1f} ms", file=sys.stderr)


if __name__ == "__main__":
    main()
