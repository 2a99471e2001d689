"""SQLite, with a thread for each connection."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from time import monotonic
from typing import Any

from connectors.errors import DriverError, Misconfigured, Rejected
from connectors.host import Host
from connectors.jsontext import Json, as_text
from connectors.sql.rows import MAX_BYTES
from connectors.sql.session import (
    WITHHELD,
    Conflict,
    Query,
    Session,
    SessionOptions,
    Sink,
    TimedOut,
    TooLarge,
    plain,
)
from connectors.sql.target import Target

_STEPS_BETWEEN_CHECKS = 20_000
# SQLite works inside the gateway's process. The limit is for all its connections together.
_HEAP_BYTES = 512 * 1024 * 1024


async def connect(target: Target, host: Host, options: SessionOptions) -> Session:
    session = SqliteSession(options)
    try:
        await session.open(host.path(target.database))
    except BaseException as error:
        session.close()
        if isinstance(error, Rejected):
            raise Misconfigured(
                f"The file {target.database} is missing or is not a SQLite database. "
                "An absolute path follows four slashes: sqlite:////srv/shop.db."
            ) from None
        raise
    return session


class SqliteSession(Session):
    COLUMNS = """
        SELECT 'main', t.name, c.name, lower(c.type), NOT (c."notnull" OR c.pk), c.pk > 0,
            k."table", k."to", NULL
        FROM sqlite_master t JOIN pragma_table_xinfo(t.name) c ON c.hidden <> 1
        LEFT JOIN pragma_foreign_key_list(t.name) k ON k."from" = c.name
        WHERE t.type IN ('table', 'view')
            AND (:table IS NULL OR lower(:schema) = 'main' AND t.name = :table COLLATE NOCASE)
        GROUP BY t.name, c.cid ORDER BY t.name, c.cid"""
    IDENTITY = "SELECT 'SQLite ' || sqlite_version()"

    _connection: sqlite3.Connection

    def __init__(self, options: SessionOptions) -> None:
        self._options = options
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._timeout, self._deadline, self._closed = 5.0, float("inf"), False

    async def open(self, file: Path) -> None:
        def work() -> None:
            self._connection = sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, isolation_level=None)
            self._connection.text_factory = lambda data: data.decode(errors="replace")
            self._connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BYTES * 8)
            self._connection.set_progress_handler(self._must_stop, _STEPS_BETWEEN_CHECKS)
            self._connection.execute(f"PRAGMA hard_heap_limit = {_HEAP_BYTES}").close()
            self._connection.executescript("PRAGMA foreign_keys = ON; SELECT count(*) FROM sqlite_master")

        await self._in_thread(work)

    async def read(self, query: Query, sink: Sink, timeout: float) -> None:
        def work() -> None:
            self._configure(timeout, read_only=True)
            self._stream(query, sink, to_end=False)

        await self._in_thread(work)

    async def begin(self, timeout: float, *, isolated: bool) -> None:
        def work() -> None:
            self._configure(timeout, read_only=False)
            self._connection.execute("BEGIN IMMEDIATE")

        await self._in_thread(work)

    async def run(self, query: Query, sink: Sink) -> int:
        def work() -> int:
            changes_before = self._connection.total_changes
            returned = self._stream(query, sink, to_end=True)
            if self._connection.total_changes == changes_before:
                return returned
            return int(self._connection.execute("SELECT changes()").fetchone()[0])

        return await self._in_thread(work)

    async def command(self, sql: str) -> None:
        await self._in_thread(lambda: self._connection.execute(sql).close())

    def close(self) -> None:
        self._closed = True
        self._thread.submit(lambda: self._connection.close())
        self._thread.shutdown(wait=False)

    def _must_stop(self) -> bool:
        return self._closed or monotonic() > self._deadline

    def _configure(self, timeout: float, *, read_only: bool) -> None:
        self._timeout = timeout
        self._connection.executescript(
            f"PRAGMA query_only = {read_only}; PRAGMA busy_timeout = {timeout * 1000:.0f}"
        )

    def _stream(self, query: Query, sink: Sink, *, to_end: bool) -> int:
        sql = "".join(piece if isinstance(piece, str) else "?" for piece in query)
        values = [_bindable(piece.value) for piece in query if not isinstance(piece, str)]
        self._deadline, wanted, count = monotonic() + self._timeout, True, 0
        try:
            with closing(self._connection.execute(sql, values)) as cursor:
                sink.start([column[0] for column in cursor.description or ()])
                for row in cursor:
                    count += 1
                    wanted = wanted and sink.add([plain(value) for value in row])
                    if not (wanted or to_end):
                        break
        finally:
            self._deadline = float("inf")
        return count

    async def _in_thread[T](self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except MemoryError:
            raise TooLarge from None
        except sqlite3.Error as error:
            raise self._translate(getattr(error, "sqlite_errorname", ""), str(error)) from None

    def _translate(self, code: str, message: str) -> DriverError:
        if code == "SQLITE_INTERRUPT":
            return TimedOut()
        if code == "SQLITE_TOOBIG":
            return TooLarge()
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return Conflict()
        if self._options.discreet:
            from_trigger = code == "SQLITE_CONSTRAINT_TRIGGER"
            message = f"a trigger failed. {WITHHELD}" if from_trigger else message.partition("'")[0].strip()
        state = "23000" if code.startswith("SQLITE_CONSTRAINT") else "HY000"
        return Rejected(
            f"The database refused the statement: {message.rstrip('.')}.", code=code, sqlstate=state
        )


def _bindable(value: Json) -> Any:
    too_large = isinstance(value, int) and not -(2**63) <= value < 2**63
    return as_text(value) if too_large or isinstance(value, dict | list | Decimal) else value
