"""What the two ways of reaching a server have in common."""

from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import Any, Protocol

from connectors import DriverError, Rejected

MAX_REPLY_BYTES = 10 * 2**20
TOO_LARGE = "The MCP server's reply is larger than 10 MiB. Ask for less."

call_timeout: ContextVar[float] = ContextVar("call_timeout", default=20)
"""The SDK sends from tasks of its own, which inherit the caller's context but take no arguments."""


class SessionExpired(Rejected):
    """The server turned the request away unread, because it no longer knows the session."""


class Link(Protocol):
    stateless_first: bool
    """Whether to offer the stateless protocol revisions before the handshake of the older ones."""
    broken: bool
    """Whether it is known that nothing more can be sent."""

    def streams(self) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        """The SDK's read and write streams."""

    def explain(self, closed: Exception) -> DriverError:
        """Why a request ended without an answer."""
