"""Speaking MCP to the gateway by hand, and an upstream MCP server with fixed results."""

import inspect

from aiohttp import web

from connectors.mcp.tools import as_operations

MODERN = "2026-07-28"
IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}


def send(agent, method, params=None, *, modern=False, headers=None):
    params, headers = dict(params or {}), {"Accept": "application/json, text/event-stream", **(headers or {})}
    if modern:
        params["_meta"] = {
            **params.get("_meta", {}),
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        headers |= {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
        headers |= {"Mcp-Name": params["name"]} if "name" in params else {}
    return agent.request(
        "POST", "/mcp", headers, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    )


def rpc(agent, method, params=None, **options):
    return send(agent, method, params, **options).raise_for_status().json()["result"]


def call(agent, name, arguments=None, *, modern=False, headers=None, **options):
    meta = {f"agent-reach/{option}": value for option, value in options.items()}
    params = {"name": name, "arguments": arguments or {}, "_meta": meta}
    return rpc(agent, "tools/call", params, modern=modern, headers=headers)


def tool_names(agent):
    return [tool["name"] for tool in rpc(agent, "tools/list")["tools"]]


def mcp_connector(gateway, upstream, results, schemas=None):
    """Makes `upstream` an MCP server with a read for each of `results`, which may be async functions."""

    async def answer(seen):
        message = seen.json
        if "id" not in message:
            return web.Response(status=202)
        if message["method"] == "initialize":
            info = {"name": "fixed", "version": "1"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        elif message["method"] == "tools/call":
            result = results[message["params"]["name"]]
        else:
            return web.Response(status=400)
        result = await result() if inspect.iscoroutinefunction(result) else result
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    upstream.on("POST /mcp", answer)
    found, _ = as_operations([{"name": name, "inputSchema": (schemas or {}).get(name)} for name in results])
    operations = {name: {**one, "effect": "read", "risk": "low"} for name, one in found.items()}
    return gateway.connector(
        {"kind": "mcp", "settings": {"url": f"{upstream.url}/mcp"}, "operations": operations}
    )
