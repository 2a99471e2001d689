"""An event loop's own connection to Postgres, for the paths that cannot afford the ORM or a thread."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from operator import itemgetter
from typing import Any, Self

import django.db
import orjson
import psycopg
from django.conf import settings
from psycopg.abc import Params

from reach_admin.batching import Batcher

Connection = psycopg.AsyncConnection[tuple[Any, ...]]
PATIENCE = 5.0
_TRUSTED_WHILE_IDLE = 0.1
# Left to itself, Postgres keeps the locks of a machine that has vanished for over two hours.
_NOTICE_SILENCE = """SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = '10s'"""
# A link gives up after PATIENCE, so whatever Postgres is still doing for it after twice that is abandoned.
_DROP_ABANDONED_WORK = "SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s'"


class PooledConnection(psycopg.Connection[Any]):
    """What the ORM's pool opens."""

    @classmethod
    def connect(cls, *arguments: Any, **options: Any) -> Self:
        connection = super().connect(*arguments, **options)
        connection.execute(_NOTICE_SILENCE)
        return connection


class Link:
    """One connection, used by one task at a time, and replaced once it is broken."""

    def __init__(self, setup: str = "") -> None:
        self._setup = f"{_NOTICE_SILENCE}; {_DROP_ABANDONED_WORK}; {setup}"
        self._connection: Connection | None = None
        self._used_at = 0.0
        self._failed_connects = 0
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Connection]:
        failed_before = self._failed_connects
        async with self._turn:
            # Or each of those in line would wait out an attempt of its own.
            if self._failed_connects != failed_before:
                raise psycopg.OperationalError("the database cannot be reached")
            connection = await self._checked()
            watchdog = _watch(connection)
            try:
                yield connection
            finally:
                watchdog.cancel()
                self._used_at = time.monotonic()

    async def fetch(self, query: str, parameters: Params | None = None) -> list[tuple[Any, ...]]:
        async with self.use() as connection:
            cursor = await connection.execute(query, parameters)
            return await cursor.fetchall() if cursor.description is not None else []

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _checked(self) -> Connection:
        connection = self._connection
        if connection and not connection.closed and time.monotonic() - self._used_at > _TRUSTED_WHILE_IDLE:
            # A server that went away has left its farewell and then the end of the stream on the socket.
            with suppress(psycopg.OperationalError):
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
        if connection is None or connection.closed:
            try:
                connection = self._connection = await self._connect()
            except psycopg.Error:
                self._failed_connects += 1
                raise
        return connection

    async def _connect(self) -> Connection:
        connection = await Connection.connect(settings.CONNINFO, autocommit=True)
        watchdog = _watch(connection)
        try:
            await connection.execute(self._setup)
        except BaseException:
            await connection.close()
            raise
        finally:
            watchdog.cancel()
        return connection


def is_lost(error: Exception) -> bool:
    """Whether the connection went with the error, so that a commit on its way may have been made."""
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.diag.severity_nonlocalized in ("FATAL", "PANIC") or error.sqlstate.startswith("08")


async def call_each(connection: Connection, function: str, arguments: list[Any]) -> list[Any]:
    """Call a SQL function from jsonb to json once for each argument, in order, in one round trip."""
    query = f"SELECT json_agg({function}(value))::text FROM jsonb_array_elements(%s::jsonb)"
    [(answers,)] = await (await connection.execute(query, [orjson.dumps(arguments).decode()])).fetchall()
    return list(orjson.loads(answers))


class BatchedFunction:
    """A SQL function that locks the row given by its argument's `name`, shared by concurrent callers."""

    def __init__(self, link: Link, function: str) -> None:
        self._link, self._function = link, function
        self._batcher: Batcher[dict[str, Any], Any] = Batcher(self._call_all)

    async def __call__(self, **argument: Any) -> Any:
        return await self._batcher.submit(argument)

    async def _call_all(self, arguments: list[dict[str, Any]]) -> list[Any]:
        # Every process locks rows in the same order, so two batches cannot deadlock.
        ordered = sorted(arguments, key=itemgetter("name"))
        async with self._link.use() as connection:
            answers = dict(
                zip(map(id, ordered), await call_each(connection, self._function, ordered), strict=True)
            )
        return [answers[id(argument)] for argument in arguments]


async def in_thread[Answer](function: Callable[..., Answer], *arguments: Any, **keywords: Any) -> Answer:
    """Run ORM code from the event loop, and give its connection back to the pool."""

    def run() -> Answer:
        try:
            return function(*arguments, **keywords)
        finally:
            django.db.connection.close()

    return await asyncio.to_thread(run)


def _watch(connection: Connection) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(PATIENCE, _sever, connection)


def _sever(connection: Connection) -> None:
    # Cancelling would ask the hung server to cancel the query, and wait for its answer.
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)
