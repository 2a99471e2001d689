"""Reads jobs from the event loop, and lets any number of callers wait for theirs on one query."""

import asyncio
from contextlib import suppress
from contextvars import Context
from typing import Any

import psycopg

from reach_admin.database import Link
from reach_admin.gateway.watcher import Watcher
from reach_admin.jobs import waits
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Outcome
from reach_admin.jobs.states import OPEN

COLUMNS = ", ".join(f'"{field.column}"' for field in Job._meta.concrete_fields)
_FIELDS = [field.attname for field in Job._meta.concrete_fields]
POLL = 0.04


def as_jobs(rows: list[tuple[Any, ...]]) -> list[Job]:
    return [Job.from_db("default", _FIELDS, row) for row in rows]


class JobReader:
    def __init__(self, link: Link, watcher: Watcher) -> None:
        self._link, self._watcher = link, watcher
        self._waiting: dict[str, list[asyncio.Future[Job | None]]] = {}
        self._polling: asyncio.Task[None] | None = None
        self._closing = False

    async def get(self, call_id: str) -> Job | None:
        return next(iter(await self._select("id = %s", call_id)), None)

    async def with_idempotency(self, digest: str) -> Job | None:
        return next(iter(await self._select("idempotency = %s", digest)), None)

    async def outcome_within(self, known: Outcome, seconds: float) -> Outcome:
        """The job's outcome as soon as it has one, or else its state when the time is up."""
        call_id, loop = known.meta["call_id"], asyncio.get_running_loop()
        ended: asyncio.Future[Job | None] = loop.create_future()
        self._waiting.setdefault(call_id, []).append(ended)
        if self._polling is None:
            self._polling = loop.create_task(self._poll(), context=Context())
        job = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._closing else seconds):
                    job = await ended
        finally:
            self._waiting[call_id].remove(ended)
            if not self._waiting[call_id]:
                del self._waiting[call_id]
        with suppress(psycopg.Error):
            job = job or await self.get(call_id)
        outcome = job.outcome() if job else known
        if "repeat" in known.meta:
            outcome.meta["repeat"] = True
        return outcome

    def stop_waiting(self) -> None:
        """So that a process that is shutting down is not kept up by long polls."""
        self._closing = True
        for call_id in self._waiting:
            self._wake(call_id, None)

    async def _poll(self) -> None:
        while self._waiting:
            await asyncio.sleep(POLL)
            with suppress(psycopg.Error):
                ended = "id = ANY (%s::uuid[]) AND state <> ALL (%s)"
                for job in await self._select(ended, list(self._waiting), list(OPEN)):
                    self._wake(str(job.id), job)
        self._polling = None

    def _wake(self, call_id: str, job: Job | None) -> None:
        for ended in self._waiting.get(call_id, ()):
            if not ended.done():
                ended.set_result(job)

    async def _select(self, condition: str, *parameters: Any) -> list[Job]:
        rows = await self._link.fetch(f"SELECT {COLUMNS} FROM reach_job WHERE {condition}", parameters)
        jobs, snapshot = as_jobs(rows), self._watcher.snapshot
        for job in jobs:
            listing, caller = snapshot.listings.get(job.connector), snapshot.callers.get(job.agent)
            connector, agent = listing.row if listing else None, caller.row if caller else None
            job.waiting_for = waits.cause(job, connector, agent, writes_paused=snapshot.writes_paused)
        return jobs
