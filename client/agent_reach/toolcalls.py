"""Runs a model's tool call, and answers in the shape that its API expects back."""

from typing import Any

from agent_reach import jsontext
from agent_reach.plans import JsonObject, Plan, Plans, TaskOptions


def execute(plans: Plans, tool_call: Any, options: TaskOptions) -> Plan[JsonObject]:
    """`tool_call` is a dict or an SDK's object: OpenAI's tool call or function call, or Anthropic's block."""
    asked: JsonObject = tool_call if isinstance(tool_call, dict) else tool_call.model_dump()
    if asked.get("type") == "tool_use":
        text, failed = yield from _run(plans, asked["name"], asked["input"], options)
        return {"type": "tool_result", "tool_use_id": asked["id"], "content": text, "is_error": failed}
    function = asked.get("function", asked)
    text, _ = yield from _run(plans, function["name"], function["arguments"], options)
    if asked.get("type") == "function_call":
        return {"type": "function_call_output", "call_id": asked["call_id"], "output": text}
    return {"role": "tool", "tool_call_id": asked["id"], "content": text}


def _run(plans: Plans, tool: str, arguments: Any, options: TaskOptions) -> Plan[tuple[str, bool]]:
    try:
        payload = jsontext.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError as error:
        return f"The arguments are not valid JSON, so nothing was sent: {error}.", True
    result = yield from plans.call(None, None, payload, {**options, "tool": tool, "idempotency_key": None})
    return result.for_model(), result.error is not None
