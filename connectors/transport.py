"""Outbound HTTP for every driver: one pool, the egress guard, and errors that tell sent from not sent."""

import socket
import ssl
from functools import cache

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from connectors.errors import DriverError, Interrupted, Unreachable
from connectors.host import Host


@cache
def default_tls() -> ssl.SSLContext:
    # Loading the trusted certificates takes about 20 ms, so connectors share one context.
    return httpx.create_ssl_context()


def guarded_session(host: Host, tls: ssl.SSLContext | None = None) -> aiohttp.ClientSession:
    def guarded_socket(address: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, target = address
        host.check_address(str(target[0]))
        return socket.socket(family, kind, protocol)

    # The gateway caps concurrency per connector, so the pool needs no limit of its own.
    connector = aiohttp.TCPConnector(
        limit=0, ssl=tls or default_tls(), socket_factory=guarded_socket, keepalive_timeout=4
    )
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    # Otherwise aiohttp resends a PUT or DELETE after a dropped connection.
    session._retry_connection = False
    return session


def guarded_transport(
    host: Host, tls: ssl.SSLContext | None = None, proxy: httpx.Proxy | None = None
) -> AiohttpTransport:
    return AiohttpTransport(verify=default_tls(), proxy=proxy, client=guarded_session(host, tls))


def translate(error: Exception) -> DriverError:
    """Only a failure to establish the connection means "not sent".

    httpx's own class cannot tell: the transport reports a fully delivered POST as ConnectError.
    """
    cause = error if isinstance(error, aiohttp.ClientError) else error.__cause__
    if isinstance(cause, aiohttp.ClientSSLError):
        return Unreachable("The TLS handshake with the upstream failed, or its certificate is not trusted.")
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Unreachable("The upstream did not accept a connection.")
    if isinstance(cause, aiohttp.ClientHttpProxyError):
        return Unreachable(f"The proxy refused to open a tunnel (HTTP {cause.status}).")
    return Interrupted("The connection to the upstream broke before its reply was complete.")
