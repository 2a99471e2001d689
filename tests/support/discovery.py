"""Drivers that offer what their upstream lists."""

from contextlib import asynccontextmanager

from tests.support.contract import connected, declared


@asynccontextmanager
async def discovered(kind, settings):
    """A connected driver, with every operation that it discovered accepted as it came."""
    async with connected(kind, settings) as driver:
        for name, found in (await driver.discover()).items():
            operation = declared(kind, name, found["effect"], found["binding"], found["input"])
            driver.check(operation)
            driver.operations[name] = operation
        yield driver
