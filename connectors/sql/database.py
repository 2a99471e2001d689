"""Transactions on a pool, with failures that say whether a write may have been applied."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module

from connectors.base import Probe
from connectors.errors import CredentialRefused, DriverError, Interrupted, Throttled, Unreachable
from connectors.host import Host
from connectors.sql.pool import Pool
from connectors.sql.rows import Rows
from connectors.sql.session import Conflict, Query, Session, SessionOptions, Sink
from connectors.sql.settings import DatabaseSettings
from connectors.sql.target import Target

PROBE_SECONDS = 8

# Shares of a call's timeout. The server gives up first, then we do, and only then would the gateway, which
# has to call the outcome of a write unknown.
_SERVER_SHARE = 0.8
_OWN_SHARE = 0.9
# SQLSTATE classes with which a server answers COMMIT after rolling back: deferred constraints and triggers.
_REFUSED_COMMIT = ("22", "23", "P0")


class SignInRefused(CredentialRefused):
    def __init__(self) -> None:
        super().__init__("The database refused the connector's user name or password.")


class Database:
    def __init__(self, settings: DatabaseSettings, host: Host, options: SessionOptions) -> None:
        self._settings, self._host, self._options = settings, host, options
        self.pool = Pool(settings, self._connect)

    @cached_property
    def target(self) -> Target:
        return self._settings.target(self._host)

    async def read(self, query: Query, sink: Sink, timeout: float) -> None:
        await self.use(lambda session: session.read(query, sink, self.statement_timeout(timeout)), timeout)

    async def use[T](
        self, work: Callable[[Session], Awaitable[T]], timeout: float, *, commit: bool = False
    ) -> T:
        session, has_turn = None, False
        try:
            try:
                async with asyncio.timeout(timeout * _OWN_SHARE):
                    await self.pool.wait_turn()
                    has_turn = True
                    session = await self.pool.take()
                    outcome = await work(session)
            except TimeoutError:
                if session:
                    session.usable = False
                if has_turn:
                    raise Unreachable("The database did not answer in time. Nothing was changed.") from None
                raise Throttled("All of the connector's database connections stayed busy.") from None
            if commit:
                await _commit(session)
            return outcome
        except BaseException as error:
            if session and not isinstance(error, DriverError):
                session.usable = False
            raise
        finally:
            if has_turn:
                self.pool.end_turn(session)

    async def write[T](
        self, work: Callable[[Session], Awaitable[T]], timeout: float, *, isolated: bool = False
    ) -> T:
        """Run `work` in one transaction, and commit unless it raises."""

        async def transaction(session: Session) -> T:
            try:
                await session.begin(self.statement_timeout(timeout), isolated=isolated)
                return await work(session)
            except DriverError:
                await _roll_back(session)
                raise

        return await self.use(transaction, timeout, commit=True)

    def statement_timeout(self, call_timeout: float) -> float:
        return min(self._settings.statement_timeout, call_timeout * _SERVER_SHARE)

    async def probe(self) -> Probe:
        """Signs in afresh, since a pooled connection outlives a changed password."""
        rows = Rows()
        try:
            async with asyncio.timeout(PROBE_SECONDS * _OWN_SHARE):
                session = await self._connect()
                try:
                    await session.read([session.IDENTITY], rows, PROBE_SECONDS)
                finally:
                    session.close()
        except TimeoutError:
            raise Unreachable("The database did not answer in time.") from None
        except CredentialRefused as error:
            return Probe(error.message, "refused")
        version, *warnings = rows.values[0]
        has_account = self.target.dialect != "sqlite"
        return Probe(version, "accepted" if has_account else "untested", tuple(filter(None, warnings)))

    async def _connect(self) -> Session:
        # Each database's client library is loaded only where it is used.
        backend = import_module(f"connectors.sql.{self.target.dialect}")
        session: Session = await backend.connect(self.target, self._host, self._options)
        return session


async def _commit(session: Session) -> None:
    try:
        await session.command("COMMIT")
    except DriverError as error:
        session.usable = False
        if isinstance(error, Conflict) or error.details.get("sqlstate", "").startswith(_REFUSED_COMMIT):
            raise
        raise Interrupted(
            "The database did not confirm the commit, so the write may have been applied."
        ) from None


async def _roll_back(session: Session) -> None:
    if session.usable:
        session.usable = False
        with suppress(DriverError):
            await session.command("ROLLBACK")
            session.usable = True
