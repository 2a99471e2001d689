"""kombu blocks, so each conversation with the broker runs in a thread, on a connection of its own."""

import asyncio
import selectors
import ssl
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import kombu
from amqp import exceptions

from connectors import CredentialRefused, Host, Interrupted, JsonObject, Misconfigured, Rejected, Unreachable
from connectors.queue.settings import QueueSettings, split_url

_FAILURES = (OSError, exceptions.AMQPError)
_NO_ROUTE = 312
# A firewall may have dropped a connection that sat idle for longer, and the message sent into it would be
# left in doubt.
_LONGEST_IDLE = 30


@dataclass(frozen=True)
class Message:
    exchange: str
    """Empty for the default exchange, which routes to the queue named by the routing key."""
    routing_key: str
    body: bytes
    content_type: str
    headers: dict[str, str]


class Link:
    """One connection, and its channel in confirm mode."""

    def __init__(self, connection: Any, timeout: float) -> None:
        self._connection = connection
        try:
            connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            self._socket = connection.connection.sock
            self.set_timeout(timeout)
            self._channel = connection.channel()
            # The library would ask with the first message, where a failure leaves that message in doubt.
            self._channel.confirm_select()
            self._channel._confirm_selected = True
        except BaseException:
            connection.collect()
            raise
        self._producer = kombu.Producer(self._channel, auto_declare=False)
        self.last_used = time.monotonic()

    def set_timeout(self, seconds: float) -> None:
        self._socket.settimeout(seconds)

    def usable(self) -> bool:
        # A broker says nothing to an idle publisher, except goodbye.
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            return time.monotonic() - self.last_used < _LONGEST_IDLE and not selector.select(0)

    def publish(self, message: Message, headers: dict[str, str], **properties: Any) -> None:
        try:
            self._producer.publish(
                message.body,
                exchange=message.exchange,
                routing_key=message.routing_key,
                content_type=message.content_type,
                content_encoding="utf-8",
                headers=message.headers | headers,
                delivery_mode=2,
                mandatory=True,
                retry=False,
                **properties,
            )
        except exceptions.MessageNacked as error:
            # Some of an exchange's queues may have taken it, as may a queue that then failed.
            raise Interrupted("The broker did not confirm the message: a queue is full or down.") from error
        except _FAILURES as error:
            if getattr(error, "reply_code", None) == _NO_ROUTE:
                lacking = "is bound to this routing key" if message.exchange else "has this name"
                raise Rejected(f"No queue {lacking}, so the message was not published.") from error
            if isinstance(error, exceptions.ChannelError):
                raise Rejected(f"The broker refused the message: {error.reply_text}") from error
            raise Interrupted("The broker's confirmation did not arrive.") from error

    def fault(self, kind: str, name: str) -> str | None:
        """What the broker has against a queue or an exchange. Asking declares nothing."""
        try:
            if kind == "queue":
                self._channel.queue_declare(name, passive=True)
            else:
                self._channel.exchange_declare(name, "direct", passive=True)
        except exceptions.ChannelError as error:
            return str(error.reply_text)
        except _FAILURES as error:
            raise Unreachable("The connection to the broker broke.") from error
        return None

    def server(self) -> JsonObject:
        return dict(self._connection.connection.server_properties)

    def close(self, *, politely: bool = True) -> None:
        with suppress(*_FAILURES):
            self.set_timeout(1)
            if politely:
                self._connection.connection.close()
        self._connection.collect()


class Broker:
    def __init__(self, settings: QueueSettings, host: Host) -> None:
        try:
            self._url = split_url(settings.url.reveal(host))
        except ValueError as error:
            raise Misconfigured(f"The connector's URL is not valid: {error}.") from None
        self._authority = settings.ca_certificate
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(settings.pool_size, "queue")
        self._idle: deque[Link] = deque()
        self._jobs: set[Future[Any]] = set()
        self._closed = False

    def in_use(self) -> int:
        return sum(job.running() for job in self._jobs)

    async def run[T](self, work: Callable[[Link], T], timeout: float) -> T:
        """Start `work` in the first half of the timeout, or never."""
        start_by = time.monotonic() + timeout / 2
        job = self._threads.submit(self._work, work, start_by, timeout)
        outcome = asyncio.wrap_future(job)
        self._jobs.add(job)
        try:
            await asyncio.wait([outcome], timeout=timeout / 2)
            if job.cancel():
                raise Unreachable("Every connection to the broker stayed busy.")
            return await outcome
        finally:
            outcome.cancel()
            self._jobs.discard(job)

    async def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False)
        await asyncio.to_thread(self._close_idle)

    def _work[T](self, work: Callable[[Link], T], start_by: float, timeout: float) -> T:
        link = self._idle_link() or self._open(start_by)
        try:
            if time.monotonic() > start_by:
                raise Unreachable("The broker was too slow to accept a connection.")
            link.set_timeout(timeout)
            outcome = work(link)
        except BaseException:
            # A confirm that is still on its way would be taken for the next message's.
            link.close(politely=False)
            raise
        link.last_used = time.monotonic()
        self._idle.append(link)
        if self._closed:
            self._close_idle()
        return outcome

    def _idle_link(self) -> Link | None:
        with suppress(IndexError):
            while not (link := self._idle.pop()).usable():
                link.close()
            return link
        return None

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _open(self, start_by: float) -> Link:
        port = self._url.port or (5671 if self._url.scheme == "amqps" else 5672)
        lookup = asyncio.run_coroutine_threadsafe(
            self._host.resolve(self._url.hostname or "", port), self._loop
        )
        try:
            addresses = lookup.result(start_by - time.monotonic())
        except TimeoutError:
            raise Unreachable("The broker's host name did not resolve in time.") from None
        for tried, address in enumerate(addresses):
            timeout = max((start_by - time.monotonic()) / (len(addresses) - tried), 0.01)
            try:
                return Link(self._connection(address, port, timeout), timeout)
            except (exceptions.AccessRefused, exceptions.NotAllowed) as error:
                raise CredentialRefused(f"The broker refused the connector: {error.reply_text}") from error
            except ssl.SSLError as error:
                raise Unreachable("The TLS handshake failed, or the certificate is not trusted.") from error
            except _FAILURES:
                continue
        raise Unreachable("The broker did not accept a connection.")

    def _connection(self, address: str, port: int, timeout: float) -> kombu.Connection:
        # Left to itself, kombu would check neither the certificate nor its name.
        tls: Any = self._url.scheme == "amqps" and {
            "context": {"check_hostname": True, "cadata": self._authority},
            "server_hostname": self._url.hostname,
            "do_handshake_on_connect": False,
        }
        return kombu.Connection(
            hostname=address,
            port=port,
            userid=unquote(self._url.username or ""),
            password=unquote(self._url.password or ""),
            virtual_host=unquote(self._url.path[1:]) or "/",
            transport="pyamqp",
            ssl=tls,
            connect_timeout=timeout,
            transport_options={"confirm_publish": True},
        )
