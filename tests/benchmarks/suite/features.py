"""What the suite times, in the order in which it runs: those that read the history, before it is added to."""

from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks.suite import auditing, calling, operating
from tests.benchmarks.suite.site import CALLS, CONNECTORS, OPERATIONS


class Feature(NamedTuple):
    name: str
    does: str
    usual: int
    of: str
    runs: Callable
    """Given the site and the size, it yields each interface with a function that does it and checks it."""
    steady: bool = False
    """The job is the same at any size, so the cost should be too."""


FEATURES = [
    Feature("search", "by agent, status and a word", CALLS, "calls", auditing.search, steady=True),
    Feature("backtest", "a condition on the busiest agent", CALLS, "calls", auditing.backtest),
    Feature("export", "the ledger as JSON Lines", CALLS, "calls", auditing.export),
    Feature("checkpoint", "seal and sign", CALLS, "calls", auditing.checkpoint, steady=True),
    Feature("verify", "the whole ledger", CALLS, "calls", auditing.verify),
    Feature("backup", "the whole installation", CALLS, "calls", operating.backup),
    Feature("restore", "into a new folder, and verify", CALLS, "calls", operating.restore),
    Feature("stats", "of every connector", CONNECTORS, "connectors", operating.stats),
    Feature("metrics", "one scrape", CONNECTORS, "connectors", operating.metrics),
    Feature("tools", "list them all", OPERATIONS, "operations", calling.tools),
    Feature("find", "search the tools", OPERATIONS, "operations", calling.find),
    Feature("config", "export it", OPERATIONS, "operations", operating.export),
    Feature("apply", "a whole file with one change", OPERATIONS, "operations", operating.apply),
    Feature("key", "create one", OPERATIONS, "operations", operating.key, steady=True),
    Feature("probe", "one connector", OPERATIONS, "operations", operating.probe, steady=True),
    Feature("read", "a small reply", 5, "rows", calling.read),
    Feature("reply", "a large reply, whole", 1000, "rows", calling.read),
    Feature("payload", "a read with large arguments", 400, "rows", calling.payload),
    Feature("shape", "mask and project a reply", 1000, "rows", calling.shape),
    Feature("redact", "keep a field of each row out of the ledger", 100, "rows", calling.sensitive),
    Feature("pages", "trim a reply and read every page", 200, "rows", calling.pages),
    Feature("sql", "a query on Postgres", 1000, "rows", calling.sql),
    Feature("write", "with a lock and a key", 5, "rows", calling.write),
    Feature("dry-run", "a simulated write", 5, "rows", calling.dry_run),
    Feature("queue", "a write, until its outcome", 5, "rows", calling.queued),
    Feature("approve", "hold, review, approve, outcome", 5, "rows", calling.approve),
    Feature("session", "save, refer to it, release", 100, "rows", calling.session),
    Feature("flow", "reads in sequence", 3, "steps", calling.flow),
    Feature("events", "receive them, then poll", 10, "events", calling.events),
    Feature("trace", "one call", 100, "rows", auditing.trace),
    Feature("replay", "one read, and compare", 100, "rows", auditing.replay),
    Feature("import", "an OpenAPI document", 50, "operations", operating.import_openapi),
]
