"""What each method does, written once and without I/O.

A plan yields requests to send and seconds to sleep, and is sent each response. The clients carry plans out.
"""

import math
import os
import random
import string
import time
import uuid
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict
from urllib.parse import quote

import httpx

from agent_reach import jsontext
from agent_reach.errors import ReachError, Unreachable
from agent_reach.results import Result

type Plan[Answer] = Generator[httpx.Request | float, httpx.Response | httpx.RequestError | None, Answer]
Format = Literal["plain", "openai", "anthropic", "mcp"]
JsonObject = dict[str, Any]

DEFAULT_URL = "http://127.0.0.1:8600"
# Below the minute after which proxies commonly drop a silent request.
_LONGEST_POLL = 25
_LONGEST_PAUSE = 10
_FIRST_PAUSE = 0.25
_CONNECT_TIMEOUT = 5
# The gateway turned these away itself. It has already retried what the upstream failed.
_RETRIED = ("rate_limited", "unavailable")


class TaskOptions(TypedDict, total=False):
    session_id: str | None
    reason: str | None
    on_behalf_of: str | None
    dry_run: bool
    wait: float | None
    traceparent: str | None


class CallOptions(TaskOptions, total=False):
    tool: str | None
    idempotency_key: str | None


def address_and_key(url: str | None, api_key: str | None) -> tuple[str, str]:
    key = (api_key or os.environ.get("REACH_API_KEY", "")).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ReachError("There is no usable key. Set REACH_API_KEY, or pass api_key.")
    address = (url or os.environ.get("REACH_URL") or DEFAULT_URL).strip().rstrip("/")
    if not address.startswith(("http://", "https://")):
        raise ReachError("The gateway's URL must start with http:// or https://.")
    return address, key


@dataclass(repr=False)
class Plans:
    url: str
    api_key: str
    timeout: float
    retries: int

    def call(
        self, connection: str | None, operation: str | None, payload: Any, options: CallOptions
    ) -> Plan[Result]:
        body: JsonObject = {"connection": connection, "operation": operation, "payload": payload, **options}
        key = body.pop("idempotency_key", None) or str(uuid.uuid4())
        headers = {"Idempotency-Key": quote(key, safe=string.punctuation + " ")}  # A header is ASCII.
        if traceparent := body.pop("traceparent", None):
            headers["traceparent"] = traceparent
        wait = body.pop("wait", None)
        result = _result((yield from self._send("POST", "/api/call", body=body, headers=headers)))
        try:
            if wait is None:
                return (yield from self._follow(result, self.timeout, for_people=False))
            return (yield from self._follow(result, wait))
        except Unreachable:
            return result  # It was accepted, and its id is worth more to the caller than the error.

    def wait(self, call: Result | str, timeout: float | None) -> Plan[Result]:
        if isinstance(call, Result) and not call.pending and call.status != "unknown":
            return call
        result = yield from self.status(call)
        return (yield from self._follow(result, math.inf if timeout is None else timeout))

    def status(self, call: Result | str, wait: float = 0) -> Plan[Result]:
        result = _result((yield from self._send("GET", _path_of(call), wait=wait)))
        if result.error and result.error.type == "not_found":
            result.raise_for_status()
        # The refusal of this question, as for a revoked key, must not pass for the outcome of the call.
        if result.error and result.call_id != _id_of(call):
            raise Unreachable(f"The state of the call {_id_of(call)} cannot be read. {result.message}")
        return result

    def cancel(self, call: Result | str) -> Plan[Result]:
        return _result((yield from self._send("POST", f"{_path_of(call)}/cancel")))

    def page(self, call: Result | str, number: int) -> Plan[Result]:
        return _result((yield from self._send("GET", f"{_path_of(call)}/pages/{number}")))

    def tools(
        self, query: str | None, format: Format, tags: Sequence[str], limit: int | None
    ) -> Plan[list[JsonObject]]:
        asked = {"q": query, "format": format, "tag": tags, "limit": limit}
        found: list[JsonObject] = []
        while True:
            page = yield from self.get("/api/tools", asked)
            found += page["tools"]
            if not page["next"] or (len(found) >= limit if limit else query):
                return found[:limit]
            # Only the cursor is taken from it, so that the key goes to no other address.
            asked["cursor"] = httpx.URL(page["next"]).params["cursor"]

    def describe(self, tool: str, examples: bool) -> Plan[JsonObject]:
        return self.get(f"/api/tools/{_segment(tool)}", {"examples": examples})

    def session(self, session_id: str) -> Plan[JsonObject]:
        return self.get(f"/api/sessions/{_segment(session_id)}", {})

    def release(self, session_id: str) -> Plan[None]:
        _checked((yield from self._send("DELETE", f"/api/sessions/{_segment(session_id)}")))

    def get(self, path: str, asked: JsonObject, wait: float = 0) -> Plan[JsonObject]:
        response = _checked((yield from self._send("GET", path, asked, wait=wait)))
        found: JsonObject = jsontext.loads(response.content)
        return found

    def _follow(self, result: Result, seconds: float, *, for_people: bool = True) -> Plan[Result]:
        deadline = time.monotonic() + seconds
        while result.pending and (left := deadline - time.monotonic()) > 0:
            if result.status == "pending_approval" and not for_people:
                break
            result = yield from self.status(result, min(left, _LONGEST_POLL))
        return result

    def _send(
        self,
        method: str,
        path: str,
        asked: JsonObject | None = None,
        *,
        body: JsonObject | None = None,
        headers: dict[str, str] | None = None,
        wait: float = 0,
    ) -> Plan[httpx.Response]:
        asked = {**(asked or {}), "wait": wait or None}
        usual = {"Authorization": f"Bearer {self.api_key}", "Content-Type": "application/json"}
        request = httpx.Request(
            method,
            self.url + path,
            params={name: value for name, value in asked.items() if value is not None},
            content=jsontext.dumps(body).encode(errors="backslashreplace") if body else None,
            headers={**usual, **(headers or {})},
            extensions={"timeout": httpx.Timeout(self.timeout + wait, connect=_CONNECT_TIMEOUT).as_dict()},
        )
        return self._with_retries(request)

    def _with_retries(self, request: httpx.Request) -> Plan[httpx.Response]:
        """Any request may be sent again: each is a read, is idempotent, or carries an idempotency key."""
        key, in_doubt = request.headers.get("Idempotency-Key"), False
        for attempt in range(self.retries + 1):
            reply = yield request
            pause = min(_FIRST_PAUSE * 2**attempt * random.uniform(0.5, 1), _LONGEST_PAUSE)
            if isinstance(reply, httpx.Response) and _is_from_the_gateway(reply):
                if (asked := _retry_after(reply)) is None:
                    if in_doubt and _is_turned_away(reply):
                        raise _refused_resend(reply, key)
                    return reply
                pause = max(pause, asked)
                if attempt == self.retries or pause > _LONGEST_PAUSE:
                    # Turning a repeat away says nothing about an earlier attempt whose answer was lost.
                    if in_doubt:
                        raise _refused_resend(reply, key)
                    return reply
            elif key and not isinstance(reply, httpx.ConnectError | httpx.ConnectTimeout):
                in_doubt = True
            if attempt < self.retries:
                yield pause
        cause = f"HTTP {reply.status_code}" if isinstance(reply, httpx.Response) else repr(reply)
        advice = f" The call may have run: repeat it only with idempotency_key={key!r}." if in_doubt else ""
        raise Unreachable(f"No answer from the gateway at {self.url} ({cause}).{advice}", key)


def _is_turned_away(response: httpx.Response) -> bool:
    """A repeat is authorised again, and may be refused although the first attempt ran."""
    result = _result(response)
    return result.status in ("denied", "invalid") and not result.meta.get("repeat")


def _refused_resend(response: httpx.Response, key: str | None) -> Unreachable:
    error = _result(response).error
    return Unreachable(
        f"The gateway's first reply was lost, and it refused the resend: {error and error.message} The call "
        f"may have run: once that no longer applies, repeat it only with idempotency_key={key!r}.",
        key,
    )


def _retry_after(response: httpx.Response) -> float | None:
    error = _result(response).error if response.status_code in (429, 503) else None
    if error and error.retryable and error.type in _RETRIED:
        return float(error.details.get("retry_after", 0))
    return None


def _is_from_the_gateway(response: httpx.Response) -> bool:
    """As against a proxy's error page, or some other server at that address."""
    if response.status_code == 204:
        return True
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    return is_json and (response.is_success or response.content.startswith(b'{"code":'))


def _result(response: httpx.Response) -> Result:
    try:
        return Result(jsontext.loads(response.content), response.status_code)
    except ValueError, KeyError, TypeError:
        raise ReachError(f"The answer from {response.url.host} is not a gateway's. Check the URL.") from None


def _checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        _result(response).raise_for_status()
    return response


def _id_of(call: Result | str) -> str:
    return call.lower() if isinstance(call, str) else str(call.call_id)


def _path_of(call: Result | str) -> str:
    return f"/api/calls/{_segment(_id_of(call))}"


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")
