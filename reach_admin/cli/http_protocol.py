"""What uvicorn's quick parser lacks: bounds on a request's head, and a way to decline an upgrade."""

import asyncio

import httptools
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

    def data_received(self, data: bytes | memoryview) -> None:
        # uvicorn would stop the idle timer at any byte. It runs on until a whole head has come.
        idle, self.timeout_keep_alive_task = self.timeout_keep_alive_task, None
        self._unparsed += len(data)
        self._parse(data)
        if self.cycle is None or self.cycle.response_complete:
            self.timeout_keep_alive_task = idle
        elif idle:
            idle.cancel()
        if self._unparsed > LARGEST_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are past the limit of {LARGEST_HEAD // 1024} KiB.")

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _parse(self, data: bytes | memoryview) -> None:
        while data:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    return self.send_400_response("This is not a proxy.")
                data = self._plain_head() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                # As uvicorn does: bytes that follow a last request must not fail it once it has run.
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            except httptools.HttpParserError:
                return self.send_400_response("The request is not valid HTTP.")
        return None

    def _plain_head(self) -> bytes:
        """Java's client offers HTTP/2 on every request, and the parser skips the body of one that does."""
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])
