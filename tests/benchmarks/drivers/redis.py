"""Reading a short string, against redis-py's asyncio client."""

from contextlib import asynccontextmanager
from pathlib import Path

from redis.asyncio import Redis

from tests.support.contract import connected, context
from tests.support.redis_server import redis_server, redis_url


@asynccontextmanager
async def pair(folder: Path):
    with redis_server(folder) as server:
        url, call = redis_url(server.port), context()
        server.client.set("shop:greeting", "hello")
        async with (
            connected("redis", {"url": url, "prefix": "shop:"}) as driver,
            Redis.from_url(url) as client,
        ):
            operation = driver.operations["redis.get"]

            async def through_driver():
                return await driver.execute(driver.prepare(operation, {"key": "greeting"}), call)

            async def bare_library():
                return (await client.get("shop:greeting")).decode()

            yield through_driver, bare_library
