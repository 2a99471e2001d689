"""PostgreSQL, through libpq's pipeline mode: a whole read-only transaction is one round trip."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import certifi
import psycopg
from psycopg import generators, pq
from psycopg.abc import PQGen
from psycopg.pq.abc import PGresult
from psycopg.waiting import wait_async

from connectors.errors import DriverError, Forbidden, Misconfigured, Rejected, Unreachable
from connectors.host import Host
from connectors.sql import postgres_values
from connectors.sql.database import SignInRefused
from connectors.sql.rows import MAX_BYTES, Rows
from connectors.sql.session import (
    WITHHELD,
    Conflict,
    ConnectionLost,
    Query,
    Session,
    SessionOptions,
    Sink,
    TimedOut,
    TooLarge,
)
from connectors.sql.target import OWN_DATABASE, Target
from connectors.sql.tokens import quote

# Set in each transaction, so that they hold behind a pooler and whatever an earlier statement did.
_SETTINGS = b"""SELECT pg_catalog.set_config('statement_timeout', $1, true),
    pg_catalog.set_config('search_path', coalesce($2, pg_catalog.current_setting('search_path')), true),
    pg_catalog.set_config('standard_conforming_strings', 'on', true),
    pg_catalog.set_config('cursor_tuple_fraction', '1', true),
    pg_catalog.set_config('extra_float_digits', '1', true),
    pg_catalog.set_config('DateStyle', 'ISO', true),
    pg_catalog.set_config('IntervalStyle', 'iso_8601', true)"""
_HOLDS_LEDGER = "SELECT 1 FROM pg_catalog.pg_class WHERE relname = 'reach_ledger' AND relkind IN ('r', 'p')"
# libpq holds a whole row, of up to a gigabyte, before we see its size. So the server refuses one, by a cast
# that fails. OFFSET keeps the test away from rows that the query would not return.
_TOO_LARGE = "reach_row_too_large"
_SIZE_GUARD = f""") q OFFSET 0) r WHERE CASE WHEN pg_catalog.octet_length(ROW(r.*)::text) <= {MAX_BYTES}
    THEN true ELSE ('{_TOO_LARGE}' || (ROW(r.*) IS NULL))::boolean END"""
_NO_FILE = f"{os.devnull}/none"
_QUOTED_OR_NUMBER = re.compile(r"[\"'].*|0x\w+|\d+", re.DOTALL)
_WAKE_SECONDS = 60.0


class _Step(NamedTuple):
    sql: bytes
    values: Sequence[bytes | None] = ()
    types: Sequence[int] = ()
    sink: Sink | None = None


async def connect(target: Target, host: Host, options: SessionOptions) -> Session:
    failure: DriverError = Unreachable("The database did not accept a connection.")
    for address in await target.addresses(host):
        try:
            connection = await psycopg.AsyncConnection.connect(**_parameters(target, host), hostaddr=address)
        except psycopg.Error as error:
            failure = _connect_failure(error) or failure
            continue
        session = PostgresSession(connection, options)
        try:
            # A pooler, a tunnel or a replica gives the gateway's database an address that looks foreign.
            await session.read([_HOLDS_LEDGER], ledgers := Rows(), 10)
            if ledgers.values:
                raise Forbidden(OWN_DATABASE)
        except BaseException:
            session.close()
            raise
        return session
    raise failure


def _parameters(target: Target, host: Host) -> dict[str, Any]:
    """libpq fills whatever is left out from the gateway's own environment and home folder."""
    verifies = target.options["sslmode"].startswith("verify")
    return {
        "host": target.host,
        "port": target.port,
        "dbname": target.database,
        "user": target.user,
        "password": target.password,
        "passfile": _NO_FILE,
        "require_auth": "none,password,md5,scram-sha-256",
        "gssencmode": "disable",
        "sslcertmode": "allow" if "sslcert" in target.options else "disable",
        "sslcert": _NO_FILE,
        "sslkey": _NO_FILE,
        "sslrootcert": certifi.where() if verifies else _NO_FILE,
        "sslcrl": _NO_FILE,
        "sslcrldir": "",
        "sslnegotiation": "postgres",
        "channel_binding": "prefer",
        "requirepeer": "",
        "target_session_attrs": "any",
        "options": "",
        "client_encoding": "UTF8",
        "application_name": "agent-reach",
        "connect_timeout": 4,
        **target.options,
        **target.tls_files(host),
    }


def _connect_failure(error: psycopg.Error) -> DriverError | None:
    # libpq gives no SQLSTATE for a failed sign-in.
    text = str(error)
    if re.search(r'authentication|no password supplied|pg_hba|role ".*" (does not exist|is not perm)', text):
        return SignInRefused()
    if re.search(r'database ".*" does not exist|permission denied for database', text):
        return Misconfigured("The connector's database does not exist, or its user may not connect to it.")
    if re.search("SSL|certificate", text):
        return Unreachable("The TLS handshake with the database failed, or its certificate is not trusted.")
    return None


class PostgresSession(Session):
    COLUMNS = """
        SELECT n.nspname, c.relname, a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
            EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'
                AND a.attnum = ANY (conkey)),
            f.parent, f.attname, col_description(c.oid, a.attnum)
        FROM pg_class c
        JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        LEFT JOIN LATERAL (
            SELECT replace(k.confrelid::regclass::text, '"', '') AS parent, p.attname
            FROM pg_constraint k JOIN pg_attribute p ON p.attrelid = k.confrelid
                AND p.attnum = k.confkey[array_position(k.conkey, a.attnum)]
            WHERE k.conrelid = c.oid AND k.contype = 'f' ORDER BY k.oid LIMIT 1
        ) f ON true
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
            AND has_column_privilege(c.oid, a.attnum, 'SELECT, INSERT, UPDATE')
            AND (n.nspname = :schema AND c.relname = :table OR :table IS NULL
                AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)')
        ORDER BY 1, 2, a.attnum"""
    IDENTITY = """
        SELECT 'PostgreSQL ' || current_setting('server_version'), (
            SELECT 'The database role is privileged (' || string_agg(DISTINCT power, ', ')
                || '). Use a role that is granted only the tables that agents need.'
            FROM pg_roles, LATERAL (VALUES
                (rolsuper, 'superuser'), (rolcreaterole, 'creates roles'), (rolreplication, 'replication'),
                (rolbypassrls, 'bypasses row security'),
                (rolname ~ '^pg_(read|write|execute)_(server|all_data)|^pg_signal_b|^rds_superuser',
                    rolname::text)
            ) AS powers (held, power)
            WHERE held AND (rolname = current_user
                OR pg_has_role(oid, 'MEMBER') AND current_setting('is_superuser') = 'off'))"""

    def __init__(self, connection: psycopg.AsyncConnection[Any], options: SessionOptions) -> None:
        self._connection, self._options = connection, options
        self._wire = connection.pgconn
        self._wire.enter_pipeline_mode()
        self._search_path = quote(options.schema, "postgres").encode() if options.schema else None

    async def read(self, query: Query, sink: Sink, timeout: float) -> None:
        if sink.limit:
            query = ["SELECT * FROM (SELECT * FROM (", *query, _SIZE_GUARD]
        # With a cursor the server stops at the row cap, and takes nothing but a plain query.
        declare = _Step(*postgres_values.bind(["DECLARE result NO SCROLL CURSOR FOR ", *query]))
        fetch = _Step(f"FETCH {sink.limit or 'ALL'} FROM result".encode(), sink=sink)
        try:
            await self._exchange(
                [_Step(b"BEGIN READ ONLY"), self._configure(timeout), declare, fetch, _Step(b"ROLLBACK")]
            )
        except DriverError:
            if self.usable:
                with suppress(DriverError):
                    await self.command("ROLLBACK")
            raise

    async def begin(self, timeout: float, *, isolated: bool) -> None:
        begin = b"BEGIN ISOLATION LEVEL REPEATABLE READ" if isolated else b"BEGIN"
        await self._exchange([_Step(begin), self._configure(timeout)])

    async def run(self, query: Query, sink: Sink) -> int:
        return await self._exchange([_Step(*postgres_values.bind(query), sink)])

    async def command(self, sql: str) -> None:
        await self._exchange([_Step(sql.encode())])

    def close(self) -> None:
        self._wire.finish()

    def _configure(self, timeout: float) -> _Step:
        return _Step(_SETTINGS, [b"%d" % max(1, timeout * 1000), self._search_path])

    async def _exchange(self, steps: list[_Step]) -> int:
        self.usable = False
        try:
            count, failure = await wait_async(self._converse(steps), self._wire.socket, _WAKE_SECONDS)
        except psycopg.OperationalError:
            raise ConnectionLost from None
        self.usable = True
        if failure:
            raise self._translate(failure)
        return count

    def _converse(self, steps: list[_Step]) -> PQGen[tuple[int, PGresult | None]]:
        wire, count, failure = self._wire, 0, None
        for step in steps:
            wire.send_query_params(step.sql, step.values, step.types or None)
        wire.pipeline_sync()
        yield from generators.send(wire)
        for step in steps:
            if step.sink and not failure:
                wire.set_single_row_mode()
            reader = postgres_values.RowReader(step.sink) if step.sink else None
            while result := (yield from generators.fetch(wire)):
                if result.status == pq.ExecStatus.FATAL_ERROR:
                    if result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) != b"ERROR":
                        raise ConnectionLost
                    failure = result
                elif reader and result.status != pq.ExecStatus.PIPELINE_ABORTED:
                    reader.take(result)
                    count = result.command_tuples or 0
        yield from generators.fetch(wire)  # The answer to the sync.
        return count, failure

    def _translate(self, result: PGresult) -> DriverError:
        field = pq.DiagnosticField
        # DETAIL is left out always: it quotes whole rows.
        state, message, hint, source = _fields(
            result, field.SQLSTATE, field.MESSAGE_PRIMARY, field.MESSAGE_HINT, field.CONTEXT
        )
        if state == "57014":
            return TimedOut()
        if state in ("40001", "40P01", "55P03"):
            return Conflict()
        if _TOO_LARGE in message:
            return TooLarge()
        if self._options.discreet:
            if source and not source.startswith("unnamed portal parameter"):
                message, hint = f"a function or trigger failed. {WITHHELD}", ""
            elif not source and not state.startswith(("42", "23", "25", "0A")):
                message, hint = _QUOTED_OR_NUMBER.sub("[value]", message), ""
        text = f"The database refused the statement: {message.rstrip('.')}. {hint}".strip()
        return Rejected(text, sqlstate=state)


def _fields(result: PGresult, *names: int) -> Iterator[str]:
    return ((result.error_field(name) or b"").decode(errors="replace") for name in names)
