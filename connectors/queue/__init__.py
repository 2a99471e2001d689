"""Publishing to RabbitMQ and other AMQP 0-9-1 brokers, with confirms."""

from connectors.queue.driver import QueueDriver

__all__ = ["QueueDriver"]
