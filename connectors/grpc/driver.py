import asyncio
from collections.abc import Mapping

import grpc
from google.protobuf.descriptor import MethodDescriptor

from connectors import (
    BadReply,
    Context,
    Driver,
    Host,
    Json,
    JsonObject,
    Misconfigured,
    Operation,
    Probe,
    Rejected,
    Request,
    Result,
    Unreachable,
)
from connectors.grpc.catalog import Catalog
from connectors.grpc.channel import open_channel, translate
from connectors.grpc.messages import decode, encode
from connectors.grpc.schemas import as_operations, is_unary
from connectors.grpc.settings import GrpcBinding, GrpcSettings

_ADMIN_SECONDS = 10


class GrpcDriver(Driver[GrpcSettings]):
    title = "gRPC service"
    settings_model = GrpcSettings
    binding_model = GrpcBinding

    def __init__(self, settings: GrpcSettings, operations: Mapping[str, Operation], host: Host) -> None:
        super().__init__(settings, operations, host)
        self._channel: grpc.aio.Channel | None = None
        self._catalog: Catalog | None = None
        self._opening = asyncio.Lock()

    def describe(self, request: Request) -> Json:
        return {"method": request.operation.binding.method, "message": request.payload}

    async def execute(self, request: Request, context: Context) -> Result:
        path, writes = request.operation.binding.method, request.operation.effect == "write"
        deadline = asyncio.get_running_loop().time() + context.timeout
        channel, method = await self._ready(path, context.timeout / 2)
        message = encode(method.input_type, request.payload)
        metadata = [*self._metadata(), *context.headers().items()]
        remaining = deadline - asyncio.get_running_loop().time()
        send: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{path}")
        try:
            reply = await send(message, metadata=tuple(metadata), timeout=remaining)
        except grpc.aio.AioRpcError as error:
            raise translate(error, writes=writes) from None
        try:
            return Result(decode(method.output_type, reply))
        except BadReply:
            if not writes:
                raise
            # The status has said that the write was applied.
            return Result(None, partial=True)

    async def discover(self) -> dict[str, JsonObject]:
        return as_operations(await self._fresh_catalog())

    async def probe(self) -> Probe:
        try:
            catalog = await self._fresh_catalog()
        except Rejected as error:
            if error.details["upstream_code"] in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
                return Probe(error.message, "refused")
            raise
        streams = [path for path, method in catalog.methods.items() if not is_unary(method)]
        warnings = [f"{path} streams, so it is left out." for path in streams]
        warnings += [f"Reflection lists {name} but does not describe it." for name in catalog.undescribed]
        if self.settings.security == "none" and self.hidden_texts():
            warnings.append("TLS is off, so the credentials travel unencrypted.")
        # Servers often exempt reflection from authentication, so its answer does not vouch for a token.
        detail = f"Connected. The server offers {len(catalog.methods) - len(streams)} unary methods."
        return Probe(detail, "untested", tuple(warnings))

    async def close(self) -> None:
        channel, self._channel, self._catalog = self._channel, None, None
        if channel:
            await channel.close()

    async def _ready(self, path: str, seconds: float) -> tuple[grpc.aio.Channel, MethodDescriptor]:
        channel, catalog = self._live_channel(), self._catalog
        if not (channel and catalog and path in catalog.methods):
            try:
                async with asyncio.timeout(seconds * 1.5), self._opening:
                    channel = await self._connected(seconds)
                    if self._catalog is None or path not in self._catalog.methods:
                        self._catalog = await self._read_catalog(channel)
                    catalog = self._catalog
            except TimeoutError:
                raise Unreachable("The gRPC server did not connect and describe itself in time.") from None
        method = catalog.methods.get(path)
        if method is None or not is_unary(method):
            raise Misconfigured(f"The gRPC server has no unary method {path}.")
        return channel, method

    async def _fresh_catalog(self) -> Catalog:
        async with self._opening:
            channel = await self._connected(_ADMIN_SECONDS)
        self._catalog = await self._read_catalog(channel)
        return self._catalog

    def _live_channel(self) -> grpc.aio.Channel | None:
        ready = self._channel and self._channel.get_state() == grpc.ChannelConnectivity.READY
        return self._channel if ready else None

    async def _connected(self, seconds: float) -> grpc.aio.Channel:
        if (channel := self._live_channel()) is None:
            # The name may have moved, and the server may be a new version. The old channel is dropped and
            # not closed: it goes with its last call, which a server that is draining will still answer.
            self._channel = self._catalog = None
            self._channel = channel = await open_channel(self.settings, self.host, seconds)
        return channel

    async def _read_catalog(self, channel: grpc.aio.Channel) -> Catalog:
        if self.settings.descriptor_set:
            return await asyncio.to_thread(Catalog.from_file, self.host.path(self.settings.descriptor_set))
        return await Catalog.from_reflection(channel, self._metadata())

    def _metadata(self) -> list[tuple[str, str]]:
        values = {name.lower(): value.reveal(self.host) for name, value in self.settings.metadata.items()}
        if self.settings.token:
            values["authorization"] = f"Bearer {self.settings.token.reveal(self.host)}"
        for name, value in values.items():
            if not (value.isascii() and value.isprintable()):
                raise Misconfigured(f"The metadata {name} must be one line of ASCII text.")
        return list(values.items())
