"""Who may speak MCP at all."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from django.conf import settings
from django.http import HttpResponse

from reach_admin.access.callers import Caller
from reach_admin.access.models import Key
from reach_admin.api.agent.base import enveloped, json_response
from reach_admin.api.authentication import bearer_digest, parsed_address
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.runtime import Runtime
from reach_admin.gateway.stages.admission import check_current, check_identity, identify
from reach_admin.gateway.toolbox import Toolbox
from reach_admin.jobs.outcomes import Failure, Outcome

Emit = Callable[[bytes], Awaitable[None]]
"""Sends part of an event stream, which then stands in place of a response."""

_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


@dataclass(slots=True)
class Visit:
    """One request of a known agent."""

    runtime: Runtime
    origin: Origin
    caller: Caller
    key: Key | None
    header_lines: list[tuple[str, str]]
    headers: dict[str, str]

    @property
    def toolbox(self) -> Toolbox:
        return Toolbox(self.runtime.watcher.snapshot, self.caller, self.key)

    async def refuse(self, failure: Failure) -> Outcome:
        """Record a call that could not be read."""
        failure.details["stage"] = "parse"
        return await self.runtime.submit(Call(self.runtime, self.origin, Ask(), refusal=failure))


class Door:
    def __init__(self, answer: Callable[[Visit, bytes, Emit], Awaitable[HttpResponse | None]]) -> None:
        self._answer = answer
        self._public_origin = "/".join(settings.PUBLIC_URL.lower().split("/")[:3])

    async def serve(
        self, method: str, raw_headers: list[tuple[bytes, bytes]], address: str, body: bytes, emit: Emit
    ) -> HttpResponse | None:
        runtime = Runtime.in_background()
        lines = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in raw_headers]
        headers = dict(lines)
        origin = Origin(
            "mcp", bearer_digest(headers.get("authorization", "")), address=parsed_address(address)
        )
        await runtime.watcher.catch_up_for(origin.key_digest)
        caller, key = identify(runtime.watcher.snapshot, origin)
        try:
            check_current(runtime.watcher)
            check_identity(origin, caller, key)
        except Failure as failure:
            return enveloped(await runtime.submit(Call(runtime, origin, Ask(), refusal=failure)))
        assert caller
        visit = Visit(runtime, origin, caller, key, lines, headers)
        if self._is_foreign_page(headers.get("origin", "").lower()):
            return enveloped(
                await visit.refuse(Failure("forbidden", "Pages of other sites may not call /mcp."))
            )
        if method != "POST":
            response = json_response({"error": "MCP here is stateless: POST each message."}, 405)
            response["Allow"] = "POST"
            return response
        return await self._answer(visit, body, emit)

    def _is_foreign_page(self, origin: str) -> bool:
        """The protocol's guard against DNS rebinding. Desktop programs send schemes of their own."""
        is_page = origin == "null" or origin.startswith(("http://", "https://"))
        return is_page and origin != self._public_origin and not _LOOPBACK.fullmatch(origin)
