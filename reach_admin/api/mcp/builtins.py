"""The gateway's own tools. A connector's tool cannot take one of these names, which have no `__`."""

import asyncio
from collections.abc import Awaitable, Callable

import psycopg
from django.db import OperationalError

from connectors import JsonObject
from reach_admin.api.mcp import calling
from reach_admin.api.mcp.door import Visit
from reach_admin.database import in_thread
from reach_admin.gateway import own_calls, paging
from reach_admin.gateway.ask import LONGEST_WAIT
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.registry.arguments import ArgumentSchema

Handler = Callable[[Visit, JsonObject, JsonObject], Awaitable[Outcome]]

_LONGEST_SUMMARY = 300
_MOST_GROUPS = 100
_CALL_ID = {"type": "string", "description": "The call_id that an earlier result gave."}
_TOOL = {"type": "string", "description": "The tool's exact name."}
BY_NAME: dict[str, Builtin] = {}


class Builtin:
    def __init__(self, handler: Handler, required: JsonObject, optional: JsonObject, *, reads: bool) -> None:
        self._handler = handler
        self._arguments = ArgumentSchema({"properties": required | optional, "required": list(required)})
        self.listing = {
            "name": handler.__name__,
            "description": " ".join((handler.__doc__ or "").split()),
            "inputSchema": self._arguments.schema,
            "annotations": {"readOnlyHint": reads, "destructiveHint": not reads, "idempotentHint": reads},
        }

    async def run(self, visit: Visit, arguments: JsonObject, meta: JsonObject) -> Outcome:
        given = self._arguments.canonical({name: one for name, one in arguments.items() if one is not None})
        if problems := self._arguments.problems(given):
            listed = "; ".join(f"{one['argument']}: {one['problem']}".removeprefix(": ") for one in problems)
            message = f"The arguments do not fit {self.listing['name']}: {listed}."
            return await visit.refuse(Failure("invalid_arguments", message))
        try:
            return await self._handler(visit, given, meta)
        except Failure as failure:
            return failure.outcome()
        except psycopg.Error, OperationalError:
            message = "The gateway cannot reach its database just now."
            return Failure("unavailable", message, retry_after=1).outcome()


def builtin(
    required: JsonObject, *, reads: bool = True, **optional: JsonObject
) -> Callable[[Handler], Handler]:
    """The function's name and docstring are what the model sees."""

    def register(handler: Handler) -> Handler:
        BY_NAME[handler.__name__] = Builtin(handler, required, optional, reads=reads)
        return handler

    return register


def listed_for(visit: Visit) -> list[JsonObject]:
    """Beside a full list, `reach_call_tool` only serves to give a write its reason or a read its session."""
    hidden = set()
    if visit.caller.spec.mcp_tools != "search":
        hidden = {reach_search_tools.__name__, reach_describe_tool.__name__}
        if not any(
            tool.effect == "write" or tool.definition.get("save_as") for tool in visit.toolbox.offered
        ):
            hidden.add(reach_call_tool.__name__)
    return [one.listing for name, one in BY_NAME.items() if name not in hidden]


@builtin(
    {},
    query={"type": "string", "description": "The task, in English or Chinese."},
    tag={"type": "string", "description": "Only tools of this group."},
    limit={
        "type": "integer",
        "minimum": 1,
        "maximum": 50,
        "default": 8,
        "description": "The most to return.",
    },
    cursor={"type": "string", "description": "From the previous result, for more."},
)
async def reach_search_tools(visit: Visit, given: JsonObject, meta: JsonObject) -> Outcome:
    """Find tools for a task, best match first. Then use reach_describe_tool and reach_call_tool.
    With no query and no tag, it also lists the groups of tools."""
    query, tags = given.get("query", "").strip(), [given["tag"]] if given.get("tag") else []
    page = await asyncio.to_thread(
        visit.toolbox.page, query=query, tags=tags, limit=given["limit"], cursor=given.get("cursor")
    )
    found: JsonObject = {"tools": [_summary(tool) for tool in page.tools], "cursor": page.cursor}
    if not (query or tags):
        found["groups"] = (await asyncio.to_thread(visit.toolbox.groups))[:_MOST_GROUPS]
    return Outcome("succeeded", data=found)


@builtin(
    {"name": _TOOL}, examples={"type": "boolean", "description": "Add your recent successful arguments."}
)
async def reach_describe_tool(visit: Visit, given: JsonObject, meta: JsonObject) -> Outcome:
    """Get a tool's full description and the schema of its arguments."""
    described = await in_thread(visit.toolbox.describe, given["name"], examples=given.get("examples", False))
    return Outcome("succeeded", data=described)


@builtin(
    {"name": _TOOL},
    reads=False,
    arguments={"type": "object", "additionalProperties": True, "description": "The tool's arguments."},
    reason={"type": "string", "description": "Why you make this call. Whoever must approve it reads this."},
    session_id={"type": "string", "description": "Any name for the task, the same in all its calls."},
    idempotency_key={"type": "string", "description": "A unique text. A write runs once for each key."},
    dry_run={"type": "boolean", "description": "Show what a write would send, without sending it."},
)
async def reach_call_tool(visit: Visit, given: JsonObject, meta: JsonObject) -> Outcome:
    """Call a tool by name, optionally with a reason for approvers, a session or an idempotency key."""
    asked = {"tool": given.pop("name"), "payload": given.pop("arguments", {})}
    return await calling.call(visit, asked | given, meta)


@builtin(
    {"call_id": _CALL_ID},
    wait={"type": "number", "minimum": 0, "maximum": LONGEST_WAIT, "description": "Seconds to wait for it."},
)
async def reach_check_call(visit: Visit, given: JsonObject, meta: JsonObject) -> Outcome:
    """Get the outcome of an earlier call that was waiting for approval or queued."""
    return await own_calls.outcome_of(
        visit.runtime, visit.caller, given["call_id"], float(given.get("wait", 0))
    )


@builtin({"call_id": _CALL_ID}, reads=False)
async def reach_cancel_call(visit: Visit, given: JsonObject, meta: JsonObject) -> Outcome:
    """Withdraw an earlier call that is still waiting for approval or queued, so that it never runs."""
    cancelled = await own_calls.cancel(visit.runtime, visit.caller, given["call_id"])
    return Outcome(cancelled.status, meta=cancelled.meta, message="The call is withdrawn and will not run.")


@builtin({"call_id": _CALL_ID, "page": {"type": "integer", "minimum": 2, "description": "The page to read."}})
async def reach_read_page(visit: Visit, given: JsonObject, meta: JsonObject) -> Outcome:
    """Read more of a result that was trimmed, without running the call again."""
    return await paging.page(visit.runtime, visit.caller, given["call_id"], given["page"])


def _summary(tool: JsonObject) -> JsonObject:
    description = tool["description"]
    return {
        "name": tool["name"],
        "description": description[:_LONGEST_SUMMARY] + "…" * (len(description) > _LONGEST_SUMMARY),
        "required": tool["input_schema"].get("required", []),
        "effect": tool["effect"],
        "approval": tool["approval"],
    }
