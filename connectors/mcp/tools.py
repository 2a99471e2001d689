"""A server's tools as operations, and their results as data."""

import hashlib
import re

from mcp.shared.inbound import find_invalid_x_mcp_header

from connectors import BadReply, Json, JsonObject, Rejected


def operation_name(tool: str) -> str:
    """Depends on this tool alone, so that no other tool's coming or going re-routes a name."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool):
        return tool
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", tool).strip("_") or "tool"
    return f"{readable[:55]}_{hashlib.sha256(tool.encode()).hexdigest()[:8]}"


def as_operations(tools: list[Json]) -> tuple[dict[str, JsonObject], list[str]]:
    """The operations by name, and a sentence about each tool that was left out."""
    operations: dict[str, JsonObject] = {}
    left_out = []
    for tool in tools:
        if not (isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]):
            left_out.append("A tool without a name is left out.")
        elif reason := _unusable(tool):
            left_out.append(f"The tool {tool['name']} is left out: {reason}.")
        else:
            operation = _operation(tool)
            if operations.setdefault(operation_name(tool["name"]), operation) != operation:
                left_out.append(f"The tool {tool['name']} is left out: an earlier tool has its name.")
    return operations, left_out


def as_data(result: JsonObject) -> JsonObject:
    if result.get("resultType", "complete") != "complete":
        raise BadReply("The tool asked for more input midway, which a call through the gateway cannot give.")
    content = result.get("content") or []
    if not isinstance(content, list):
        raise BadReply("The content of the tool's result is not a list.")
    data: JsonObject = {"content": content}
    if (structured := result.get("structuredContent")) is not None:
        data["structuredContent"] = structured if isinstance(structured, dict) else {"result": structured}
    if result.get("isError"):
        texts = [str(block["text"]) for block in content if isinstance(block, dict) and "text" in block]
        raise Rejected("\n".join(texts) or "The tool reported an error.", result=data | {"isError": True})
    return data


def _unusable(tool: JsonObject) -> str | None:
    schema = tool.get("inputSchema") or {}
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return "its input schema does not describe an object"
    if isinstance(tool.get("execution"), dict) and tool["execution"].get("taskSupport") == "required":
        return "it runs only as an MCP task"
    return find_invalid_x_mcp_header(schema)


def _operation(tool: JsonObject) -> JsonObject:
    texts = (tool.get(field) for field in ("description", "title", "name"))
    hints = tool.get("annotations")
    return {
        "description": next(text for text in texts if text and isinstance(text, str)),
        "effect": "write",
        "risk": "high",
        "tags": [],
        "binding": {"tool": tool["name"], "annotations": hints if isinstance(hints, dict) else {}},
        "input": {"type": "object", **(tool.get("inputSchema") or {})},
    }
