"""Streamable HTTP. The SDK hides statuses and reads replies of any size, so this sits underneath it."""

import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from httpx_aiohttp.httpx2 import AiohttpTransport
from mcp.client.streamable_http import streamable_http_client
from multidict import CIMultiDict

from connectors import BadReply, DriverError, Host, Interrupted
from connectors.http.auth import Authenticator
from connectors.http.auth.base import header_text
from connectors.http.client import Client, Message, Reply
from connectors.http.replies import Hidden, failure
from connectors.mcp.link import MAX_REPLY_BYTES, TOO_LARGE, SessionExpired, call_timeout
from connectors.mcp.settings import McpSettings
from connectors.transport import default_tls, guarded_session, translate

# The protocol asks for a 404, but the reference servers answer an unknown session with a 400.
_LOST_SESSION = re.compile(rb"\bsession\b|not initialized|protocol version", re.I)


class HttpLink:
    stateless_first = True
    broken = False

    def __init__(self, settings: McpSettings, host: Host, auth: Authenticator, hidden: Hidden) -> None:
        self._settings = settings
        self._host = host
        self._auth = auth
        self._hidden = hidden

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        assert self._settings.url
        headers = {name: header_text(each, self._host, name) for name, each in self._settings.headers.items()}
        tls = self._settings.tls.context(self._host) if self._settings.tls else None
        transport = _Transport(self._host, tls, headers, self._auth, self._hidden)
        # Uncompressed, so that the bytes counted on the wire are the bytes held in memory.
        ours = {"user-agent": "agent-reach", "accept-encoding": "identity"}
        async with (
            httpx2.AsyncClient(transport=transport, headers=ours, trust_env=False) as client,
            streamable_http_client(
                self._settings.url,
                http_client=client,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def explain(self, closed: Exception) -> DriverError:
        if isinstance(closed.__cause__, _Failure):
            return closed.__cause__.error
        return Interrupted("The connection to the MCP server broke before its reply was complete.")


class _Failure(httpx2.RequestError):
    """The one kind of exception that the SDK hands to the request that met it."""

    def __init__(self, error: DriverError) -> None:
        super().__init__(error.type)
        self.error = error


class _Transport(AiohttpTransport):
    """Credentials are added here, beneath the layers that log what they send."""

    def __init__(
        self,
        host: Host,
        tls: ssl.SSLContext | None,
        headers: dict[str, str],
        auth: Authenticator,
        hidden: Hidden,
    ) -> None:
        super().__init__(verify=default_tls(), client=guarded_session(host, tls))
        self._token_client = Client(host, tls)
        self._headers = headers
        self._auth = auth
        self._hidden = hidden

    async def aclose(self) -> None:
        await self._token_client.close()
        await super().aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            # Tools are pinned, so nothing that the server might announce on a standing stream matters.
            return httpx2.Response(405)
        try:
            return await self._send(request)
        except DriverError as error:
            if request.method == "GET" and not error.may_have_applied:
                # A GET resumes the reply to a call that the server already has.
                raise _Failure(Interrupted("The MCP server's reply broke off and was lost.")) from None
            raise _Failure(error) from None

    async def _send(self, request: httpx2.Request, *, renew: bool = True) -> httpx2.Response:
        path, _, query = request.url.raw_path.decode().partition("?")
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        message = Message(
            request.method, origin, path, query, CIMultiDict(request.headers), await request.aread()
        )
        message.headers.update(self._headers)
        await self._auth.authorise(message, self._token_client, call_timeout.get())
        response = await self._exchange(message)
        if response.is_success or response.status_code in (307, 308):
            return response
        try:
            await response.aread()
        finally:
            await response.aclose()
        # A 401 confirms that nothing was applied, so even a write may go again with a new token.
        if response.status_code == 401 and renew and self._auth.refused(message):
            return await self._send(request, renew=False)
        status, body = response.status_code, response.content
        error = failure(Reply(status, {k.lower(): v for k, v in response.headers.raw}, body), self._hidden)
        forgotten = status == 404 and "mcp-session-id" in request.headers
        if forgotten or (status == 400 and _LOST_SESSION.search(body)):
            raise SessionExpired(error.message, **error.details)
        raise error

    async def _exchange(self, message: Message) -> httpx2.Response:
        seconds = call_timeout.get()
        outgoing = httpx2.Request(
            message.method,
            message.origin + message.target,
            headers=list(message.headers.items()),
            content=message.body,
            # Reading outlasts the call a little, and then frees the connection of an abandoned one.
            extensions={"timeout": {"connect": seconds / 2, "read": seconds + 1}},
        )
        try:
            response = await super().handle_async_request(outgoing)
        except DriverError:
            raise
        except Exception as error:
            raise translate(error) from None
        if response.headers.get("content-encoding", "identity") != "identity":
            await response.aclose()
            raise BadReply("The MCP server compressed its reply, although it was asked not to.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _BoundedStream(response.stream)
        return response


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in self._stream:
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    break
                yield chunk
        except Exception as error:
            raise _Failure(translate(error)) from None
        if size > MAX_REPLY_BYTES:
            # After any other error, the SDK would ask for the same reply again.
            raise httpx2.SSEError(TOO_LARGE)

    async def aclose(self) -> None:
        await self._stream.aclose()
