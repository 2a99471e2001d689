"""MySQL and MariaDB, through asyncmy."""

import asyncio
import math
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from asyncmy.connection import Connection
from asyncmy.constants import CLIENT, FIELD_TYPE
from asyncmy.cursors import SSCursor
from asyncmy.errors import MySQLError

from connectors.errors import DriverError, Misconfigured, Rejected, Unreachable
from connectors.host import Host
from connectors.jsontext import Json, as_text, loads
from connectors.sql.database import SignInRefused
from connectors.sql.rows import Rows
from connectors.sql.session import (
    WITHHELD,
    Conflict,
    ConnectionLost,
    Query,
    Session,
    SessionOptions,
    Sink,
    TimedOut,
    plain,
)
from connectors.sql.target import Target

# Under these modes the server would split quotes, or read statements, otherwise than they were judged.
_FOREIGN_MODES = {
    "ANSI",
    "ANSI_QUOTES",
    "NO_BACKSLASH_ESCAPES",
    "DB2",
    "MAXDB",
    "MSSQL",
    "ORACLE",
    "POSTGRESQL",
}
_LOST = {0, 1053, 1152, 1927, 4031, *range(2000, 3000)}
# Errors whose messages quote only names and the statement itself.
_QUOTES_NO_VALUE = {
    *(1048, 1052, 1054, 1055, 1060, 1064, 1066, 1093, 1111, 1136, 1140, 1142, 1143, 1146, 1222, 1235, 1241),
    *(1242, 1248, 1264, 1265, 1267, 1305, 1364, 1365, 1406, 1451, 1452, 1582, 1792, 3819, 4025),
}
_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)
_DECODERS: dict[int, Callable[[Any], Json]] = {
    **dict.fromkeys((*_INTEGERS, FIELD_TYPE.YEAR), int),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), float),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), lambda text: text.replace(" ", "T")),
    FIELD_TYPE.JSON: lambda text: loads(text.encode()),
}


def _bits(value: bytes | None) -> int | None:
    return None if value is None else int.from_bytes(value)


class _NamedTls(ssl.SSLContext):
    """Checks the certificate against the URL's host, though the client is given a resolved address."""

    name: str

    def wrap_bio(self, incoming: Any, outgoing: Any, *_: Any, **__: Any) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_hostname=self.name)


class _Connection(Connection):
    """Two choices for which asyncmy has no option."""

    tls_is_optional = False

    async def _request_authentication(self: Any) -> None:
        self._client_flag &= ~CLIENT.MULTI_STATEMENTS
        if self.tls_is_optional and not self.server_capabilities & CLIENT.SSL:
            self._client_flag &= ~CLIENT.SSL
            self._ssl_context = None
        await super()._request_authentication()  # type: ignore[misc]


def _tls(target: Target, host: Host) -> ssl.SSLContext | None:
    mode, files = target.options["sslmode"], target.tls_files(host)
    if mode == "disable" or target.socket_file:
        return None
    tls = _NamedTls(ssl.PROTOCOL_TLS_CLIENT)
    tls.name, tls.check_hostname = target.host, mode == "verify-full"
    try:
        if "sslrootcert" in files:
            tls.load_verify_locations(files["sslrootcert"])
        elif mode.startswith("verify"):
            tls.load_default_certs()
        else:
            tls.verify_mode = ssl.CERT_NONE
        if "sslcert" in files:
            tls.load_cert_chain(files["sslcert"], files.get("sslkey"), password="")
    except OSError:
        raise Misconfigured("A certificate or key file in the connector's url cannot be read.") from None
    return tls


async def connect(target: Target, host: Host, options: SessionOptions) -> Session:
    for address in await target.addresses(host):
        connection = _Connection(  # type: ignore[no-untyped-call]
            host=address,
            port=target.port,
            unix_socket=target.socket_file,
            user=target.user,
            password=target.password.encode(),
            database=target.database,
            charset="utf8mb4",
            conv=_DECODERS,
            client_flag=CLIENT.FOUND_ROWS,
            autocommit=True,
            connect_timeout=4,
            ssl=_tls(target, host),
        )
        connection.tls_is_optional = target.options["sslmode"] == "prefer"
        session = MysqlSession(connection, options)
        try:
            await session.open()
        except BaseException as error:
            session.close()
            if not isinstance(error, MySQLError | OSError | ConnectionLost):
                raise
            code = error.args[0] if error.args else 0
            if code in (1045, 1698, 1130):
                raise SignInRefused from None
            if code in (1044, 1049):
                raise Misconfigured(
                    "The connector's database does not exist, or its user may not use it."
                ) from None
        else:
            return session
    raise Unreachable("The database did not accept a connection, or the TLS handshake with it failed.")


class MysqlSession(Session):
    COLUMNS = """
        SELECT c.table_schema, c.table_name, c.column_name, CAST(c.column_type AS CHAR),
            c.is_nullable = 'YES', c.column_key = 'PRI', k.parent, k.parent_column,
            CAST(c.column_comment AS CHAR)
        FROM information_schema.columns c
        LEFT JOIN (
            SELECT table_name, column_name, min(referenced_table_name) AS parent,
                min(referenced_column_name) AS parent_column
            FROM information_schema.key_column_usage
            WHERE table_schema = database() AND referenced_table_schema = database() AND :table IS NULL
            GROUP BY table_name, column_name HAVING count(*) = 1
        ) k ON k.table_name = c.table_name AND k.column_name = c.column_name
        WHERE c.table_schema = coalesce(:schema, database()) AND (:table IS NULL OR c.table_name = :table)
        ORDER BY 1, 2, c.ordinal_position"""
    IDENTITY = """
        SELECT concat(if(version() LIKE '%MariaDB%', 'MariaDB ', 'MySQL '),
                substring_index(version(), '-', 1)),
            (SELECT 'The database user is privileged across the server. Grant it only what agents need.'
             FROM information_schema.user_privileges WHERE privilege_type <> 'USAGE'
                AND replace(grantee, '''', '') = current_user() LIMIT 1),
            (SELECT concat('Writes to these tables cannot be rolled back: ', group_concat(t.table_name), '.')
             FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
             WHERE t.table_schema = database() AND e.transactions = 'NO')"""

    def __init__(self, connection: Any, options: SessionOptions) -> None:
        self._connection, self._options = connection, options
        self._limits = ""
        self._write_timeout: float | None = None

    async def open(self) -> None:
        await self._connection.connect()
        await self.run(["SELECT @@sql_mode"], modes := Rows())
        kept = ",".join(mode for mode in modes.values[0][0].split(",") if mode not in _FOREIGN_MODES)
        await self.command(f"SET NAMES utf8mb4, sql_mode = {self._literal(kept)}")

    async def read(self, query: Query, sink: Sink, timeout: float) -> None:
        await self._limit(timeout, sink.limit)
        await self.command("START TRANSACTION READ ONLY")
        try:
            await self._stream(query, sink, to_end=False)
        finally:
            if self.usable:
                await self.command("ROLLBACK")

    async def begin(self, timeout: float, *, isolated: bool) -> None:
        await self._limit(timeout, None)
        self._write_timeout = timeout
        if isolated:
            await self.command("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
        await self.command("START TRANSACTION")

    async def run(self, query: Query, sink: Sink) -> int:
        try:
            # MySQL's own time limit covers only SELECT.
            async with asyncio.timeout(self._write_timeout):
                return await self._stream(query, sink, to_end=True)
        except TimeoutError:
            raise TimedOut from None

    async def command(self, sql: str) -> None:
        with self._exchange():
            await self._connection.query(sql)

    def close(self) -> None:
        self._connection.close()

    async def _limit(self, timeout: float, rows: int | None) -> None:
        is_mariadb = "MariaDB" in self._connection.get_server_info()
        time = (
            f"max_statement_time = {timeout:f}"
            if is_mariadb
            else f"max_execution_time = {timeout * 1000:.0f}"
        )
        lock_wait, most = math.ceil(timeout), rows or 2**64 - 1
        limits = f"SET {time}, innodb_lock_wait_timeout = {lock_wait}, sql_select_limit = {most}"
        if limits != self._limits:
            await self.command(limits)
            self._limits = limits

    async def _stream(self, query: Query, sink: Sink, *, to_end: bool) -> int:
        sql = "".join(piece if isinstance(piece, str) else self._literal(piece.value) for piece in query)
        cursor, count, wanted = self._connection.cursor(SSCursor), 0, True
        with self._exchange():
            await cursor.execute(sql)
            if not cursor.description:
                return int(cursor.rowcount)
            sink.start([column[0] for column in cursor.description])
            readers = [_bits if column[1] == FIELD_TYPE.BIT else plain for column in cursor.description]
            while (row := await cursor.fetchone()) is not None:
                if not (wanted or to_end):
                    break
                count += 1
                wanted = wanted and sink.add([read(value) for read, value in zip(readers, row, strict=True)])
        # The protocol can stop a result only by hanging up.
        self.usable = row is None
        return count

    def _literal(self, value: Json) -> str:
        if value is None or isinstance(value, int | float | Decimal):
            return as_text(value)
        return f"'{self._connection.escape_string(as_text(value))}'"

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        self.usable = False
        try:
            yield
        except (MySQLError, OSError) as error:
            if isinstance(error, OSError) or len(error.args) < 2 or error.args[0] in _LOST:
                raise ConnectionLost from None
            self.usable = True
            raise self._translate(error.args[0], str(error.args[1])) from None
        self.usable = True

    def _translate(self, code: int, message: str) -> DriverError:
        if code in (1317, 1969, 3024):
            return TimedOut()
        if code in (1020, 1205, 1213):
            return Conflict()
        if self._options.discreet and code not in _QUOTES_NO_VALUE:
            place = re.search(r" for (key '[^']+'|column \S+ at row \d+)$", message)
            problem = "duplicate entry" if code == 1062 else "incorrect value"
            message = problem + place[0] if place and code != 1644 else f"error {code}. {WITHHELD}"
        return Rejected(f"The database refused the statement: {message.rstrip('.')}.", code=code)
