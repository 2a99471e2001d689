"""One HTTP exchange over the guarded session, with a reply of bounded size."""

import ssl
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from connectors.errors import Unreachable
from connectors.host import Host, HostAccess
from connectors.transport import guarded_session, translate

_NETWORK_ERRORS = (aiohttp.ClientError, OSError)
_AUTOMATIC_HEADERS = ("User-Agent", "Accept", "Accept-Encoding", "Content-Type")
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


class Proxy(NamedTuple):
    origin: URL
    token: str | None
    """For basic authentication."""


class Client:
    """Build it on the event loop that will use it."""

    def __init__(self, host: Host, tls: ssl.SSLContext | None = None, proxy: Proxy | None = None) -> None:
        self._host, self._proxy = host, proxy
        self._guarded_origins: set[str] = set()
        self._session = guarded_session(host, tls)

    async def send(self, message: Message, timeout: float, limit: int) -> Reply:
        if self._proxy and message.origin not in self._guarded_origins:
            await self._guard_behind_proxy(message.origin)
        try:
            response = await self._session.request(
                message.method,
                URL(message.origin + message.target, encoded=True),
                data=message.body or None,
                skip_auto_headers=_AUTOMATIC_HEADERS,
                allow_redirects=False,
                auto_decompress=False,
                # Giving up before the caller does is what tells "never sent" from "unknown".
                timeout=_connecting_within(timeout / 2),
                **(_through(self._proxy, message) if self._proxy else {"headers": message.headers}),
            )
        except _NETWORK_ERRORS as error:
            # The cause is dropped because its text may hold the URL, and with it an API key.
            raise translate(error) from None
        reply = Reply(response.status, {name.lower(): value for name, value in response.raw_headers})
        try:
            await _read(response.content, reply, limit if reply.status < 300 else _MAX_FAILURE_BYTES)
        except zlib.error:
            reply.flaw = "cannot be decompressed"
        except _NETWORK_ERRORS:
            reply.flaw, reply.broke = "broke off before its end", True
        finally:
            response.release()
        return reply

    async def close(self) -> None:
        await self._session.close()

    async def _guard_behind_proxy(self, origin: str) -> None:
        """The socket guard sees only the proxy. A name that the proxy alone resolves is its to judge."""
        url = URL(origin)
        self._host.check(HostAccess("address", url.raw_host or ""))
        with suppress(Unreachable):
            await self._host.resolve(url.raw_host or "", url.port or 0)
        self._guarded_origins.add(origin)


@lru_cache(maxsize=256)
def _connecting_within(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=seconds)


def _through(proxy: Proxy, message: Message) -> dict[str, Any]:
    """The proxy's credential opens a tunnel, and must not travel inside it. Plain HTTP has no tunnel."""
    own = {"Proxy-Authorization": f"Basic {proxy.token}"} if proxy.token else {}
    if message.origin.startswith("https:"):
        return {"proxy": proxy.origin, "proxy_headers": own, "headers": message.headers}
    return {"proxy": proxy.origin, "headers": [*message.headers.items(), *own.items()]}


async def _read(stream: aiohttp.StreamReader, reply: Reply, limit: int) -> None:
    coding = reply.headers.get(b"content-encoding", b"").strip().lower()
    inflater = _Inflater(coding) if coding in (b"gzip", b"x-gzip", b"deflate") else None
    chunks, size, received = [], 0, 0
    while chunk := await stream.readany():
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
    """Decompresses no more than it is asked for, so that a small reply cannot fill the memory."""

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
