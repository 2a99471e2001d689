"""The parts that `start` runs: web processes, the Celery worker and the scheduler."""

import gc
import warnings
from contextlib import suppress
from functools import partial
from importlib import import_module

import psycopg

from connectors import Misconfigured
from connectors.kinds import driver_class
from reach_admin.cli import web
from reach_admin.cli.children import Child
from reach_admin.cli.installation import close_django
from reach_admin.discovery import modules_in


def parts(host: str, port: int, workers: int, only: str | None = None) -> list[Child]:
    """Loads their code here, once for all of them. Django must be set up, and the database migrated."""
    children = []
    if only in (None, "web"):
        _load_web()
        children += [Child("web", partial(web.serve, host, port)) for _ in range(workers)]
    if only in (None, "worker"):
        _load_worker()
        children.append(Child("worker", _worker))
    if only in (None, "scheduler"):
        children.append(Child("scheduler", _scheduler))
    _load_drivers_in_use()
    # The collector writes to every object that it visits, which would give each fork a copy of it.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    return children


def _load_web() -> None:
    from django.urls import get_resolver

    import_module("reach_admin.asgi")
    _ = get_resolver().reverse_dict


def _load_worker() -> None:
    modules_in("reach_admin.gateway.tasks")
    import_module("celery.bin.celery")


def _load_drivers_in_use() -> None:
    from django.conf import settings

    from reach_admin.registry.models import Connector

    # Not through Django's pool, whose threads and connections a fork must not inherit.
    with psycopg.connect(settings.CONNINFO) as connection:
        kinds = connection.execute(f"SELECT DISTINCT kind FROM {Connector._meta.db_table}").fetchall()
    for (kind,) in kinds:
        with suppress(Misconfigured):
            driver_class(kind)


def _worker() -> None:
    from celery.exceptions import SecurityWarning

    from reach_admin.gateway.runtime import Runtime

    # It warns of root because a pickled message could run code, and ours are JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    Runtime.in_background("worker")
    try:
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        _celery("worker", "--pool=threads", "--concurrency=8", *alone)
    finally:
        close_django()


def _scheduler() -> None:
    # The schedule is static, so there is nothing to keep in a file.
    _celery("beat", "--scheduler=celery.beat:Scheduler", "--max-interval=1")


def _celery(*arguments: str) -> None:
    from celery.signals import setup_logging

    from reach_admin.celery import app

    setup_logging.connect(_keep_our_logging)
    app.start(["--quiet", *arguments])


def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone if anything listens for this signal."""
