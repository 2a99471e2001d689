"""What a process does every few seconds: renew its leases, and report what it has seen."""

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING

import psycopg
from psycopg.types.json import Jsonb

from reach_admin.access.models import Key
from reach_admin.audit.writer import NotCommitted
from reach_admin.gateway.claims import LEASE_SECONDS

if TYPE_CHECKING:
    from reach_admin.gateway.runtime import Runtime

logger = logging.getLogger(__name__)

PERIOD = 2
_RENEW = """
    UPDATE reach_job SET lease_until = now() + %(seconds)s * interval '1 s' WHERE id IN (
        SELECT id FROM reach_job
        JOIN unnest(%(ids)s::uuid[], %(leases)s::text[]) AS held (id, lease) USING (id, lease)
        WHERE state = 'running' AND updated_at < now() - interval '1 s'
        FOR UPDATE OF reach_job SKIP LOCKED)"""
_REPORT = """
    INSERT INTO reach_process (name, role, seen_at, version, connectors)
    VALUES (%s, %s, now(), %s, %s)
    ON CONFLICT (name) DO UPDATE
    SET seen_at = now(), version = excluded.version, connectors = excluded.connectors"""
_KEYS = Key._meta.db_table
_USED = f"""
    UPDATE {_KEYS} SET last_used_at = now()
    WHERE prefix IN (SELECT prefix FROM {_KEYS} WHERE prefix = ANY (%s) FOR UPDATE SKIP LOCKED)"""


async def renew_leases(runtime: Runtime) -> None:
    """A task of its own, so that nothing slower can cost a running write its lease."""
    while True:
        await asyncio.sleep(PERIOD)
        if held := runtime.leases:
            with suppress(psycopg.Error):
                values = {"seconds": LEASE_SECONDS, "ids": list(held), "leases": list(held.values())}
                await runtime.durable.fetch(_RENEW, values)


async def beat(runtime: Runtime) -> None:
    while True:
        runtime.watcher.changed.clear()
        try:
            await report(runtime)
            await runtime.upstreams.tidy(runtime.watcher.snapshot)
        except Exception:
            logger.exception("The heartbeat failed")
        if runtime.pump:
            runtime.pump.wake()
        with suppress(TimeoutError):
            async with asyncio.timeout(PERIOD):
                await runtime.watcher.changed.wait()


async def report(runtime: Runtime, *, closing: bool = False) -> None:
    with suppress(psycopg.Error, NotCommitted):
        if closing:
            await runtime.volatile.fetch("DELETE FROM reach_process WHERE name = %s", [runtime.name])
        elif runtime.role != "command":
            connectors = {name: upstream.report() for name, upstream in runtime.upstreams.current.items()}
            version = runtime.watcher.snapshot.version
            await runtime.volatile.fetch(_REPORT, [runtime.name, runtime.role, version, Jsonb(connectors)])
        if used := list(runtime.used_keys):
            runtime.used_keys.clear()
            await runtime.volatile.fetch(_USED, [used])
        for entry in runtime.floods.counted(closing=closing):
            await runtime.writer.commit(entry)
