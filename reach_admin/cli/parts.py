"""The parts that `start` runs: web processes, the Celery worker and the scheduler."""

import warnings
from functools import partial
from typing import Any

from celery.exceptions import SecurityWarning
from celery.signals import setup_logging

from reach_admin.cli import web
from reach_admin.cli.children import Child
from reach_admin.cli.installation import close_django
from reach_admin.cli.preloading import preload


def parts(host: str, port: int, workers: int, only: str | None = None) -> list[Child]:
    """In the order in which they are stopped."""
    preload(web=only in (None, "web"))
    serving = [Child("web", partial(web.serve, host, port)) for _ in range(workers)]
    every = [*serving, Child("worker", _worker), Child("scheduler", _scheduler)]
    return [child for child in every if only in (None, child.name)]


def _worker() -> None:
    from reach_admin.celery import app
    from reach_admin.gateway.runtime import Runtime

    # It warns of root because a pickled message could run code, and ours are JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    Runtime.in_background("worker")
    try:
        alone: dict[str, Any] = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
        app.Worker(pool_cls="threads", concurrency=8, quiet=True, **alone).start()
    finally:
        close_django()


def _scheduler() -> None:
    from reach_admin.celery import app

    # The schedule is static, so there is nothing to keep in a file.
    app.Beat(scheduler="celery.beat:Scheduler", max_interval=1, quiet=True).run()


@setup_logging.connect
def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone if anything listens for this signal."""
