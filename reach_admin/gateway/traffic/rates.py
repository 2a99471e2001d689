"""Rate limits that hold across processes, which lease small blocks of tokens from Postgres."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from reach_admin.database import BatchedFunction, Link

LEASE = 1.0


@dataclass(slots=True)
class _Block:
    limit: tuple[float, int]
    tokens: int = 0
    expires_at: float = 0.0
    empty_until: float = 0.0
    waiting: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rates:
    def __init__(self, link: Link) -> None:
        self._take = BatchedFunction(link, "reach_take_tokens")
        self._blocks: dict[str, _Block] = {}

    async def take(self, name: str, rps: float, burst: int | None = None) -> float:
        """0 if the call may go ahead, or else the seconds until one could."""
        limit = (rps, burst or math.ceil(rps))
        block = self._blocks.get(name)
        if block is None or block.limit != limit:
            block = self._blocks[name] = _Block(limit)
        if (wait := _take_leased(block)) is not None:
            return wait
        block.waiting += 1
        try:
            async with block.turn:
                if (wait := _take_leased(block)) is not None:
                    return wait
                return await self._lease(name, block)
        finally:
            block.waiting -= 1

    async def _lease(self, name: str, block: _Block) -> float:
        rps, burst = block.limit
        # At most a fiftieth of a second's worth lies unused in any process, and under 100 a second none.
        wanted = max(block.waiting, int(min(rps / 50, burst / 8)))
        granted, wait = await self._take(name=name, rate=rps, burst=burst, wanted=wanted)
        now = time.monotonic()
        block.tokens, block.expires_at, block.empty_until = max(granted - 1, 0), now + LEASE, now + wait
        return 0.0 if granted else max(float(wait), 0.001)


def _take_leased(block: _Block) -> float | None:
    now = time.monotonic()
    if block.tokens and now < block.expires_at:
        block.tokens -= 1
        return 0.0
    return block.empty_until - now if now < block.empty_until else None
