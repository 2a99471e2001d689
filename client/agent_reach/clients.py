"""The two clients. They differ only in how they carry out a plan."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import httpx

from agent_reach import toolcalls
from agent_reach.plans import (
    CallOptions,
    Format,
    JsonObject,
    Plan,
    Plans,
    TaskOptions,
    address_and_key,
)
from agent_reach.results import Result

if TYPE_CHECKING:
    from typing import Unpack


class Client:
    """Safe to share between threads. Pass `http` for a proxy or a private certificate authority."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 60,
        retries: int = 3,
        http: httpx.Client | None = None,
    ) -> None:
        self._plans = Plans(*address_and_key(url, api_key), timeout, retries)
        self._http = http or httpx.Client()

    def call(
        self,
        connection: str | None = None,
        operation: str | None = None,
        payload: JsonObject | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        """Waits for a queued call. A held call returns at once, unless `wait` gives it some seconds."""
        return self._run(self._plans.call(connection, operation, payload, options))

    def wait(self, call: Result | str, timeout: float | None = None) -> Result:
        """The call's outcome, or its state once `timeout` has passed."""
        return self._run(self._plans.wait(call, timeout))

    def cancel(self, call: Result | str) -> Result:
        return self._run(self._plans.cancel(call))

    def page(self, call: Result | str, number: int) -> Result:
        """More of a trimmed result. `meta["next_page"]` is the number to ask for."""
        return self._run(self._plans.page(call, number))

    def tools(
        self,
        q: str | None = None,
        *,
        format: Format = "plain",
        tags: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[JsonObject]:
        """All that this key may call, or the best matches for the task `q`."""
        return self._run(self._plans.tools(q, format, tags, limit))

    def describe(self, tool: str, *, examples: bool = False) -> JsonObject:
        return self._run(self._plans.describe(tool, examples))

    def execute(self, tool_call: Any, **options: Unpack[TaskOptions]) -> JsonObject:
        """Run an OpenAI or Anthropic tool call, and return the reply to give the model."""
        return self._run(toolcalls.execute(self._plans, tool_call, options))

    def session(self, session_id: str) -> JsonObject:
        return self._run(self._plans.session(session_id))

    def release(self, session_id: str) -> None:
        self._run(self._plans.release(session_id))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run[Answer](self, plan: Plan[Answer]) -> Answer:
        reply: httpx.Response | httpx.RequestError | None = None
        while True:
            try:
                step = plan.send(reply)
                if isinstance(step, httpx.Request):
                    reply = self._http.send(step)
                else:
                    time.sleep(step)
            except httpx.RequestError as error:
                reply = error
            except StopIteration as done:
                answer: Answer = done.value
                return answer


class AsyncClient:
    """As `Client`, for asyncio."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 60,
        retries: int = 3,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._plans = Plans(*address_and_key(url, api_key), timeout, retries)
        self._http = http or httpx.AsyncClient()

    async def call(
        self,
        connection: str | None = None,
        operation: str | None = None,
        payload: JsonObject | None = None,
        **options: Unpack[CallOptions],
    ) -> Result:
        return await self._run(self._plans.call(connection, operation, payload, options))

    async def wait(self, call: Result | str, timeout: float | None = None) -> Result:
        return await self._run(self._plans.wait(call, timeout))

    async def cancel(self, call: Result | str) -> Result:
        return await self._run(self._plans.cancel(call))

    async def page(self, call: Result | str, number: int) -> Result:
        return await self._run(self._plans.page(call, number))

    async def tools(
        self,
        q: str | None = None,
        *,
        format: Format = "plain",
        tags: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[JsonObject]:
        return await self._run(self._plans.tools(q, format, tags, limit))

    async def describe(self, tool: str, *, examples: bool = False) -> JsonObject:
        return await self._run(self._plans.describe(tool, examples))

    async def execute(self, tool_call: Any, **options: Unpack[TaskOptions]) -> JsonObject:
        return await self._run(toolcalls.execute(self._plans, tool_call, options))

    async def session(self, session_id: str) -> JsonObject:
        return await self._run(self._plans.session(session_id))

    async def release(self, session_id: str) -> None:
        await self._run(self._plans.release(session_id))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run[Answer](self, plan: Plan[Answer]) -> Answer:
        reply: httpx.Response | httpx.RequestError | None = None
        while True:
            try:
                step = plan.send(reply)
                if isinstance(step, httpx.Request):
                    reply = await self._http.send(step)
                else:
                    await asyncio.sleep(step)
            except httpx.RequestError as error:
                reply = error
            except StopIteration as done:
                answer: Answer = done.value
                return answer
