"""The address on which the web processes listen."""

import os
import socket
from http.client import HTTPConnection, HTTPException

from reach_admin.errors import Unavailable

MOST_CONNECTIONS = 8192
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int, *, shared: bool) -> socket.socket:
    """Processes that share a port have a socket each, and the kernel spreads connections evenly over them."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port),
            family=family,
            backlog=MOST_CONNECTIONS,
            reuse_port=shared,
            dualstack_ipv6=host == "::",
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise Unavailable(f"Cannot listen on {host}:{port}: {cause}. Choose another with --port.") from None


def check_free(host: str, port: int) -> None:
    """The web processes would silently share the port with another server that allows it."""
    listen(host, port, shared=False).close()


def local_url(host: str, port: int) -> str:
    host = _LOOPBACK_FOR.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def is_ready(host: str, port: int) -> bool:
    connection = HTTPConnection(_LOOPBACK_FOR.get(host, host), port, timeout=2)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except OSError, HTTPException:
        return False
    finally:
        connection.close()
