"""Promises that are about time: `python -m tests.benchmarks.limits`."""

import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from tests.support.gateway import Gateway
from tests.support.orders import ORDER, Shop
from tests.support.upstream import Upstream

WORKERS, RPS, BURST, SECONDS = 4, 50, 10, 10


def connection(made):
    """One kept-alive connection, and so one worker."""
    headers = {"Authorization": f"Bearer {made.agent.token}"}
    return aiohttp.ClientSession(made.gateway.url, headers=headers, connector=aiohttp.TCPConnector(limit=1))


async def read(session, made):
    async with session.post("/api/call", json={"tool": made.read, "payload": ORDER}) as response:
        await response.read()
        return response.status


async def admitted(made, pauses):
    """Each pause is one connection's wait between its calls."""

    async def press(pause, until):
        async with connection(made) as session:
            codes = []
            while time.monotonic() < until:
                codes.append(await read(session, made))
                await asyncio.sleep(pause)
            return codes.count(200)

    until = time.monotonic() + SECONDS
    return sum(await asyncio.gather(*(press(pause, until) for pause in pauses)))


async def timed(work):
    began = time.perf_counter()
    return await work, time.perf_counter() - began


async def five_hundred_slow_calls(slow, quick):
    async def one(made):
        async with connection(made) as session:
            return await read(session, made)

    async def meanwhile():
        await asyncio.sleep(0.7)
        async with aiohttp.ClientSession() as session:
            page, page_seconds = await timed(session.get(f"{slow.gateway.url}/"))
            page.raise_for_status()
        return page_seconds, (await timed(one(quick)))[1]

    await meanwhile()
    (codes, seconds), others = await asyncio.gather(
        timed(asyncio.gather(*(one(slow) for _ in range(500)))), meanwhile()
    )
    assert set(codes) == {200}
    return seconds, *others


async def revocation(made):
    """From just before the revoking request until the last call that any worker still served."""

    async def last_success():
        async with connection(made) as session:
            latest, until = 0.0, time.perf_counter() + 2.5
            while (sent := time.perf_counter()) < until:
                latest = sent if await read(session, made) == 200 else latest
                await asyncio.sleep(0.01)
            return latest

    pressing = asyncio.gather(*(last_success() for _ in range(24)))
    await asyncio.sleep(0.5)
    began = time.perf_counter()
    await asyncio.to_thread(made.gateway.admin.delete, f"keys/{made.agent.token[:12]}")
    return max(await pressing) - began


def main():
    with (
        TemporaryDirectory(prefix="reach-bench-") as folder,
        Gateway(Path(folder, "home")).running(workers=WORKERS) as gateway,
        Upstream() as upstream,
        Upstream() as sleepy,
    ):
        for name, pauses in (("even", [0.05] * 24), ("skewed", [0.002, *[1.0] * 12])):
            made = Shop(gateway, upstream, agent={"rate_limit": {"rps": RPS, "burst": BURST}})
            count = asyncio.run(admitted(made, pauses))
            print(f"{RPS}/s for {SECONDS} s, {name} load: {count} of at most {RPS * SECONDS + BURST}")
        sleepy.on("GET", lambda _: asyncio.sleep(1, {}))
        seconds, page, call = asyncio.run(
            five_hundred_slow_calls(Shop(gateway, sleepy), Shop(gateway, upstream))
        )
        print(
            f"500 calls to a 1 s upstream: {seconds:.2f} s; meanwhile a page {page * 1000:.0f} ms",
            end="",
        )
        print(f" and another connector's call {call * 1000:.0f} ms")
        lag = asyncio.run(revocation(Shop(gateway, upstream)))
        print(f"A revoked key's last call: {lag * 1000:.0f} ms later")


if __name__ == "__main__":
    main()
