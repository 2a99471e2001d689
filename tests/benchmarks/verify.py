"""Times verification of the installation in REACH_HOME, and weighs its ledger. See history.py to fill one.

python -m tests.benchmarks.verify
"""

import resource
import time

import psutil

from reach_admin.cli.installation import opened

SIZES = r"""
    SELECT regexp_replace(relname, '_(\d{4}_\d\d|default)$', ''),
        sum(pg_table_size(oid)), sum(pg_indexes_size(oid))
    FROM pg_class WHERE relkind = 'r' AND relname ~ '^reach_(ledger|call|leaf|node|rollup$)'
    GROUP BY 1 ORDER BY 1"""


def main():
    with opened() as actor:
        from reach_admin.audit.proof import bulk
        from reach_admin.audit.proof.verification import verify

        # The embedded database's process for this connection.
        database, us = psutil.Process(bulk.fetch("SELECT pg_backend_pid()")[0][0]), psutil.Process()
        began, shown = (time.monotonic(), time.process_time(), sum(database.cpu_times()[:2])), set()

        def report(done, label):
            now = time.monotonic(), time.process_time(), sum(database.cpu_times()[:2])
            wall, ours, theirs = (after - before for before, after in zip(began, now, strict=True))
            print(
                f"{label} {done:,} entries: {done / wall:,.0f}/s by the clock, "
                f"{done / (ours + theirs):,.0f}/s of CPU "
                f"({ours:.1f} s here, {theirs:.1f} s in Postgres), {us.memory_info().rss / 2**20:.0f} MiB",
                flush=True,
            )

        def progress(done, _):
            if (digits := len(str(done))) > 5 and digits not in shown:
                shown.add(digits)
                report(done, "After")

        result = verify(actor, progress=progress)
        report(result.entries, result.problem or "All")
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")
        [(calls,)], sizes = bulk.fetch("SELECT greatest(count(*), 1) FROM reach_call"), bulk.fetch(SIZES)
        for name, rows, indexes in sizes:
            print(f"{name:20} {rows / calls:6.0f} bytes a call, and {indexes / calls:4.0f} in indexes")
        print(
            f"In all, {sum(row[1] + row[2] for row in sizes) / calls:,.0f} bytes for each of {calls:,} calls"
        )


if __name__ == "__main__":
    main()
