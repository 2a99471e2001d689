"""One JSON-RPC request, as the SDK's server sees it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import anyio
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext

from connectors import JsonObject
from reach_admin.api.mcp.door import Visit


class Exchange:
    """The SDK's DispatchContext for a request that has no channel back to its client."""

    transport = TransportContext(kind="streamable-http", can_send_request=False)
    can_send_request = False

    def __init__(self, visit: Visit, request_id: str | int) -> None:
        self.visit = visit
        self.request_id = request_id
        self.verbatim: JsonObject = {}
        """Fields of the result that go round the SDK's models, which would turn exact decimals into text."""

    @property
    def message_metadata(self) -> ServerMessageMetadata:
        return ServerMessageMetadata(request_context=self)

    @cached_property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: Any = None
    ) -> JsonObject:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: Any = None) -> None:
        raise NoBackChannelError(method)

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        raise NoBackChannelError("notifications/progress")
