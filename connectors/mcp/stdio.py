"""A server as a child process. The SDK's own launcher reads lines of any size, and leaves grandchildren."""

import asyncio
import json
import os
import re
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, jsonrpc_message_adapter

from connectors import DriverError, Host, HostAccess, Interrupted, Misconfigured
from connectors.mcp.link import MAX_REPLY_BYTES, TOO_LARGE
from connectors.mcp.settings import McpSettings

_GRACE_SECONDS = 1
_KEPT_OUTPUT = 2000
# Where servers put a reply's id: before its result, or after it.
_LEADING_ID = re.compile(rb'^\s*\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+),\s*"(?:jsonrpc|result|error)"')
_TRAILING_ID = re.compile(rb'"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2.0")?\s*\}\s*$')


class StdioLink:
    # A process has no session to lose, and old servers die of a method that they do not know.
    stateless_first = False

    def __init__(self, settings: McpSettings, host: Host) -> None:
        self._settings = settings
        self._host = host
        self.broken = False
        self._spoke = False
        self._stderr = b""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()
        with TemporaryDirectory(ignore_cleanup_errors=True) as empty, deliver, incoming, outgoing, collect:
            process = await self._start(empty)
            assert process.stdin and process.stdout and process.stderr
            stderr = asyncio.create_task(self._keep_tail(process.stderr))
            pumps = [
                stderr,
                asyncio.create_task(self._read(process.stdout, deliver, stderr)),
                asyncio.create_task(_write(process.stdin, collect, deliver)),
            ]
            try:
                yield incoming, outgoing
            finally:
                for pump in pumps:
                    pump.cancel()
                await asyncio.gather(*pumps, return_exceptions=True)
                await _stop(process)

    def explain(self, closed: Exception) -> DriverError:
        message = "The MCP server's process ended before it answered."
        # What it printed helps an admin whose server will not start. Later, it tells of other agents' calls.
        if self._spoke:
            return Interrupted(message)
        # Whole lines only, so that a credential among them stays recognisable.
        tail = self._stderr.partition(b"\n")[2] if len(self._stderr) == _KEPT_OUTPUT else self._stderr
        return Interrupted(f"{message} {tail.decode(errors='replace')}".strip())

    async def _start(self, empty_folder: str) -> asyncio.subprocess.Process:
        settings, host = self._settings, self._host
        assert settings.command
        host.check(HostAccess("command", settings.command))
        variables = {name: value.reveal(host) for name, value in settings.env.items()}
        try:
            return await asyncio.create_subprocess_exec(
                settings.command,
                *settings.args,
                env=get_default_environment() | variables,
                cwd=host.path(settings.directory) if settings.directory else empty_folder,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
                limit=MAX_REPLY_BYTES,
            )
        except (OSError, ValueError) as error:
            raise Misconfigured(
                f"The command {settings.command} cannot start: {error}. "
                "Give the program's name or full path alone, and its arguments in args."
            ) from None

    async def _keep_tail(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(2**16):
            self._stderr = (self._stderr + chunk)[-_KEPT_OUTPUT:]

    async def _read(
        self,
        stdout: asyncio.StreamReader,
        deliver: MemoryObjectSendStream[SessionMessage],
        stderr: asyncio.Task[None],
    ) -> None:
        with deliver:
            with suppress(asyncio.IncompleteReadError):
                while True:
                    if message := await _next_message(stdout):
                        self._spoke = True
                        await deliver.send(SessionMessage(message))
            self.broken = True
            await asyncio.wait([stderr], timeout=0.1)


async def _next_message(stdout: asyncio.StreamReader) -> JSONRPCMessage | None:
    """A line that is too long is skipped and fails its own call, so that other calls keep their answers."""
    head = tail = b""
    while True:
        try:
            line = await stdout.readuntil()
            break
        except asyncio.LimitOverrunError as overrun:
            piece = await stdout.readexactly(overrun.consumed)
            head, tail = head or piece[:100], piece[-100:]
    if not head:
        return _parse(line)
    found = _LEADING_ID.search(head) or _TRAILING_ID.search(tail + line[-100:])
    return _failed(int(found[1]), TOO_LARGE) if found else None


def _failed(number: int, reason: str) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=number, error=ErrorData(code=PARSE_ERROR, message=reason))


def _parse(line: bytes) -> JSONRPCMessage | None:
    """Banners and stray prints are dropped. A malformed reply fails its request, which would else hang."""
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    with suppress(ValueError, RecursionError):
        match json.loads(line.decode(errors="replace")):
            case {"jsonrpc": _, "id": int(number), **rest} if "method" not in rest:
                return _failed(number, "The reply is not valid JSON-RPC.")
    return None


async def _write(
    stdin: asyncio.StreamWriter,
    collect: MemoryObjectReceiveStream[SessionMessage],
    deliver: MemoryObjectSendStream[SessionMessage],
) -> None:
    try:
        async for each in collect:
            stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await stdin.drain()
    except OSError, RuntimeError:
        # The reader usually ends the session first, with the process's last words.
        await asyncio.sleep(_GRACE_SECONDS)
        deliver.close()


async def _stop(process: asyncio.subprocess.Process) -> None:
    """Close its input, then terminate, then kill: the whole group, since `npx` and `uvx` start children."""
    assert process.stdin and process.stdout and process.stderr
    process.stdin.close()
    # A process counts as ended only once its pipes have been read to their end.
    draining = [asyncio.create_task(_discard(pipe)) for pipe in (process.stdout, process.stderr)]
    ended = asyncio.gather(process.wait(), *draining, return_exceptions=True)
    try:
        await asyncio.wait([ended], timeout=_GRACE_SECONDS)
        _signal_group(process.pid, signal.SIGTERM)
        await asyncio.wait([ended], timeout=_GRACE_SECONDS)
    finally:
        _signal_group(process.pid, signal.SIGKILL)
        await asyncio.wait([ended], timeout=_GRACE_SECONDS)
        ended.cancel()


def _signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


async def _discard(pipe: asyncio.StreamReader) -> None:
    while await pipe.read(2**16):
        pass
