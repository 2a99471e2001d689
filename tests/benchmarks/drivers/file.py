"""Reading a local text file of 4 KB, against pathlib in a thread."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.contract import connected, context


@asynccontextmanager
async def pair(folder: Path):
    file, call = folder / "reports" / "sales.csv", context()
    file.parent.mkdir()
    file.write_text("10086,paid,19.9\n" * 256)
    async with connected("file", {"root": str(folder)}) as driver:
        operation = driver.operations["file.read"]

        async def through_driver():
            return await driver.execute(driver.prepare(operation, {"path": "reports/sales.csv"}), call)

        async def bare_library():
            return await asyncio.to_thread(file.read_text, "utf-8")

        yield through_driver, bare_library
