"""A unary call from a dict to a dict, against grpcio with protobuf's JSON mapping."""

from contextlib import asynccontextmanager
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.support.contract import context
from tests.support.discovery import discovered
from tests.support.grpc_shop import TOKEN, Shop


@asynccontextmanager
async def pair(folder: Path):
    order = {"order_id": 10086, "state": "PAID", "lines": [{"sku": "A-1", "cents": 1999}]}
    with Shop(folder).serving() as shop:
        async with (
            discovered("grpc", shop.settings()) as driver,
            grpc.aio.insecure_channel(f"127.0.0.1:{shop.port}", [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            kind = shop.message("shop.v1.Order")
            echo = channel.unary_unary("/shop.v1.Orders/Echo", kind.SerializeToString, kind.FromString)
            operation = driver.operations["shop-v1-Orders-Echo"]

            async def through_driver():
                return await driver.execute(driver.prepare(operation, order), context())

            async def bare_library():
                reply = await echo(ParseDict(order, kind()), metadata=[("authorization", f"Bearer {TOKEN}")])
                return MessageToDict(reply)

            yield through_driver, bare_library
