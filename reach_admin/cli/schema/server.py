"""Connecting for a command, and refusing a server on which the gateway would misbehave."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from reach_admin import home
from reach_admin.errors import Unavailable

OLDEST_POSTGRES = 15


@contextmanager
def connected(url: str) -> Iterator[psycopg.Connection]:
    """Outside Django's pool, so that it fails at once and with its cause where the pool would time out."""
    with _connect(url) as database:
        if database.info.server_version < OLDEST_POSTGRES * 10_000:
            raise Unavailable(f"Postgres {OLDEST_POSTGRES} or newer is needed.")
        if database.info.parameter_status("server_encoding") != "UTF8":
            raise Unavailable("The database's encoding must be UTF8.")
        if _shares_sessions(database, url):
            raise Unavailable(
                "The database is behind a pooler in transaction or statement mode. The gateway needs LISTEN, "
                "prepared statements and session settings: use session mode, or connect directly."
            )
        if setting(database, "transaction_read_only") == "on":
            raise Unavailable("The database is read-only. Connect to the primary, not to a standby.")
        yield database


def setting(database: psycopg.Connection, name: str) -> str:
    [(value,)] = database.execute("SELECT current_setting(%s)", [name])
    return str(value)


def _connect(url: str) -> psycopg.Connection:
    return psycopg.connect(**home.connection_options(url), autocommit=True, prepare_threshold=None)


def _shares_sessions(database: psycopg.Connection, url: str) -> bool:
    """A pooler greets its client with a made-up process id. In session mode each client then keeps one."""
    if _backend(database) == database.info.backend_pid:
        return False
    with _connect(url) as other:
        # Twice running shows a pool that rotates its servers, and by turns one that reuses the latest.
        seen = {(id(one), _backend(one)) for one in [database, database, other, other] * 5}
    return len(seen) != 2 or len({backend for _, backend in seen}) != 2


def _backend(database: psycopg.Connection) -> int:
    [(process,)] = database.execute("SELECT pg_backend_pid()")
    return int(process)
