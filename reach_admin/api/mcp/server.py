"""The SDK's server, with the two things that it offers: listing tools and calling them."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp.server.caching import CacheHint
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    ListToolsResult,
    PaginatedRequestParams,
)

from connectors import JsonObject
from reach_admin.api.mcp import builtins, calling, results
from reach_admin.api.mcp.door import Visit
from reach_admin.api.mcp.exchange import Exchange
from reach_admin.gateway.toolbox import Page
from reach_admin.jobs.outcomes import Failure

Context = ServerRequestContext[Any, Exchange]

INSTRUCTIONS = (
    "These tools reach business systems through a gateway that checks and records each call. A result with "
    "the status pending_approval or queued has not run: say so, do not send it again, and use "
    "reach_check_call for its outcome. Never repeat a write whose status is unknown."
)


async def list_tools(context: Context, params: PaginatedRequestParams | None) -> ListToolsResult:
    assert context.request
    try:
        page = await asyncio.to_thread(_page, context.request.visit, params.cursor if params else None)
    except Failure as failure:
        raise MCPError(INVALID_PARAMS, failure.message) from None
    context.request.verbatim["tools"] = page.tools
    return ListToolsResult(tools=[], next_cursor=page.cursor)


async def call_tool(context: Context, params: CallToolRequestParams) -> CallToolResult:
    assert context.request
    visit, arguments = context.request.visit, params.arguments or {}
    meta: JsonObject = dict(params.meta or {})
    if builtin := builtins.BY_NAME.get(params.name):
        outcome = await builtin.run(visit, arguments, meta)
    else:
        outcome = await calling.call(visit, {"tool": params.name, "payload": arguments}, meta)
    context.request.verbatim = results.of(outcome, visit.runtime.watcher.snapshot, context.protocol_version)
    about = {"status": outcome.status, **outcome.meta}
    return CallToolResult(content=[], is_error=outcome.error is not None, _meta={"agent-reach/call": about})


def _page(visit: Visit, cursor: str | None) -> Page:
    searching = visit.caller.spec.mcp_tools == "search"
    page = Page([], None) if searching else visit.toolbox.page("mcp", cursor=cursor)
    return page if page.cursor else Page(page.tools + builtins.listed_for(visit), None)


server: Server[Any] = Server(
    "agent-reach",
    title="Agent-Reach",
    version=version("agent-reach"),
    instructions=INSTRUCTIONS,
    # A list is one key's own, and a change to the rules holds within a second.
    cache_hints={"tools/list": CacheHint(ttl_ms=1000, scope="private")},
    on_list_tools=list_tools,
    on_call_tool=call_tool,
)
# The gateway exports traces of its own, from the ledger.
server.middleware.clear()
