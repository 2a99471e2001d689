"""One negotiated connection to a server, shared by every call until it ends."""

import asyncio
from collections.abc import Mapping
from contextvars import Context
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from connectors import BadReply, DriverError, Interrupted, JsonObject, Rejected, Unreachable
from connectors.mcp.link import TOO_LARGE, Link, call_timeout

# Long enough for `npx` to fetch a package. Calls give up sooner, and the next one finds it started.
_OPENING_SECONDS = 60
_GOODBYE_SECONDS = 2
_CLIENT = {"name": "agent-reach", "version": version("agent-reach")}

# The errors that a server gives instead of running a tool. After any other, the tool may have run.
_REFUSALS = {
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.URL_ELICITATION_REQUIRED,
}


class _Dispatcher(JSONRPCDispatcher[Any]):
    finished: asyncio.Event

    async def run(self, *args: Any, **options: Any) -> None:
        try:
            await super().run(*args, **options)
        finally:
            self.finished.set()


class Session:
    """The SDK negotiates, and answers the server's own requests. Ours go straight to its dispatcher,
    because its typed calls refuse a whole list for one odd tool, and a result for a bare array."""

    protocol = ""
    server = ""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._opened = asyncio.Event()
        self._failure: DriverError | None = None
        self._finished = asyncio.Event()
        self._retired = False
        self._calls = 0
        self._negotiation: asyncio.Timeout | None = None
        # The SDK's contexts must be left by the task that entered them, and must outlive any one call.
        self.task = asyncio.create_task(self._run(), context=Context())

    @property
    def usable(self) -> bool:
        return not (self._retired or self._link.broken or self._finished.is_set())

    async def opened(self, seconds: float) -> None:
        if not self._opened.is_set():
            try:
                await asyncio.wait_for(self._opened.wait(), seconds)
            except TimeoutError:
                raise Unreachable("The MCP server has not finished starting or connecting.") from None
        if self._failure:
            raise self._failure

    async def request(self, method: str, params: JsonObject, headers: Mapping[str, str]) -> JsonObject:
        if self._link.broken or self._finished.is_set():
            raise Unreachable("The connection to the MCP server ended before the call was sent.")
        headers = {**headers, MCP_PROTOCOL_VERSION_HEADER: self.protocol}
        if self.protocol in MODERN_PROTOCOL_VERSIONS:
            headers[MCP_METHOD_HEADER] = method
            envelope = {
                types.PROTOCOL_VERSION_META_KEY: self.protocol,
                types.CLIENT_INFO_META_KEY: _CLIENT,
                types.CLIENT_CAPABILITIES_META_KEY: {},
            }
            params = {**params, "_meta": params.get("_meta", {}) | envelope}
        self._calls += 1
        try:
            return await self._dispatcher.send_raw_request(method, params, {"headers": headers})
        except MCPError as error:
            raise self._translate(error) from None
        finally:
            self._calls -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """End once the calls in flight have their answers: cutting one off would leave it unknown."""
        self._retired = True
        if not self._calls:
            self._finished.set()

    def end(self) -> None:
        self._finished.set()
        if self._negotiation and not self._negotiation.expired():
            self._negotiation.reschedule(0)

    async def _run(self) -> None:
        try:
            async with self._link.streams() as (incoming, outgoing):
                self._dispatcher = _Dispatcher(incoming, outgoing)
                self._dispatcher.finished = self._finished
                info = types.Implementation.model_validate(_CLIENT)
                async with ClientSession(dispatcher=self._dispatcher, client_info=info) as client:
                    await self._open(client)
                    await self._finished.wait()
                call_timeout.set(_GOODBYE_SECONDS)
        except DriverError as error:
            self._fail(error)
        finally:
            self._finished.set()
            if not self._opened.is_set():
                self._fail(Unreachable("The connection to the MCP server ended while it was being opened."))

    async def _open(self, client: ClientSession) -> None:
        try:
            async with asyncio.timeout(
                0 if self._finished.is_set() else _OPENING_SECONDS
            ) as self._negotiation:
                await self._negotiate(client)
        except TimeoutError:
            self._fail(Unreachable("The MCP server did not finish the handshake."))
        except MCPError as error:
            self._fail(self._translate(error))
        except RuntimeError, ValidationError:
            self._fail(Unreachable("The upstream does not speak a known revision of MCP."))
        else:
            info = client.server_info
            self.protocol = client.protocol_version or ""
            self.server = f"{info.name} {info.version}".strip() if info else "An MCP server"
            self._opened.set()
        finally:
            self._negotiation = None

    async def _negotiate(self, client: ClientSession) -> None:
        offers = [client.discover, client.initialize]
        first, second = offers if self._link.stateless_first else reversed(offers)
        try:
            await first()
            return
        except MCPError as error:
            if isinstance(self._translate(error), Unreachable) or self._finished.is_set():
                raise
        except RuntimeError, ValidationError:
            pass
        await second()

    def _fail(self, error: DriverError) -> None:
        # Whatever became of the handshake, no call has been sent.
        self._failure = Unreachable(error.message, **error.details) if error.may_have_applied else error
        self._finished.set()
        self._opened.set()

    def _translate(self, error: MCPError) -> DriverError:
        if TOO_LARGE in str(error.__cause__ or error):
            return BadReply(TOO_LARGE)
        if isinstance(error, ConnectionClosedError):
            return self._link.explain(error)
        if error.code == types.PARSE_ERROR:
            # The SDK's own wording quotes pieces of the reply.
            return BadReply("The MCP server's reply is not valid JSON-RPC.")
        kind = Rejected if error.code in _REFUSALS else Interrupted
        details = {"upstream_code": error.code} | ({} if error.data is None else {"data": error.data})
        return kind(f"The MCP server answered: {error.message}", **details)
