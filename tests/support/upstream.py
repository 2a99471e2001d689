"""An HTTP upstream whose replies a test scripts, and which logs every request that reaches it."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    raw: web.BaseRequest

    @property
    def json(self):
        return json.loads(self.body)

    def reset(self):
        """Drop the connection without answering."""
        self.raw.transport.abort()
        return web.Response()


class Upstream:
    """`on("POST /x", reply)`: JSON, a status, an aiohttp response, or a function of the request."""

    def __init__(self):
        self.seen = []
        self._replies = {}
        self._loop = asyncio.new_event_loop()

    def on(self, route, reply):
        self._replies[route] = reply

    def count(self, method=None):
        return len(self.requests(method))

    def requests(self, method=None):
        return [seen for seen in self.seen if method in (None, seen.method)]

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        await self._runner.cleanup()
        for task in (hanging := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*hanging, return_exceptions=True)

    async def _handle(self, request):
        body = await request.content.read()
        seen = Seen(
            request.method, request.rel_url.raw_path, dict(request.query), request.headers, body, request
        )
        self.seen.append(seen)
        routes = (f"{seen.method} {seen.path}", seen.method)
        reply = next((self._replies[one] for one in routes if one in self._replies), {"path": seen.path})
        if not isinstance(reply, web.StreamResponse) and callable(reply):
            reply = reply(seen)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, int):
            return web.json_response({"status": reply}, status=reply)
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)
