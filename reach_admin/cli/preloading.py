"""Loads code before the parts are forked, so that they share one copy of it.

What a fork imports for itself costs about three times its size, since importing writes to shared pages.
"""

import ctypes
import gc
import platform
from contextlib import suppress
from importlib import import_module

import psycopg
from django.conf import settings

from connectors import Misconfigured
from connectors.kinds import driver_class
from connectors.transport import default_tls
from reach_admin.discovery import modules_in

_M_ARENA_MAX = -8
# Most installations add these sooner or later. Any other kind is loaded if it is in use.
_USUAL_KINDS = {"http", "sql"}
# What libraries import only when they first run.
_FOUND_LATE = (
    "anyio._backends._asyncio",
    "celery.app.amqp",
    "celery.app.control",
    "celery.app.log",
    "celery.app.events",
    "celery.apps.beat",
    "celery.apps.worker",
    "celery.backends.base",
    "celery.concurrency.thread",
    "celery.events.dispatcher",
    "celery.worker.components",
    "celery.worker.consumer",
    "celery.worker.strategy",
    "connectors.sql.postgres",
    "sqlglot.dialects.postgres",
    "psycopg_pool",
)


def preload(*, web: bool) -> None:
    """Django must be set up, and the database migrated."""
    _load_tasks()
    _load_the_call_path()
    if web:
        _load_the_site()
    # The collector writes to every object that it visits, which would give each fork a copy of it.
    gc.freeze()
    # Django gives each request a thread, and glibc would give each thread a heap that never shrinks.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _load_tasks() -> None:
    from reach_admin.celery import app

    modules_in("reach_admin.gateway.tasks")
    for name in _FOUND_LATE:
        with suppress(ImportError):
            import_module(name)
    app.connection_for_write().get_transport_cls()


def _load_the_call_path() -> None:
    from reach_admin.registry.conditions import on_result
    from reach_admin.registry.models import Connector

    # Not through Django's pool, whose threads and connections a fork must not inherit.
    with psycopg.connect(settings.CONNINFO) as connection:
        in_use = connection.execute(f"SELECT DISTINCT kind FROM {Connector._meta.db_table}").fetchall()
    for kind in _USUAL_KINDS.union(*in_use):
        with suppress(Misconfigured):
            driver_class(kind)
    default_tls()
    on_result("result == {}").holds({"result": {}})


def _load_the_site() -> None:
    from django.template.loader import get_template
    from django.urls import get_resolver

    import_module("reach_admin.asgi")
    _ = get_resolver().reverse_dict
    get_template("base.html")
