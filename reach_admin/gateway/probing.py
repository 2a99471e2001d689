"""Asking an upstream about itself: a handshake, or the operations that it has."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from connectors import Driver, DriverError, JsonObject, Misconfigured, Probe, Unreachable
from connectors.secrets import secrets_in
from reach_admin.config.links import nothing_to_call
from reach_admin.errors import Unavailable
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.monitoring import health
from reach_admin.gateway.runtime import Runtime, on_runtime
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.connectors import administered
from reach_admin.registry.catalog import Listing
from reach_admin.registry.specs import Read

logger = logging.getLogger(__name__)

LONGEST_DISCOVERY = 60


@dataclass(frozen=True)
class Probed:
    connection: str
    ok: bool
    latency_ms: float
    credential: str
    """accepted, refused or untested."""
    detail: str
    warnings: tuple[str, ...] = ()


def probe_connector(actor: Actor, name: str) -> Probed:
    administered(actor, name)
    probed = on_runtime(lambda runtime: probe(runtime, runtime.watcher.snapshot.listings[name], actor.name))
    health.note_probe(probed)
    return probed


def discover(actor: Actor, name: str) -> dict[str, JsonObject]:
    """The operations that an MCP or gRPC upstream lists now."""
    administered(actor, name)
    try:
        return on_runtime(lambda runtime: list_operations(runtime, runtime.watcher.snapshot.listings[name]))
    except DriverError as error:
        raise Unavailable(error.message) from None


async def list_operations(runtime: Runtime, listing: Listing) -> dict[str, JsonObject]:
    return await _with_driver(runtime, listing, lambda driver: driver.discover(), LONGEST_DISCOVERY)


async def probe(runtime: Runtime, listing: Listing, asked_by: str, *, handshake: bool = False) -> Probed:
    """By the connector's `probe` read if it has one, and otherwise by the driver's own handshake."""
    began = time.perf_counter()
    try:
        if listing.spec.probe and not handshake:
            ok, found = await _by_read(runtime, listing, listing.spec.probe, asked_by)
        else:
            found = await _with_driver(runtime, listing, lambda driver: driver.probe())
            ok = found.credential != "refused"
        warnings = (*found.warnings, *filter(None, [nothing_to_call(listing)]))
    except DriverError as error:
        ok, found, warnings = False, Probe(error.message, _credential(error.details)), ()
    latency = round((time.perf_counter() - began) * 1000, 1)
    return Probed(listing.name, ok, latency, found.credential, found.detail, warnings)


async def _by_read(runtime: Runtime, listing: Listing, read: Read, asked_by: str) -> tuple[bool, Probe]:
    ask = Ask(connection=listing.name, operation=read.operation, payload=read.payload)
    origin = Origin("probe", started_by=asked_by, on_authority=True)
    outcome = await runtime.submit(Call(runtime, origin, ask, purpose="probe"))
    if outcome.error:
        return False, Probe(outcome.error["message"], _credential(outcome.error["details"]))
    has_credential = any(secret.source != "plain" for secret in secrets_in(listing.settings))
    return True, Probe(f"{read.operation} succeeded", "accepted" if has_credential else "untested")


def _credential(details: JsonObject) -> Literal["refused", "untested"]:
    return "refused" if details.get("upstream_status") in (401, 403) else "untested"


async def _with_driver[Answer](
    runtime: Runtime, listing: Listing, ask: Callable[[Driver[Any]], Awaitable[Answer]], timeout: float = 0
) -> Answer:
    upstream = runtime.upstreams.get(listing, runtime.watcher.snapshot)
    upstream.calls += 1
    try:
        async with asyncio.timeout(timeout := timeout or upstream.policy.timeout):
            return await ask(await upstream.connected())
    except DriverError as error:
        error.message = upstream.scrubber(for_data=False).scrub(error.message)
        raise
    except TimeoutError:
        raise Unreachable(f"The upstream did not answer within {timeout:g} s.") from None
    except Exception as error:
        logger.exception("The driver of %s failed", listing.name)
        raise Misconfigured(f"The connector failed ({type(error).__name__}).") from None
    finally:
        upstream.calls -= 1
