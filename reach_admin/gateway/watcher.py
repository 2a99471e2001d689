"""Keeps a process's snapshot current: LISTEN for speed, and a poll in case a notification is lost."""

import asyncio
import logging
import time

import psycopg

from reach_admin.batching import Batcher
from reach_admin.database import Link, in_thread
from reach_admin.gateway.snapshot import Snapshot, load
from reach_admin.registry.models import CHANGES_CHANNEL, Installation

logger = logging.getLogger(__name__)

POLL = 0.4
TRUSTED_FOR = 5.0
_LISTEN_AGAIN_AFTER = 2.0
_VERSION = f"SELECT version FROM {Installation._meta.db_table}"


class Watcher:
    def __init__(self, link: Link) -> None:
        self.snapshot = Snapshot()
        self.changed = asyncio.Event()
        self._link = link
        self._listener = Link()
        self._confirmed_at = -TRUSTED_FOR
        self._checks: Batcher[None, None] = Batcher(self._check)
        self.failing = False

    @property
    def is_current(self) -> bool:
        return time.monotonic() - self._confirmed_at < TRUSTED_FOR

    async def catch_up(self) -> None:
        """Returns with every change committed before this was called, if the database answers."""
        await self._checks.submit(None)

    async def catch_up_for(self, key_digest: str | None) -> None:
        """A key works the moment that it is made, even if this process has not yet been told of it."""
        if key_digest and key_digest not in self.snapshot.keys and not self.failing:
            await self.catch_up()

    async def poll(self) -> None:
        """Apart from listening, so that nothing that befalls the listener can hold up a revocation."""
        while True:
            await asyncio.sleep(POLL)
            await self.catch_up()

    async def listen(self) -> None:
        try:
            while True:
                try:
                    async with self._listener.use() as connection:
                        # Saying it again changes nothing, but shows up a connection that has gone silent.
                        await connection.execute(f"LISTEN {CHANGES_CHANNEL}")
                        async for _ in connection.notifies(timeout=_LISTEN_AGAIN_AFTER):
                            self._checks.submit(None)
                except psycopg.Error:
                    await asyncio.sleep(POLL)
        finally:
            await self._listener.close()

    async def _check(self, waiting: list[None]) -> list[None]:
        began = time.monotonic()
        try:
            [(version,)] = await self._link.fetch(_VERSION)
            if version != self.snapshot.version:
                self.snapshot = await in_thread(load, self.snapshot)
                self.changed.set()
        except Exception as error:
            if not self.failing:
                logger.error("The configuration cannot be confirmed: %s", type(error).__name__, exc_info=True)
            self.failing = True
        else:
            if self.failing:
                logger.info("The configuration is confirmed again")
            self._confirmed_at, self.failing = began, False
        return waiting
