from typing import Self
from urllib.parse import SplitResult

from pydantic import Field, field_validator, model_validator

from connectors import HostAccess, Json, Model, SecretUrl, Settings, placeholders
from connectors.server_settings import Certificate, host_in, server_url


def split_url(url: str) -> SplitResult:
    parts = server_url(url, "amqp", "amqps")
    if parts is None or "@" in parts.path:
        raise ValueError("write amqp://USER:PASSWORD@HOST[:PORT][/VHOST], or amqps:// for TLS")
    return parts


class QueueSettings(Settings):
    url: SecretUrl
    """Such as amqp://user:password@broker.internal:5672/vhost, or amqps:// for TLS."""
    queues: list[str] = []
    """The queues that `queue.publish` may reach; `*` matches anything. They must already exist."""
    exchanges: list[str] = []
    """The exchanges that `queue.publish` may reach; `*` matches anything. They must already exist."""
    ca_certificate: Certificate = None
    """The PEM text of the authority that signed the broker's certificate, if it is not a public one."""
    pool_size: int = Field(8, ge=1, le=100)
    """The most connections that each gateway process opens. Each carries one message at a time."""
    max_bytes: int = Field(1_000_000, ge=1, le=100_000_000)
    """The largest message."""

    @field_validator("url")
    @classmethod
    def _usable_url(cls, url: SecretUrl) -> SecretUrl:
        host_in(url, split_url)
        return url

    def address(self) -> str:
        return self.url.address()

    def host_access(self) -> list[HostAccess]:
        return host_in(self.url, split_url)


class QueueBinding(Model):
    queue: str = ""
    """The queue to publish to. Give this or `exchange`."""
    exchange: str = ""
    """The exchange to publish to."""
    routing_key: str = ""
    """For an exchange. It may hold placeholders, such as `order.{event}`."""
    message: Json = None
    """Text or JSON with placeholders, such as `{"id": "{order_id}"}`. By default, all the arguments."""
    headers: dict[str, str] = {}
    """Message headers, whose values may hold placeholders."""

    @model_validator(mode="after")
    def _one_fixed_destination(self) -> Self:
        if bool(self.queue) == bool(self.exchange):
            raise ValueError("give either queue or exchange")
        if self.queue and self.routing_key:
            raise ValueError("routing_key goes with exchange, not with queue")
        if placeholders.names([self.queue, self.exchange]):
            raise ValueError("a queue or exchange name cannot hold a placeholder")
        return self
