"""Publishing a persistent message to a durable queue with a confirm, against kombu in a thread."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import kombu

from tests.support.contract import connected, context
from tests.support.rabbitmq import amqp_url, rabbitmq


@asynccontextmanager
async def pair(folder: Path):
    payload, call = {"queue": "orders", "message": {"order_id": 10086, "state": "paid"}}, context()
    with rabbitmq(folder) as server:
        server.channel.queue_declare("orders", durable=True, auto_delete=False)
        producer = kombu.Producer(server.channel, routing_key="orders")
        async with connected("queue", {"url": amqp_url(server.port), "queues": ["orders"]}) as driver:
            operation = driver.operations["queue.publish"]

            async def through_driver():
                return await driver.execute(driver.prepare(operation, payload), call)

            async def bare_library():
                return await asyncio.to_thread(producer.publish, payload["message"], delivery_mode=2)

            yield through_driver, bare_library
