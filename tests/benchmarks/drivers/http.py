"""A declared GET through the driver, beside the same request on a bare aiohttp session."""

from contextlib import asynccontextmanager

import aiohttp

from connectors import Context
from tests.support.contract import connected
from tests.support.http_upstream import operation, upstream_server


@asynccontextmanager
async def pair(folder):
    get_order = operation("get_order", "GET /orders/{order_id}", ["order_id"])
    headers = {"Authorization": "Bearer benchmark-token"}
    async with upstream_server() as upstream, aiohttp.ClientSession(headers=headers) as session:
        settings = {"url": upstream.url, "auth": {"type": "bearer", "token": "benchmark-token"}}
        async with connected("http", settings, [get_order]) as driver:

            async def through_driver():
                upstream.seen.clear()
                request = driver.prepare(get_order, {"order_id": "10086"})
                return (await driver.execute(request, Context("call", "benchmark", 8))).data

            async def bare_library():
                upstream.seen.clear()
                async with session.get(f"{upstream.url}/orders/10086") as response:
                    return await response.json()

            yield through_driver, bare_library
