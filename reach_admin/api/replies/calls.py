"""Replies to agents."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import RootModel

from connectors import Json, JsonObject
from connectors.base import Effect
from reach_admin.api.replies.base import Reply
from reach_admin.audit.filters import Status
from reach_admin.jobs.outcomes import ERROR_TYPES


class CallError(Reply):
    type: Literal[tuple(ERROR_TYPES)]  # type: ignore[valid-type]
    message: str
    retryable: bool
    details: JsonObject


class Meta(Reply, extra="allow"):
    """Empty if the request was refused before it became a call."""

    call_id: UUID | None = None
    trace_id: str | None = None
    cost_ms: float | None = None
    source: str | None = None
    """The `connector.operation` that answered."""
    confidence: Literal["full", "partial", "fallback", "simulated"] | None = None


class Envelope(Reply):
    code: int
    """0 if it succeeded or was simulated, and otherwise the HTTP status."""
    status: Status
    data: Json
    meta: Meta
    error: CallError | None = None
    message: str | None = None
    """What an open call is waiting for."""


FAILURES = dict.fromkeys(sorted({kind.http_status for kind in ERROR_TYPES.values()}), Envelope)
ENVELOPES = {200: Envelope, 202: Envelope, **FAILURES}


class Session(Reply):
    session_id: str
    on_behalf_of: str | None
    expires_at: datetime
    values: JsonObject


class _Described(Reply):
    examples: list[JsonObject] = []
    """Only where they are asked for."""


class PlainTool(_Described):
    name: str
    connection: str
    operation: str
    description: str
    input_schema: JsonObject
    effect: Effect
    approval: Literal["always", "sometimes", "never"]
    tags: list[str]
    output_schema: JsonObject = {}


class OpenAiFunction(Reply):
    name: str
    description: str
    parameters: JsonObject


class OpenAiTool(_Described):
    type: Literal["function"]
    function: OpenAiFunction


class AnthropicTool(_Described):
    name: str
    description: str
    input_schema: JsonObject


class McpTool(_Described, extra="allow"):
    name: str
    title: str
    description: str
    inputSchema: JsonObject
    annotations: dict[str, bool]


class Tool(RootModel[PlainTool | OpenAiTool | AnthropicTool | McpTool], defer_build=True):
    """In the `format` that was asked for."""


class ToolList(Reply):
    tools: list[Tool]
    next: str | None


class ToolGroup(Reply):
    tag: str
    tools: int


class ToolGroups(Reply):
    groups: list[ToolGroup]
