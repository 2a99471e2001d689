"""Connections that pass the egress guard, read replies up to a limit, and never resend.

Commands go straight to a pooled connection: redis-py's client would retry them, and its errors do not tell
a failure to connect from a lost reply.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote

from redis import exceptions
from redis._parsers import _AsyncRESP2Parser
from redis.asyncio import BlockingConnectionPool, Connection

from connectors import (
    BadReply,
    CredentialRefused,
    DriverError,
    Host,
    Interrupted,
    Misconfigured,
    Rejected,
    Throttled,
    Unreachable,
)
from connectors.redis.settings import RedisSettings, split_url
from connectors.transport import default_tls

Command = tuple[str | bytes | int, ...]

_BUSY = ("BUSY", "LOADING", "TRYAGAIN", "MASTERDOWN", "CLUSTERDOWN")


class _BoundedParser(_AsyncRESP2Parser):
    limit: int
    _taken = 0

    def _clear(self) -> None:
        self._taken = 0
        super()._clear()  # type: ignore[no-untyped-call]

    async def _read(self, length: int) -> bytes:
        # A value's length comes before the value, so a huge one is refused unread.
        self._taken += length
        if self._taken > self.limit:
            raise BadReply(f"The reply is larger than {self.limit} bytes. Ask for fewer items or fields.")
        return await super()._read(length)


class Link(Connection):
    def __init__(self, *, guard: Host, tls: ssl.SSLContext | None, max_bytes: int, **options: Any) -> None:
        parser = type("Parser", (_BoundedParser,), {"limit": max_bytes})
        super().__init__(parser_class=parser, **options)
        self._guard = guard
        self._tls = tls
        self._address = ""

    def _connection_arguments(self) -> dict[str, Any]:
        name = self.host if self._tls else None
        return {"host": self._address, "port": self.port, "ssl": self._tls, "server_hostname": name}

    async def _connect(self) -> None:
        addresses = await self._guard.resolve(self.host, self.port)
        for self._address in addresses:
            try:
                await super()._connect()  # type: ignore[no-untyped-call]
            except OSError:
                if self._address == addresses[-1]:
                    raise
            else:
                return

    async def ask(self, *commands: Command) -> list[Any]:
        """Send commands in one round trip, and give their replies."""
        try:
            await self.send_packed_command(self.pack_commands(commands))
            replies = [await self.read_response() for _ in commands]
            in_transaction = replies[-1] if commands[-1] == ("EXEC",) else None
            for reply in in_transaction or ():
                if isinstance(reply, exceptions.ResponseError):
                    raise reply
        except exceptions.RedisError as error:
            broke = Interrupted("The connection to Redis broke before its reply was complete.")
            raise _refusal(error) or broke from error
        return replies

    async def one(self, *command: str | bytes | int) -> Any:
        return (await self.ask(command))[0]


class Pool:
    def __init__(self, settings: RedisSettings, host: Host) -> None:
        try:
            url = split_url(settings.url.reveal(host))
        except ValueError as error:
            raise Misconfigured(f"The connector's URL is not valid: {error}.") from None
        tls = None
        if url.scheme == "rediss":
            authority = settings.ca_certificate
            tls = ssl.create_default_context(cadata=authority) if authority else default_tls()
        self.in_use = 0
        self.has_credential = bool(url.password)
        self._links = BlockingConnectionPool(
            max_connections=settings.pool_size,
            timeout=None,
            connection_class=Link,
            guard=host,
            tls=tls,
            max_bytes=settings.max_bytes,
            host=url.hostname,
            port=url.port or 6379,
            db=int(url.path.lstrip("/") or 0),
            username=unquote(url.username or "") or None,
            password=unquote(url.password or "") or None,
            protocol=2,
            socket_timeout=None,
            driver_info=None,
        )

    @asynccontextmanager
    async def link(self, timeout: float) -> AsyncIterator[Link]:
        link = await self._acquire(timeout / 2)
        self.in_use += 1
        try:
            yield link
        except BaseException:
            # It may still be watching a key, or have replies on their way.
            await link.disconnect(nowait=True)
            raise
        finally:
            self.in_use -= 1
            await self._links.release(link)

    async def _acquire(self, timeout: float) -> Link:
        try:
            async with asyncio.timeout(timeout):
                link: Link = await self._links.get_connection()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise Unreachable(f"No connection to Redis was ready within {timeout:g} s.") from None
        except exceptions.RedisError as error:
            if isinstance(error.__cause__, DriverError):
                raise error.__cause__ from None
            if isinstance(error.__cause__, ssl.SSLError):
                raise Unreachable("The TLS handshake failed, or the certificate is not trusted.") from error
            raise _refusal(error) or Unreachable("Redis did not accept a connection.") from error
        return link

    async def close(self) -> None:
        await self._links.disconnect()


def _refusal(error: exceptions.RedisError) -> DriverError | None:
    """The error for an answer from Redis that says it did not run the command."""
    if isinstance(error, exceptions.AuthenticationError):
        return CredentialRefused("Redis refused the connector's user name or password.")
    if error.status_code in _BUSY or isinstance(error, exceptions.MaxClientsReachedError):
        return Throttled(f"Redis is busy: {error}")
    if isinstance(error, exceptions.ResponseError):
        return Rejected(f"Redis refused the command: {error}", upstream_code=error.status_code)
    return None
