"""Connections lent for one transaction at a time, strictly in the order of asking."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from connectors.errors import DriverError
from connectors.sql.session import Session
from connectors.sql.settings import DatabaseSettings

# Under load a connection proves itself with every call, and a ping would double the round trips.
_TRUSTED_IDLE_SECONDS = 1.0
_PING_SECONDS = 1.0


class Pool:
    def __init__(self, settings: DatabaseSettings, connect: Callable[[], Awaitable[Session]]) -> None:
        self.capacity = settings.pool_size + settings.max_overflow
        self.in_use = 0
        self._settings, self._connect = settings, connect
        self._turns = asyncio.Semaphore(self.capacity)
        self._waiting = 0
        self._idle: list[tuple[Session, float]] = []
        self._opened: dict[Session, float] = {}
        self._last_loss = self._last_close = 0.0

    async def wait_turn(self) -> None:
        """Follow it with `take`, and always with `end_turn`."""
        self._waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self._waiting -= 1
        self.in_use += 1

    async def take(self) -> Session:
        while self._idle:
            session, since = self._idle.pop()
            healthy = False
            try:
                healthy = await self._is_healthy(session, since)
            finally:
                if not healthy:
                    self._discard(session)
            if healthy:
                return session
        session = await self._connect()
        self._opened[session] = monotonic()
        return session

    def end_turn(self, session: Session | None) -> None:
        if session is not None:
            if not session.usable:
                self._last_loss = monotonic()
            if session.usable and self._opened[session] > self._last_close:
                self._idle.append((session, monotonic()))
            else:
                self._discard(session)
        while self._idle and not self._waiting and len(self._opened) > self._settings.pool_size:
            self._discard(self._idle.pop(0)[0])
        self.in_use -= 1
        self._turns.release()

    def close(self) -> None:
        """Connections in use finish their work first."""
        self._last_close = monotonic()
        while self._idle:
            self._discard(self._idle.pop()[0])

    async def _is_healthy(self, session: Session, idle_since: float) -> bool:
        now = monotonic()
        if now - self._opened[session] > self._settings.pool_recycle:
            return False
        if self._settings.pool_pre_ping and idle_since < max(now - _TRUSTED_IDLE_SECONDS, self._last_loss):
            try:
                async with asyncio.timeout(_PING_SECONDS):
                    await session.command("SELECT 1")
            except DriverError, TimeoutError:
                return False
        return True

    def _discard(self, session: Session) -> None:
        del self._opened[session]
        session.close()
