"""Room at the upstream: its breaker, its rate limit and a slot under its concurrency cap."""

import asyncio
import random

from reach_admin.gateway.call import Call
from reach_admin.gateway.stages.admission import Postponed, rate_limited
from reach_admin.gateway.traffic.slots import Slots
from reach_admin.jobs.outcomes import Failure

HELD_OPEN_RECHECK = 2


class Permit:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.gate = call.upstream.gate(call.tool)
        self.is_trial = False
        self.healthy: bool | None = None
        """What the call learnt of the upstream, after its retries."""
        self.slots: list[Slots] = []

    def release(self) -> None:
        for slots in self.slots:
            slots.release()
        if self.gate.breaker.end(self.healthy, self.gate.policy, trial=self.is_trial):
            self._call.note("breaker_opened", cooldown=self.gate.policy.breaker_cooldown)


async def reserve(call: Call) -> None:
    """Before intent is recorded, so that a write that finds no room has certainly not been sent."""
    permit = call.permit = Permit(call)
    gate = permit.gate
    # A probe is how an admin learns that the upstream is back, so no breaker stops it.
    guarded = call.purpose != "probe"
    if guarded:
        _check_breaker(call, permit)
    try:
        await _take_token(call, permit)
        for slots in gate.slots:
            await slots.acquire(gate.policy.timeout)
            permit.slots.append(slots)
    except TimeoutError:
        if call.job:
            raise Postponed("its turn in the queue", 0.1) from None
        message = f"{call.tool.listing.name} is at its limit of {slots.cap} calls at once. Nothing was sent."
        raise Failure("overloaded", message, retry_after=1) from None
    if guarded:
        _check_breaker(call, permit)
        if gate.breaker.begin():
            permit.is_trial = True
            call.note("breaker_trial")


async def connector_wait(call: Call) -> float:
    """0 if the connector's rate limit admits one more request."""
    rate, name = call.tool.listing.spec.rate_limit, call.tool.listing.name
    return await call.runtime.rates.take(f"connector {name}", rate.rps, rate.burst) if rate else 0.0


async def _take_token(call: Call, permit: Permit) -> None:
    waited = 0.0
    while wait := await connector_wait(call):
        # Nobody is waiting on a job or on the reads made for it, so these wait instead of failing.
        if not (call.job or call.origin.on_authority):
            raise rate_limited("connector", wait)
        if waited > permit.gate.policy.timeout:
            raise (
                Postponed("the connector's rate limit", wait) if call.job else rate_limited("connector", wait)
            )
        pause = wait + random.uniform(0, 0.1 + waited / 4)
        await asyncio.sleep(pause)
        waited += pause


def _check_breaker(call: Call, permit: Permit) -> None:
    listing = call.tool.listing
    wait = HELD_OPEN_RECHECK if listing.row.breaker_forced else permit.gate.breaker.wait()
    if not wait:
        return
    if call.job:
        raise Postponed("the connector's breaker to close", min(wait, 5))
    cause = "An admin has opened its breaker" if listing.row.breaker_forced else "It has been failing"
    raise Failure("breaker_open", f"{listing.name} is not being called. {cause}.", retry_after=wait)
