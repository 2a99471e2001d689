from collections.abc import Iterator
from contextlib import contextmanager

from connectors import (
    BadReply,
    Context,
    CredentialRefused,
    Driver,
    Interrupted,
    Json,
    JsonObject,
    Operation,
    Probe,
    Rejected,
    Request,
    Result,
    TargetChanged,
    Unreachable,
)
from connectors.inputs import with_defaults
from connectors.jsontext import as_text
from connectors.redis.builtins import BUILTINS
from connectors.redis.pool import Link, Pool
from connectors.redis.reads import READS
from connectors.redis.settings import RedisSettings
from connectors.redis.writes import WRITES, Write

_PROBE_TIMEOUT = 10


class RedisDriver(Driver[RedisSettings]):
    title = "Redis"
    settings_model = RedisSettings
    builtins = BUILTINS

    _pool: Pool | None = None

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        payload = _canonical(BUILTINS[operation.name].input, payload)
        if "key" in payload:
            name, resource = payload["key"], f"key:{payload['key']}"
        else:
            name, resource = payload["prefix"], f"key:{payload['prefix']}*"
        return Request(operation, payload, (resource,), plan=self.settings.prefix + name)

    def describe(self, request: Request) -> Json:
        if write := WRITES.get(request.operation.name):
            return {"command": list(write.command(request.plan, request.payload))}
        return super().describe(request)

    async def connect(self) -> None:
        self._connected()

    async def execute(self, request: Request, context: Context) -> Result:
        async with self._connected().link(context.timeout) as link:
            if write := WRITES.get(request.operation.name):
                return Result(write.result(await _send(link, write, request, context.approved_preview)))
            return await READS[request.operation.name](link, request.plan, request.payload)

    async def preview(self, request: Request, context: Context) -> Json:
        write = WRITES.get(request.operation.name)
        if write is None or write.preview is None:
            return None
        async with self._connected().link(context.timeout) as link:
            return await write.preview(link, request.plan, request.payload)

    async def probe(self) -> Probe:
        pool = self._connected()
        try:
            async with pool.link(_PROBE_TIMEOUT) as link:
                # Not PING, which a user limited to reading and writing keys may not run.
                await link.one("TYPE", self.settings.prefix)
        except CredentialRefused as refusal:
            return Probe(refusal.message, "refused")
        return Probe(
            "Redis answered.",
            "accepted" if pool.has_credential else "untested",
            ()
            if self.settings.prefix
            else ("There is no prefix, so every key of the database is in reach.",),
        )

    def pool(self) -> tuple[int, int]:
        return self._pool.in_use if self._pool else 0, self.settings.pool_size

    async def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            await pool.close()

    def _connected(self) -> Pool:
        if self._pool is None:
            self._pool = Pool(self.settings, self.host)
        return self._pool


def _canonical(schema: JsonObject, payload: JsonObject) -> JsonObject:
    """The arguments with their defaults, and each value as the text that Redis will hold."""
    canonical = with_defaults(schema, payload)
    if "value" in payload:
        canonical["value"] = as_text(payload["value"])
    if "values" in payload:
        canonical["values"] = [as_text(value) for value in payload["values"]]
    if isinstance(payload.get("fields"), dict):
        canonical["fields"] = {name: as_text(value) for name, value in payload["fields"].items()}
    return canonical


async def _send(link: Link, write: Write, request: Request, approved: Json) -> Json:
    key, payload = request.plan, request.payload
    command = write.command(key, payload)
    if approved is None or write.preview is None:
        if write.preview and request.operation.name == "redis.list_pop":
            # An item too large to return would be lost, so look before taking it.
            with _nothing_sent_yet():
                await write.preview(link, key, payload)
        return await link.one(*command)
    with _nothing_sent_yet():
        await link.one("WATCH", key)
        unchanged = await write.preview(link, key, payload) == approved
    applied = (await link.ask(("MULTI",), command, ("EXEC",)))[-1] if unchanged else None
    if applied is None:
        raise TargetChanged(f"The key {payload['key']} has changed since it was previewed.")
    return applied[0]


@contextmanager
def _nothing_sent_yet() -> Iterator[None]:
    """Failures in the reads that come before a write must not leave its outcome unknown."""
    try:
        yield
    except BadReply as error:
        raise Rejected(
            "The stored value is larger than this connector reads. Nothing was changed."
        ) from error
    except Interrupted as error:
        raise Unreachable("The connection to Redis broke before the write was sent.") from error
