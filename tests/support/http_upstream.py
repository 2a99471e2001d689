"""A loopback HTTP server that records requests as they arrived and answers as a test tells it to."""

import inspect
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl

from aiohttp import web

from tests.support.contract import declared


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return self.target.partition("?")[2]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


class Upstream:
    def __init__(self):
        self.seen = []
        self.port = self.url = None
        self.answer = lambda request: web.json_response({"ok": True})
        """Takes aiohttp's request and gives its response. May be async."""

    @property
    def last(self):
        return self.seen[-1]

    def reply(self, body=b"", status=200, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.answer = lambda request: web.Response(body=body, status=status, headers=named)

    async def handle(self, request):
        self.seen.append(Seen(request.method, request.raw_path, request.headers, await request.read()))
        response = self.answer(request)
        return await response if inspect.isawaitable(response) else response


@asynccontextmanager
async def upstream_server(tls=None):
    upstream = Upstream()
    runner = web.ServerRunner(web.Server(upstream.handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        upstream.port = runner.addresses[0][1]
        upstream.url = f"{'https' if tls else 'http'}://127.0.0.1:{upstream.port}"
        yield upstream
    finally:
        await runner.cleanup()


def operation(name, request, required=(), optional=(), effect=None, **binding):
    """From a line such as `GET /orders/{id}`, with arguments of any type."""
    method, path = request.split(" ", 1)
    schema = {
        "type": "object",
        "properties": {each: {} for each in (*required, *optional)},
        "required": [*required],
    }
    effect = effect or ("read" if method == "GET" else "write")
    return declared("http", name, effect, {"method": method, "path": path, **binding}, schema)


def configured(operations):
    """From operations written as in the configuration file."""
    return [
        declared("http", name, each["effect"], each["binding"], each["input"])
        for name, each in operations.items()
    ]
