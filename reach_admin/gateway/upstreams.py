"""This process's live side of each connector: its driver, breakers, slots and recent latency."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from connectors import Driver, DriverError, JsonObject
from reach_admin.audit.redaction import Scrubber
from reach_admin.database import BatchedFunction, Link
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.gateway.token_store import SharedTokens
from reach_admin.gateway.traffic.breaker import Breaker, RetryBudget
from reach_admin.gateway.traffic.slots import Slots
from reach_admin.registry.catalog import Listing, Tool
from reach_admin.registry.installation import Defaults
from reach_admin.registry.specs import Resilience

logger = logging.getLogger(__name__)

LATENCY_STALE_AFTER = 5.0
# A short password, such as "shop", also occurs in honest data, which must reach the agent unchanged.
SHORTEST_REMOVED_FROM_DATA = 8


@dataclass
class Standing:
    """What has been learnt of an upstream. It outlasts edits to the connector."""

    breakers: dict[str, Breaker] = field(default_factory=dict)
    retries: RetryBudget = field(default_factory=RetryBudget)
    latency: float = 0.0
    measured_at: float = 0.0

    def measured(self, seconds: float) -> None:
        now = time.monotonic()
        fresh = now - self.measured_at < 1
        self.latency = 0.8 * self.latency + 0.2 * seconds if fresh else seconds
        self.measured_at = now

    def is_slow(self, threshold: float) -> bool:
        """Queued calls run elsewhere, so now and then one goes direct to measure the upstream again."""
        if self.latency < threshold:
            return False
        if time.monotonic() - self.measured_at < LATENCY_STALE_AFTER:
            return True
        self.measured_at = time.monotonic() - 1
        return False


@dataclass(frozen=True, slots=True)
class Gate:
    """What one operation's calls pass through."""

    policy: Resilience
    breaker: Breaker
    slots: tuple[Slots, ...]


class Upstream:
    def __init__(
        self, upstreams: Upstreams, listing: Listing, defaults: Defaults, standing: Standing
    ) -> None:
        self.listing, self.defaults, self.standing = listing, defaults, standing
        self.policy = defaults.resilience.overridden_by(listing.spec.resilience)
        self.calls = 0
        self._upstreams = upstreams
        self._gates: dict[str, Gate] = {}
        self._connected = False
        self._connecting = asyncio.Lock()
        self._scrubbers: tuple[list[str], Scrubber, Scrubber] = ([], Scrubber(()), Scrubber(()))

    @cached_property
    def driver(self) -> Driver[Any]:
        return self.listing.build_driver(SharedTokens(self._upstreams.durable, self.listing))

    async def connected(self) -> Driver[Any]:
        if not self._connected:
            async with self._connecting:
                if not self._connected:
                    await self.driver.connect()
                    self._connected = True
        return self.driver

    def gate(self, tool: Tool) -> Gate:
        """An operation that sets its own breaker or cap has one apart; the connector's cap still holds."""
        if tool.name not in self._gates:
            policy, own = (
                self.policy.overridden_by(tool.spec.resilience),
                tool.spec.resilience.model_fields_set,
            )
            scope = tool.name if own & {"breaker_failures", "breaker_cooldown"} else ""
            caps = {tool.full_name: policy.concurrency} if "concurrency" in own else {}
            caps[self.listing.name] = self.policy.concurrency
            slots = tuple(self._upstreams.slots(name, cap) for name, cap in caps.items())
            self._gates[tool.name] = Gate(policy, self.standing.breakers.setdefault(scope, Breaker()), slots)
        return self._gates[tool.name]

    def scrubber(self, *, for_data: bool) -> Scrubber:
        try:
            texts = self.driver.hidden_texts()
        except DriverError:
            texts = self._scrubbers[0]
        if texts != self._scrubbers[0]:
            self._scrubbers = (list(texts), Scrubber(texts), Scrubber(texts, SHORTEST_REMOVED_FROM_DATA))
        return self._scrubbers[2] if for_data else self._scrubbers[1]

    def report(self) -> JsonObject:
        states = {breaker.state for breaker in self.standing.breakers.values()}
        worst = next((state for state in ("open", "half_open") if state in states), "closed")
        in_flight = self._upstreams.slots(self.listing.name, self.policy.concurrency).in_use
        return {
            "breaker": worst,
            "in_flight": in_flight,
            "pool": self.driver.pool() if self._connected else None,
        }

    async def close(self) -> None:
        if "driver" in self.__dict__:
            try:
                await self.driver.close()
            except Exception:
                logger.exception("The connector %s did not close cleanly", self.listing.name)


class Upstreams:
    def __init__(self, holder: str, volatile: Link, durable: Link) -> None:
        self.durable = durable
        self.current: dict[str, Upstream] = {}
        self._retired: list[Upstream] = []
        self._slots: dict[str, Slots] = {}
        self._holder, self._share = holder, BatchedFunction(volatile, "reach_share_slots")

    def get(self, listing: Listing, snapshot: Snapshot) -> Upstream:
        old, defaults = self.current.get(listing.name), snapshot.settings.defaults
        if old and old.listing is listing and old.defaults is defaults:
            return old
        same = old and _identity(old.listing) == _identity(listing)
        new = Upstream(self, listing, defaults, old.standing if old and same else Standing())
        if old and old.listing.row.revision > listing.row.revision:
            self._retired.append(new)  # For a call that began before the change.
        else:
            self._retired += filter(None, [old])
            self.current[listing.name] = new
        return new

    def slots(self, name: str, cap: int) -> Slots:
        if name not in self._slots:
            self._slots[name] = Slots(self._share, name, self._holder, cap)
        self._slots[name].cap = cap
        return self._slots[name]

    async def tidy(self, snapshot: Snapshot) -> None:
        """Close the drivers of changed and removed connectors, once their last calls are over."""
        for name in list(self.current):
            if name in snapshot.listings:
                self.get(snapshot.listings[name], snapshot)
            else:
                self._retired.append(self.current.pop(name))
        idle = [upstream for upstream in self._retired if not upstream.calls]
        self._retired = [upstream for upstream in self._retired if upstream.calls]
        for upstream in idle:
            await upstream.close()

    async def close(self) -> None:
        for upstream in (*self._retired, *self.current.values()):
            await upstream.close()
        await asyncio.gather(*(slots.close() for slots in self._slots.values()))


def _identity(listing: Listing) -> tuple[object, ...]:
    return listing.row.created_at, listing.row.address, listing.row.breaker_resets
