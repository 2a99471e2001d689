"""MCP servers on loopback: the reference one from npm, the SDK's own, and one that a test scripts."""

import asyncio
import json
import os
import socket
from contextlib import asynccontextmanager, contextmanager
from uuid import uuid4

import uvicorn
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.servers import program, serving

# The reference server has no option for its address, and would listen on every interface.
_LOOPBACK_ONLY = """
const { prototype } = require("net").Server, listen = prototype.listen;
prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest); };
"""


@contextmanager
def everything(folder, port):
    """@modelcontextprotocol/server-everything over streamable HTTP. Yields its URL."""
    (folder / "loopback.cjs").write_text(_LOOPBACK_ONLY)
    command = [
        program("node"),
        "-r",
        folder / "loopback.cjs",
        program("mcp-server-everything"),
        "streamableHttp",
    ]
    with serving(command, port, folder / "everything.log", env={"PATH": os.defpath, "PORT": str(port)}):
        yield f"http://127.0.0.1:{port}/mcp"


@asynccontextmanager
async def hosted(app):
    """An ASGI application on the test's own loop. Yields its port."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await running


class Scripted:
    """Speaks one revision with a handshake. A test sets its `pages` of tools and its `answer` to a call."""

    def __init__(self, revision):
        self.revision = revision
        self.pages = {None: {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]}}
        self.answer = {"content": []}
        """A result, or an async function from the request's id to a response."""
        self.sessions = set()
        self.opened = 0
        self.calls = []
        self.request = None
        self.url = None

    async def handle(self, request):
        session = request.headers.get("mcp-session-id")
        if request.method != "POST":
            self.sessions.discard(session)
            return web.Response(status=200 if request.method == "DELETE" else 404)
        message = await request.json()
        method, params = message["method"], message.get("params", {})
        if method == "initialize":
            self.opened += 1
            self.sessions.add(session := str(uuid4()))
            info = {"name": "scripted", "version": "1"}
            result = {"protocolVersion": self.revision, "capabilities": {"tools": {}}, "serverInfo": info}
        elif session not in self.sessions:
            return web.Response(status=404 if session else 400)
        elif "id" not in message:
            return web.Response(status=202)
        elif method == "tools/list":
            result = self.pages[params.get("cursor")]
        else:
            self.calls.append(params)
            self.request = request
            if callable(result := self.answer):
                return await result(message["id"])
        return web.json_response(reply(message["id"], result), headers={"mcp-session-id": session})


def reply(number, result):
    return {"jsonrpc": "2.0", "id": number, "result": result}


def event_stream(*messages):
    """One event for each message. None stands for an event that only makes the stream resumable."""
    events = [f"id: {n}\nretry: 1\ndata: {json.dumps(m) if m else ''}\n\n" for n, m in enumerate(messages)]
    return web.Response(text="".join(events), content_type="text/event-stream")


@asynccontextmanager
async def scripted(revision="2025-11-25", tls=None):
    upstream = Scripted(revision)
    server = RawTestServer(upstream.handle)
    await server.start_server(ssl=tls)
    async with server:
        upstream.url = str(server.make_url("/mcp"))
        yield upstream
