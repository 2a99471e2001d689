"""One HTTP exchange over the guarded transport, with a reply of bounded size."""

import ssl
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import aiohttp
import httpx
from multidict import CIMultiDict
from yarl import URL

from connectors.errors import Unreachable
from connectors.host import Host, HostAccess
from connectors.transport import guarded_transport, translate

_NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, OSError)
_MAX_FAILURE_BYTES = 64 * 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@dataclass(slots=True)
class Message:
    method: str
    origin: str
    path: str
    """Percent-encoded, like `query`. Both are sent exactly as they are."""
    query: str
    headers: CIMultiDict[str]
    body: bytes = b""

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    def add_query(self, encoded: str) -> None:
        self.query = f"{self.query}&{encoded}" if self.query else encoded


@dataclass(slots=True)
class Reply:
    status: int
    headers: dict[bytes, bytes]
    body: bytes = b""
    flaw: str | None = None
    """Why the body is not whole, if it is not."""
    broke: bool = False
    """Whether that is the connection's fault, so that asking again could help."""

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode(errors="replace")


class _Outgoing:
    """What the transport reads of an httpx.Request, whose constructor would parse all of it again."""

    __slots__ = ("content", "extensions", "headers", "method", "url")

    def __init__(self, message: Message, timeout: float) -> None:
        self.method = message.method
        self.url = URL(message.origin + message.target, encoded=True)
        self.headers = message.headers
        self.content = message.body
        # Giving up before the caller does is what tells "never sent" from "unknown".
        self.extensions = {"timeout": {"connect": timeout / 2}}


class Client:
    """Build it on the event loop that will use it."""

    def __init__(
        self, host: Host, tls: ssl.SSLContext | None = None, proxy: httpx.Proxy | None = None
    ) -> None:
        self._host = host
        self._proxied = proxy is not None
        self._guarded_origins: set[str] = set()
        self._transport = guarded_transport(host, tls, proxy)

    async def send(self, message: Message, timeout: float, limit: int) -> Reply:
        if self._proxied and message.origin not in self._guarded_origins:
            await self._guard_behind_proxy(message.origin)
        request = cast(httpx.Request, _Outgoing(message, timeout))
        try:
            response = await self._transport.handle_async_request(request)
        except _NETWORK_ERRORS as error:
            # The cause is dropped because its text may hold the URL, and with it an API key.
            raise translate(error) from None
        reply = Reply(response.status_code, {name.lower(): value for name, value in response.headers.raw})
        stream = cast(httpx.AsyncByteStream, response.stream)
        try:
            await _read(stream, reply, limit if reply.status < 300 else _MAX_FAILURE_BYTES)
        except zlib.error:
            reply.flaw = "cannot be decompressed"
        except _NETWORK_ERRORS:
            reply.flaw, reply.broke = "broke off before its end", True
        finally:
            await stream.aclose()
        return reply

    async def close(self) -> None:
        await self._transport.aclose()

    async def _guard_behind_proxy(self, origin: str) -> None:
        """The socket guard sees only the proxy. A name that the proxy alone resolves is its to judge."""
        url = URL(origin)
        self._host.check(HostAccess("address", url.raw_host or ""))
        with suppress(Unreachable):
            await self._host.resolve(url.raw_host or "", url.port or 0)
        self._guarded_origins.add(origin)


async def _read(stream: httpx.AsyncByteStream, reply: Reply, limit: int) -> None:
    coding = reply.headers.get(b"content-encoding", b"").strip().lower()
    inflater = _Inflater(coding) if coding in (b"gzip", b"x-gzip", b"deflate") else None
    chunks, size, received = [], 0, 0
    async for chunk in stream:
        if coding in (b"br", b"zstd", b"compress"):
            reply.flaw = f"is compressed with {coding.decode()}, which was not asked for"
            return
        received += len(chunk)
        chunks.append(inflater.feed(chunk, limit - size + 1) if inflater else chunk)
        size += len(chunks[-1])
        # Compressed input has a bound too, since it can go on for ever without giving any output.
        if size > limit or received > 2 * limit + 1024:
            reply.flaw = f"is larger than the limit of {limit} bytes"
            if reply.status < 300:
                return
            break
    else:
        if inflater and not inflater.finished:
            raise zlib.error("truncated")
    reply.body = b"".join(chunks)


class _Inflater:
    """Decompresses no more than it is asked for, which httpx's own decoders cannot promise."""

    def __init__(self, coding: bytes) -> None:
        self._coding = coding
        self._member: Any = None

    @property
    def finished(self) -> bool:
        return self._member is None or self._member.eof

    def feed(self, chunk: bytes, room: int) -> bytes:
        output = b""
        while chunk and len(output) < room:
            if self.finished:
                # Many servers send "deflate" without its zlib header.
                bare = self._coding == b"deflate" and chunk[0] & 0x0F != 8
                self._member = zlib.decompressobj(-zlib.MAX_WBITS if bare else _GZIP_OR_ZLIB)
            output += self._member.decompress(chunk, room - len(output))
            chunk = self._member.unused_data
        return output
