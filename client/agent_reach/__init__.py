"""The client for an Agent-Reach gateway. `call` and `release` read REACH_URL and REACH_API_KEY."""

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from agent_reach.clients import AsyncClient, Client
from agent_reach.errors import (
    CallError,
    Denied,
    Failed,
    Invalid,
    NotApproved,
    OutcomeUnknown,
    Pending,
    ReachError,
    Unreachable,
)
from agent_reach.plans import CallOptions, address_and_key
from agent_reach.results import ErrorInfo, Meta, Result

if TYPE_CHECKING:
    from typing import Unpack

__all__ = [
    "AsyncClient",
    "CallError",
    "Client",
    "Denied",
    "ErrorInfo",
    "Failed",
    "Invalid",
    "Meta",
    "NotApproved",
    "OutcomeUnknown",
    "Pending",
    "ReachError",
    "Result",
    "Unreachable",
    "call",
    "release",
]


def call(
    connection: str | None = None,
    operation: str | None = None,
    payload: dict[str, Any] | None = None,
    *,
    url: str | None = None,
    api_key: str | None = None,
    **options: Unpack[CallOptions],
) -> Result:
    """As `Client.call`, on a shared client."""
    return _shared(*address_and_key(url, api_key), os.getpid()).call(
        connection, operation, payload, **options
    )


def release(session_id: str, *, url: str | None = None, api_key: str | None = None) -> None:
    """Forget a session."""
    _shared(*address_and_key(url, api_key), os.getpid()).release(session_id)


@lru_cache(maxsize=16)
def _shared(url: str, api_key: str, process: int) -> Client:
    """One for each process, because a forked child must not use its parent's connections."""
    return Client(url, api_key)
