"""Real MCP clients and the official conformance suite, against a running gateway."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import httpx2
import pytest
from aiohttp import ClientSession, web
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.mcp_wire import IMAGE, MODERN, mcp_connector
from tests.support.orders import ORDER
from tests.support.servers import TOOLS, missing
from tests.support.upstream import Upstream

SCRIPTS = Path(__file__).with_name("mcp_clients")
NODE = TOOLS / "mcp-clients/node"
TEXT = {"type": "text", "text": "This is a simple text response for testing."}
RESOURCE = {"type": "resource", "resource": {"uri": "test://one", "mimeType": "text/plain", "text": "One."}}
IN_BOTH_ERAS = [
    *("tools-list", "tools-call-simple-text", "tools-call-image", "tools-call-audio", "tools-call-error"),
    *("tools-call-embedded-resource", "tools-call-mixed-content", "tools-call-with-progress"),
    *("json-schema-2020-12", "dns-rebinding-protection", "server-sse-multiple-streams"),
]
SCENARIOS = {
    "2025-11-25": [*IN_BOTH_ERAS, "server-initialize", "server-session-lifecycle", "ping"],
    MODERN: [
        *IN_BOTH_ERAS,
        "server-stateless",
        "caching",
        "http-header-validation",
        "http-custom-header-server-validation",
    ],
}
# Checks within those scenarios that need prompts, resources, or a tool that samples from its client.
NOT_OFFERED = {
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {}, "email": {}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


def run(program, *arguments):
    if not (TOOLS / "mcp-clients/langchain/installed").exists():
        missing("the MCP clients are not installed: run .ci/servers/mcp_clients.sh")
    environment = {"PATH": os.environ["PATH"], "NODE_PATH": f"{NODE}/lib/node_modules"}
    return subprocess.run([program, *arguments], env=environment, capture_output=True, text=True, timeout=150)


@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", "2025-11-25")])
async def test_python_sdk(gateway, shop, mode, revision):
    made = shop()
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {made.agent.token}"}, trust_env=False) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http), mode=mode) as client,
    ):
        assert client.protocol_version == revision
        read = (await client.list_tools()).tools[0]
        assert (await client.call_tool(read.name, ORDER)).structured_content == {"path": "/orders/42"}
        assert (await client.call_tool(read.name, {})).is_error


@pytest.mark.parametrize(
    "command",
    [
        ("node", SCRIPTS / "typescript.cjs", "1"),
        ("node", SCRIPTS / "typescript.cjs", "2"),
        (TOOLS / "mcp-clients/langchain/bin/python", SCRIPTS / "langchain_adapter.py"),
    ],
    ids=["typescript-1", "typescript-2", "langchain"],
)
def test_other_clients(gateway, shop, command):
    made = shop()
    done = run(*command, f"{gateway.url}/mcp", made.agent.token, f"{made.name}__get_order")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert f"{made.name}__refund" in found["names"]
    assert json.loads(found["text"]) == {"path": "/orders/42"}


@pytest.fixture
def shim(gateway, upstream):
    """The suite sends no key and expects fixed tool names, so this adds the key and the names' prefix."""

    async def slowly():
        await asyncio.sleep(0.3)
        return {"content": [TEXT]}

    results = {
        "test_simple_text": {"content": [TEXT]},
        "test_image_content": {"content": [IMAGE]},
        "test_audio_content": {"content": [{"type": "audio", "data": "aGk=", "mimeType": "audio/wav"}]},
        "test_embedded_resource": {"content": [RESOURCE]},
        "test_multiple_content_types": {"content": [TEXT, IMAGE, RESOURCE]},
        "test_error_handling": {"content": [TEXT], "isError": True},
        "test_tool_with_progress": slowly,
        "test_mirrored": {"content": [TEXT]},
        "json_schema_2020_12_tool": {"content": [TEXT]},
    }
    mirrored = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    name = mcp_connector(
        gateway, upstream, results, {"json_schema_2020_12_tool": RICH_SCHEMA, "test_mirrored": mirrored}
    )
    agent, prefix = gateway.agent({"allow": f"{name}.*"}), f"{name}__"

    async def forward(seen):
        headers, body = seen.headers.copy(), seen.body
        headers["Authorization"] = f"Bearer {agent.token}"
        headers.popall("Content-Length", None)
        for tool in results:
            body = body.replace(f'"{tool}"'.encode(), f'"{prefix}{tool}"'.encode())
            if headers.get("Mcp-Name", "").strip() == tool:
                headers["Mcp-Name"] = prefix + tool
        async with (
            ClientSession() as http,
            http.request(seen.method, f"{gateway.url}/mcp", headers=headers, data=body) as reply,
        ):
            text = (await reply.text()).replace(prefix, "")
            return web.Response(status=reply.status, text=text, content_type=reply.content_type)

    with Upstream() as proxy:
        for method in ("GET", "POST", "DELETE"):
            proxy.on(method, forward)
        yield f"{proxy.url}/mcp"


@pytest.mark.parametrize("revision", SCENARIOS)
def test_conformance(shim, revision, tmp_path):
    arguments = ["server", "--url", shim, "--suite", "all", "--spec-version", revision, "-o", tmp_path]
    done = run(NODE / "bin/conformance", *arguments)
    failed = []
    for scenario in SCENARIOS[revision]:
        reports = list(tmp_path.glob(f"server-{scenario}-2*/checks.json"))
        assert reports, done.stdout + done.stderr
        checks = json.loads(reports[0].read_text())
        failed += [(one["id"], one.get("errorMessage")) for one in checks if one["status"] == "FAILURE"]
    assert [one for one in failed if one[0] not in NOT_OFFERED] == []
