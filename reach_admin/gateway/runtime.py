"""All that one process keeps for running calls, on one long-lived event loop."""

import asyncio
import atexit
import logging
import secrets
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any, ClassVar, Literal

import uvloop
from django.db import connection

from reach_admin import celery
from reach_admin.audit.writer import Writer
from reach_admin.database import Link
from reach_admin.gateway import heartbeat, pipeline
from reach_admin.gateway.call import Call
from reach_admin.gateway.job_reader import JobReader
from reach_admin.gateway.pump import Pump
from reach_admin.gateway.sessions import Sessions
from reach_admin.gateway.traffic.backlogs import Backlogs
from reach_admin.gateway.traffic.floods import Floods
from reach_admin.gateway.traffic.rates import Rates
from reach_admin.gateway.upstreams import Upstreams
from reach_admin.gateway.watcher import TRUSTED_FOR, Watcher
from reach_admin.jobs.outcomes import Outcome

logger = logging.getLogger(__name__)

Role = Literal["web", "worker", "command"]
DRAIN_SECONDS = 25


class Runtime:
    current: ClassVar[Runtime | None] = None
    _starting: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, role: Role) -> None:
        self.role = role
        self.name = secrets.token_hex(8)
        self.loop = asyncio.get_running_loop()
        self.durable = Link()
        self.volatile = Link("SET synchronous_commit = off")
        """For counters and leases that are not worth waiting for the disk."""
        self.writer = Writer()
        self.watcher = Watcher(self.durable)
        self.upstreams = Upstreams(self.name, self.volatile, self.durable)
        self.rates = Rates(self.volatile)
        self.sessions = Sessions(self.volatile, self.durable)
        self.jobs = JobReader(self.durable, self.watcher)
        self.floods = Floods()
        self.backlogs = Backlogs()
        self.pump = Pump(self) if role == "worker" else None
        self.leases: dict[str, str] = {}
        """The token of each job that is running here, by call id."""
        self.used_keys: set[str] = set()
        self.shadows = 0
        self.started = False
        self.leaving = False
        """It still serves, but has been told to stop."""
        self._calls: set[asyncio.Task[Any]] = set()
        self._chores: set[asyncio.Task[Any]] = set()

    @classmethod
    async def start(cls, role: Role) -> Runtime:
        runtime = cls.current = cls(role)
        watcher = runtime.watcher
        await watcher.catch_up()
        for chore in (
            watcher.listen(),
            watcher.poll(),
            heartbeat.beat(runtime),
            heartbeat.renew_leases(runtime),
        ):
            runtime.spawn(chore, drained=False)
        if runtime.pump:
            runtime.spawn(runtime.pump.drain())
        runtime.started = True
        return runtime

    @classmethod
    def in_background(cls, role: Role = "command") -> Runtime:
        """This process's runtime, started on a thread of its own if it has none."""
        if cls.current and cls.current.started:
            return cls.current
        with cls._starting:
            if cls.current is None:
                loop = uvloop.new_event_loop()
                threading.Thread(target=loop.run_forever, name="runtime", daemon=True).start()
                atexit.register(cls.stop_background)
                asyncio.run_coroutine_threadsafe(cls.start(role), loop).result()
            assert cls.current
            return cls.current

    @classmethod
    def stop_background(cls) -> None:
        if runtime := cls.current:
            asyncio.run_coroutine_threadsafe(runtime.stop(), runtime.loop).result()

    async def stop(self) -> None:
        """Take no more jobs, let the calls in flight finish, and close."""
        if self.pump:
            self.pump.stop()
        self.jobs.stop_waiting()
        deadline = self.loop.time() + DRAIN_SECONDS
        while self._calls and self.loop.time() < deadline:
            await asyncio.wait(self._calls, timeout=deadline - self.loop.time())
        for task in (leftover := self._chores | self._calls):
            task.cancel()
        await asyncio.gather(*leftover, return_exceptions=True)
        await heartbeat.report(self, closing=True)
        await self.upstreams.close()
        for closable in (self.writer, self.durable, self.volatile):
            await closable.close()
        Runtime.current = None

    async def is_ready(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(TRUSTED_FOR):
                await self.watcher.catch_up()
                return not (self.watcher.failing or self.leaving)
        return False

    async def run(self, call: Call) -> Outcome:
        return await pipeline.run(call)

    async def submit(self, call: Call) -> Outcome:
        """Run a caller's call. If the caller goes away, the call still runs and is recorded."""
        return await asyncio.shield(self.spawn(pipeline.run(call)))

    def spawn[Answer](
        self, work: Coroutine[Any, Any, Answer], *, drained: bool = True
    ) -> asyncio.Task[Answer]:
        """Shutting down waits for a drained task, and cancels any other."""
        task = self.loop.create_task(work, context=Context())
        (self._calls if drained else self._chores).add(task)
        task.add_done_callback(self._finished)
        return task

    def wake_worker(self, after: float = 0) -> None:
        self.loop.call_later(after, self.pump.wake if self.pump else celery.wake)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._calls.discard(task)
        self._chores.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A task failed", exc_info=error)


def on_runtime[Answer](work: Callable[[Runtime], Awaitable[Answer]]) -> Answer:
    """For synchronous code, outside any transaction: run on the event loop, with every committed change."""
    connection.close()  # Nothing holds a connection while it waits on an upstream.
    runtime = Runtime.in_background()

    async def caught_up() -> Answer:
        await runtime.watcher.catch_up()
        return await work(runtime)

    return asyncio.run_coroutine_threadsafe(caught_up(), runtime.loop).result()
