"""A tool call on the reference server over streamable HTTP, against the SDK's own client."""

from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client

from tests.support.contract import context
from tests.support.discovery import discovered
from tests.support.mcp_servers import everything
from tests.support.servers import free_port


@asynccontextmanager
async def pair(folder: Path):
    arguments = {"message": "hello"}
    with everything(folder, free_port()) as url:
        async with discovered("mcp", {"url": url}) as driver, Client(url) as client:

            async def through_driver():
                return await driver.execute(driver.prepare(driver.operations["echo"], arguments), context())

            async def bare_library():
                return await client.call_tool("echo", arguments)

            yield through_driver, bare_library
