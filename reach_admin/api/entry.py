"""The ASGI application. Agents' requests stay on the event loop; all else is ordinary Django."""

from collections.abc import Awaitable, Callable, MutableMapping
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http import HttpResponse
from django.urls import Resolver404, get_resolver

from reach_admin.api.agent.base import json_response
from reach_admin.api.authentication import parsed_address
from reach_admin.api.mcp import transport
from reach_admin.api.mcp.door import Door
from reach_admin.gateway.ask import LARGEST_BODY
from reach_admin.gateway.runtime import Runtime

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

LARGEST_UPLOAD = 64 * 2**20
# Reading on a little past the limit lets most clients finish sending, and so hear the refusal.
_MOST_DISCARDED = 32 * 2**20
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class _Request(ASGIRequest):
    def _set_content_type_params(self, meta: dict[str, Any]) -> None:
        """Django would refuse a type with an unknown charset in a parameter, and the call go unrecorded."""
        try:
            super()._set_content_type_params(meta)  # type: ignore[misc]
        except BadRequest:
            del meta["CONTENT_TYPE"]
            super()._set_content_type_params(meta)  # type: ignore[misc]


class Application:
    def __init__(self) -> None:
        self._django: Any = ASGIHandler()
        self._django.request_class = _Request
        self._agents = get_resolver("reach_admin.api.agent_urls")
        self._call = self._agents.resolve("/api/call")
        self._mcp = Door(transport.answer)
        self._prefix = settings.FORCE_SCRIPT_NAME or ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await _live(receive, send)
        runtime = Runtime.in_background()
        # Proxies differ in whether they strip the prefix.
        path = (
            scope["path"].removeprefix(self._prefix)
            if scope["path"].startswith(f"{self._prefix}/")
            else scope["path"]
        )
        scope["path"] = self._prefix + path
        if runtime.watcher.snapshot.settings.trusted_proxies:
            _believe_proxies(scope, runtime)
        if path in ("/healthz", "/readyz"):
            ready = path == "/healthz" or await runtime.is_ready()
            return await respond(send, json_response({"ok": ready}, 200 if ready else 503))
        if path in ("/mcp", "/mcp/"):
            return await self._serve_mcp(scope, receive, send)
        try:
            route = self._call if path == "/api/call" else self._agents.resolve(path)
        except Resolver404:
            return await self._serve_django(scope, receive, send)
        if (body := await read_body(receive)) is not None:
            await respond(send, await route.func(_Request(scope, BytesIO(body)), **route.kwargs))
        return None

    async def _serve_django(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Django spools a whole body to disk before it asks who sent it."""
        size = 0

        async def capped() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return message if size <= LARGEST_UPLOAD else {"type": "http.disconnect"}

        await self._django(scope, capped, send)
        if size > LARGEST_UPLOAD:
            cause = f"The request is past the limit of {LARGEST_UPLOAD // 2**20} MiB."
            error = {"type": "too_large", "message": cause, "problems": []}
            await respond(send, json_response({"error": error}, 413))

    async def _serve_mcp(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (body := await read_body(receive)) is None:
            return
        events = _EventStream(send)
        response = await self._mcp.serve(
            scope["method"], scope["headers"], scope["client"][0], body, events.emit
        )
        await (respond(send, response) if response else send({"type": "http.response.body"}))


class _EventStream:
    """A response that starts with its first event."""

    def __init__(self, send: Send) -> None:
        self._send, self._started = send, False

    async def emit(self, event: bytes) -> None:
        if not self._started:
            self._started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        await self._send({"type": "http.response.body", "body": event, "more_body": True})


async def read_body(receive: Receive) -> bytes | None:
    """At most a little past the limit. None if the client went away before it had sent all."""
    chunks, size = [], 0
    while size <= _MOST_DISCARDED:
        message = await receive()
        if message["type"] != "http.request":
            return None
        if size <= LARGEST_BODY:
            chunks.append(message.get("body", b""))
        size += len(message.get("body", b""))
        if not message.get("more_body"):
            break
    return b"".join(chunks)


async def respond(send: Send, response: HttpResponse) -> None:
    body = response.content
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    headers += [(b"content-length", b"%d" % len(body)), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _live(receive: Receive, send: Send) -> None:
    await receive()
    runtime = await Runtime.start("web")
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await runtime.stop()
    await send({"type": "lifespan.shutdown.complete"})


def _believe_proxies(scope: Scope, runtime: Runtime) -> None:
    """The client is the last hop that is not one of our proxies. Anything before it is its own claim."""
    proxies = runtime.watcher.snapshot.settings.trusted_proxies
    forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
    hops = [hop.strip() for hop in forwarded.decode("latin-1").split(",") if hop]
    client = scope["client"][0]
    while (address := parsed_address(client)) and any(address in proxy for proxy in proxies):
        if (b"x-forwarded-proto", b"https") in map(tuple, scope["headers"]):
            scope["scheme"] = "https"
        if not hops:
            break
        client = hops.pop()
    scope["client"] = (client, 0)
