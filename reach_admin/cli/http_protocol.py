"""Bounds on a request's line and headers, of which uvicorn's quick parser has none."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

LARGEST_HEAD = 64 * 1024


class BoundedProtocol(HttpToolsProtocol):
    _unparsed = 0
    """Bytes since the last whole head or piece of a body."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        # uvicorn would stop the idle timer at any byte. It runs on until a whole head has come.
        idle, self.timeout_keep_alive_task = self.timeout_keep_alive_task, None
        self._unparsed += len(data)
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:
            self.timeout_keep_alive_task = idle
        elif idle:
            idle.cancel()
        if self._unparsed > LARGEST_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are past the limit of {LARGEST_HEAD // 1024} KiB.")

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)
