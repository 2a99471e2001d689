"""A connector's concurrency cap across processes, each of which leases a share of the slots."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from contextvars import Context

import psycopg

from reach_admin.database import BatchedFunction

LEASE = 6.0
_KEPT_WARM = 2.0
_WHILE_WAITING, _WHILE_SCARCE, _WHILE_PLENTIFUL = 0.02, 0.05, 0.25


class Slots:
    def __init__(self, share: BatchedFunction, name: str, holder: str, cap: int) -> None:
        self.cap = cap
        self.in_use = 0
        self._share, self._name, self._holder = share, name, holder
        self._allowed = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._used_at = 0.0
        self._demand = asyncio.Event()
        self._leasing: asyncio.Task[None] | None = None

    async def acquire(self, patience: float) -> None:
        """Raises TimeoutError if no slot comes free in time."""
        self._used_at = time.monotonic()
        if self.in_use < self._allowed and not self._waiters:
            self.in_use += 1
            return
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        self._waiters.append(turn)
        self._demand.set()
        if self._leasing is None:
            self._leasing = loop.create_task(self._lease(), context=Context())
        try:
            async with asyncio.timeout(patience):
                await turn
        except BaseException:
            if turn.done() and not turn.cancelled() and turn.exception() is None:
                self.release()
            raise

    def release(self) -> None:
        self.in_use -= 1
        self._admit()

    async def close(self) -> None:
        if self._leasing:
            self._leasing.cancel()
            with suppress(psycopg.Error):
                await self._ask(0, 0, 0)

    def _admit(self) -> None:
        while self._waiters and (self._waiters[0].done() or self.in_use < self._allowed):
            if not (turn := self._waiters.popleft()).done():
                self.in_use += 1
                turn.set_result(None)

    async def _lease(self) -> None:
        while True:
            # Spare slots keep the database off the call's path; a small cap has none to spare.
            spare = self.cap // 16 if time.monotonic() - self._used_at < _KEPT_WARM else 0
            wanted = self.in_use + len(self._waiters)
            had = self._allowed = min(self._allowed, wanted + spare)
            self._demand.clear()
            try:
                self._allowed = await self._ask(wanted, spare, max(self.in_use, had))
            except psycopg.Error as error:
                self._fail_waiters(error)
            self._admit()
            if not (wanted or spare or self._waiters):
                self._leasing = None
                return
            # Slots that it has just yielded are free for others only once it has said so.
            if (self._waiters and self._allowed < wanted) or self._allowed < had:
                await asyncio.sleep(_WHILE_WAITING)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(_WHILE_PLENTIFUL if spare else _WHILE_SCARCE):
                    await self._demand.wait()

    async def _ask(self, wanted: int, spare: int, kept: int) -> int:
        lease = {"holder": self._holder, "cap": self.cap, "seconds": LEASE}
        return int(await self._share(name=self._name, wanted=wanted, spare=spare, kept=kept, **lease))

    def _fail_waiters(self, error: Exception) -> None:
        while self._waiters:
            if not (turn := self._waiters.popleft()).done():
                turn.set_exception(error)
