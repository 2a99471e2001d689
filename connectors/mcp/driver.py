import asyncio
import time
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property

from mcp.shared.inbound import (
    MCP_NAME_HEADER,
    encode_header_value,
    find_invalid_x_mcp_header,
    mcp_param_headers,
    x_mcp_header_map,
)

from connectors import (
    BadReply,
    Context,
    CredentialRefused,
    Driver,
    Host,
    InvalidArguments,
    Json,
    JsonObject,
    Operation,
    Probe,
    Rejected,
    Request,
    Result,
    jsontext,
)
from connectors.http.auth import Authenticator
from connectors.mcp.http import HttpLink
from connectors.mcp.link import MAX_REPLY_BYTES, Link, SessionExpired, call_timeout
from connectors.mcp.session import Session
from connectors.mcp.settings import McpBinding, McpSettings
from connectors.mcp.stdio import StdioLink
from connectors.mcp.tools import as_data, as_operations

_LISTING_SECONDS = 60
_MAX_PAGES = 1000


class McpDriver(Driver[McpSettings]):
    title = "MCP server"
    settings_model = McpSettings
    binding_model = McpBinding

    def __init__(self, settings: McpSettings, operations: Mapping[str, Operation], host: Host) -> None:
        super().__init__(settings, operations, host)
        self._sessions: list[Session] = []
        """The current one last, after any that are still ending."""

    def check(self, operation: Operation) -> None:
        if reason := find_invalid_x_mcp_header(operation.input):
            raise ValueError(reason)

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        _refuse_long_fractions(payload)
        return Request(operation, payload)

    def describe(self, request: Request) -> Json:
        return {"tool": request.operation.binding.tool, "arguments": request.payload}

    async def execute(self, request: Request, context: Context) -> Result:
        tool = request.operation.binding.tool
        meta = {"agent-reach/call-id": context.call_id, "agent-reach/agent": context.agent}
        headers = {
            **mcp_param_headers(x_mcp_header_map(request.operation.input), request.payload),
            MCP_NAME_HEADER: encode_header_value(tool),
            **context.headers(),
        }
        if context.on_behalf_of:
            meta["agent-reach/on-behalf-of"] = context.on_behalf_of
        if context.traceparent:
            meta["traceparent"] = context.traceparent
        params = {"name": tool, "arguments": request.payload, "_meta": meta}
        return Result(as_data(await self._request("tools/call", params, headers, context.timeout)))

    async def discover(self) -> dict[str, JsonObject]:
        return as_operations(await self._tools())[0]

    async def probe(self) -> Probe:
        try:
            operations, left_out = as_operations(await self._tools())
        except CredentialRefused as error:
            return Probe(error.message, "refused")
        except Rejected as error:
            if error.details.get("upstream_status") in (401, 403):
                return Probe(error.message, "refused")
            raise
        session = self._sessions[-1]
        detail = f"{session.server} speaks MCP {session.protocol} and offers {len(operations)} tools."
        sent_credential = self.settings.auth or any(
            each.source != "plain" for each in self.settings.headers.values()
        )
        return Probe(detail, "accepted" if sent_credential else "untested", tuple(left_out))

    def hidden_texts(self) -> list[str]:
        return super().hidden_texts() + self._auth.hidden

    async def close(self) -> None:
        sessions, self._sessions = self._sessions, []
        for session in sessions:
            session.end()
        if sessions:
            await asyncio.wait([session.task for session in sessions])

    @cached_property
    def _auth(self) -> Authenticator:
        return self.settings.auth.authenticator(self.host) if self.settings.auth else Authenticator()

    def _link(self) -> Link:
        if self.settings.url:
            return HttpLink(self.settings, self.host, self._auth, self.hidden_texts)
        return StdioLink(self.settings, self.host)

    async def _tools(self) -> list[Json]:
        tools: list[Json] = []
        cursors: list[Json] = []
        size = 0
        while len(cursors) < _MAX_PAGES and size <= MAX_REPLY_BYTES:
            params = {"cursor": cursors[-1]} if cursors else {}
            page = await self._request("tools/list", params, {}, _LISTING_SECONDS)
            if not isinstance(page.get("tools"), list):
                raise BadReply("The MCP server's list of tools is not a list.")
            tools += page["tools"]
            size += len(jsontext.dumps(page))
            cursor = page.get("nextCursor")
            if not cursor or cursor in cursors:
                return tools
            cursors.append(cursor)
        raise BadReply(f"The MCP server's list of tools runs past {_MAX_PAGES} pages or 10 MiB.")

    async def _request(
        self, method: str, params: JsonObject, headers: Mapping[str, str], timeout: float
    ) -> JsonObject:
        send_by = time.monotonic() + timeout * 0.75
        previous = call_timeout.set(timeout)
        try:
            for _ in range(2):
                session = await self._session(send_by - time.monotonic())
                try:
                    return await session.request(method, params, headers)
                except SessionExpired as error:
                    session.retire()
                    refusal = error
            raise refusal
        finally:
            call_timeout.reset(previous)

    async def _session(self, seconds: float) -> Session:
        if not (self._sessions and self._sessions[-1].usable):
            self._sessions = [
                *(each for each in self._sessions if not each.task.done()),
                Session(self._link()),
            ]
        session = self._sessions[-1]
        await session.opened(seconds)
        return session


def _refuse_long_fractions(value: Json) -> None:
    # The SDK would send one as a string, which is not what the rules judged.
    if isinstance(value, Decimal):
        raise InvalidArguments(f"The number {value} has more digits than MCP can carry. Round it.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_long_fractions(item)
