"""A worker's side of the queue: leases due jobs and runs each through the pipeline."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING

import orjson
import psycopg

from reach_admin.database import Link
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.claims import LEASE_SECONDS
from reach_admin.gateway.job_reader import COLUMNS, as_jobs
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure

if TYPE_CHECKING:
    from reach_admin.gateway.runtime import Runtime

logger = logging.getLogger(__name__)

LARGEST_TAKE = 64
MOST_RUNNING = 1000
SET_ASIDE_SECONDS = 15
_IDLE_POLL, _EAGER_POLL = 1.0, 0.03


def resumed(runtime: Runtime, job: Job) -> Call:
    """The call that a job stands for, as it first arrived."""
    request = job.request
    address = request.get("address")
    origin = Origin(
        request.get("via", "rest"),
        agent=job.agent,
        key_prefix=request.get("key_prefix"),
        started_by=request.get("started_by"),
        address=ip_address(address) if address else None,
    )
    ask = Ask.model_construct(
        connection=job.connector,
        operation=job.operation,
        payload=request.get("payload", {}),
        session_id=job.session_id,
        reason=request.get("reason"),
        on_behalf_of=request.get("on_behalf_of"),
    )
    return Call(
        runtime,
        origin,
        ask,
        id=str(job.id),
        trace_id=job.trace_id.hex,
        parent_id=str(job.parent_id) if job.parent_id else None,
        purpose=job.purpose,
        refusal=None if request else Failure("invalid_arguments", "This call's arguments have been erased."),
        inherited_secrets=request.get("inherited_secrets", []),
        job=job,
        lease=job.lease,
        in_doubt=job.sent_at is not None,
        read_untrusted=request.get("read_untrusted", False),
        request_recorded=True,
    )


class Pump:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._link = Link()
        self._running: Counter[str] = Counter()
        self._woken = asyncio.Event()
        self._eager_until = 0.0
        self._stopping = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Not by cancelling: jobs that it was just taking would lie leased to nobody."""
        self._stopping = True
        self.wake()

    async def drain(self) -> None:
        try:
            while not self._stopping:
                self._woken.clear()
                try:
                    more = await self._take()
                except psycopg.Error:
                    more = False
                except Exception:
                    logger.exception("The queue could not be read")
                    more = False
                # A lock released by another process sends no message, so jobs set aside are watched for.
                with suppress(TimeoutError):
                    eager = time.monotonic() < self._eager_until
                    async with asyncio.timeout(0 if more else _EAGER_POLL if eager else _IDLE_POLL):
                        await self._woken.wait()
        finally:
            await self._link.close()

    async def _take(self) -> bool:
        """Returns whether there may be more to take at once."""
        runtime, snapshot = self._runtime, self._runtime.watcher.snapshot
        room = min(LARGEST_TAKE, MOST_RUNNING - self._running.total())
        if room <= 0 or not runtime.watcher.is_current:
            return False
        rooms = {}
        for name, listing in snapshot.listings.items():
            if listing.row.paused or listing.row.breaker_forced:
                rooms[name] = 0
            elif (cap := self._cap(name) - self._running[name]) < room:
                rooms[name] = max(0, cap)
        argument = {
            "rooms": rooms,
            "room": room,
            "paused_agents": snapshot.paused_agents,
            "writes_paused": snapshot.writes_paused,
            "lease": secrets.token_hex(8),
            "lease_seconds": LEASE_SECONDS,
            "aside_seconds": SET_ASIDE_SECONDS,
        }
        query = f"SELECT {COLUMNS} FROM reach_job_take(%s::jsonb)"
        jobs = as_jobs(await self._link.fetch(query, [orjson.dumps(argument).decode()]))
        if any(job.state == "running" for job in jobs):
            # A change made just before the approval must be the one that the job is checked against.
            await runtime.watcher.catch_up()
        for job in jobs:
            if job.state == "running" and job.lease:
                self._running[job.connector] += 1
                runtime.leases[str(job.id)] = job.lease
                runtime.spawn(self._run(job))
            else:
                self._eager_until = time.monotonic() + SET_ASIDE_SECONDS
        return bool(jobs)

    def _cap(self, connector: str) -> int:
        snapshot = self._runtime.watcher.snapshot
        own = snapshot.listings[connector].spec.resilience
        return (
            own if "concurrency" in own.model_fields_set else snapshot.settings.defaults.resilience
        ).concurrency

    async def _run(self, job: Job) -> None:
        try:
            await self._runtime.run(resumed(self._runtime, job))
        finally:
            if self._runtime.leases.get(str(job.id)) == job.lease:
                del self._runtime.leases[str(job.id)]
            self._running[job.connector] -= 1
            self.wake()
