"""Connecting to guarded addresses, and what each gRPC status says about a call."""

import asyncio
import ssl
from contextlib import suppress

import grpc
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from grpc import ChannelConnectivity, StatusCode

from connectors import (
    BadReply,
    DriverError,
    Host,
    Interrupted,
    Rejected,
    Throttled,
    Unreachable,
)
from connectors.grpc.settings import GrpcSettings, endpoint
from connectors.http.auth import Tls

MAX_REPLY_BYTES = 10 * 2**20

_OPTIONS = [
    ("grpc.enable_retries", 0),  # transparent retries included
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit a failed one's backoff
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    ("grpc.primary_user_agent", "agent-reach"),
]

_REFUSALS = {
    StatusCode.INVALID_ARGUMENT,
    StatusCode.NOT_FOUND,
    StatusCode.ALREADY_EXISTS,
    StatusCode.PERMISSION_DENIED,
    StatusCode.UNAUTHENTICATED,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.ABORTED,
    StatusCode.OUT_OF_RANGE,
    StatusCode.UNIMPLEMENTED,
}


async def open_channel(settings: GrpcSettings, host: Host, seconds: float) -> grpc.aio.Channel:
    """A channel that is connected. A call's own status cannot tell "never sent" from "reply lost"."""
    credentials = _credentials(settings.tls or Tls(), host) if settings.security == "tls" else None
    # The certificate is checked against the authority, so dialling an address keeps the name check.
    options = [*_OPTIONS, ("grpc.default_authority", endpoint(settings.host, settings.port))]
    addresses = await host.resolve(settings.host, settings.port)
    for address in addresses:
        target = f"{'ipv6' if ':' in address else 'ipv4'}:{endpoint(address, settings.port)}"
        if credentials:
            channel = grpc.aio.secure_channel(target, credentials, options)
        else:
            channel = grpc.aio.insecure_channel(target, options)
        connected = False
        try:
            connected = await _connects(channel, seconds / len(addresses))
        finally:
            if not connected:
                await channel.close()
        if connected:
            return channel
    hint = "it has no TLS, or its certificate is not trusted" if credentials else "it requires TLS"
    raise Unreachable(f"The gRPC server did not accept a connection. It may be down, or {hint}.")


def translate(error: grpc.aio.AioRpcError, *, writes: bool) -> DriverError:
    code, reason = error.code(), error.details() or ""
    message = f"The gRPC server answered {code.name}: {reason}"
    if code in _REFUSALS:
        return Rejected(message, upstream_code=code.name)
    if code == StatusCode.RESOURCE_EXHAUSTED:
        if "larger than max" in reason.lower() or "too large" in reason.lower():
            return BadReply(f"A message is too large; replies are limited to 10 MiB. {message}")
        # gRPC itself uses this code too, sometimes after the method has run.
        if not writes:
            return Throttled(message, upstream_code=code.name)
    return Interrupted(f"The gRPC call ended with {code.name}: {reason}", upstream_code=code.name)


async def _connects(channel: grpc.aio.Channel, seconds: float) -> bool:
    waiting = (ChannelConnectivity.IDLE, ChannelConnectivity.CONNECTING)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while (state := channel.get_state(try_to_connect=True)) in waiting:
                await channel.wait_for_state_change(state)
            return state == ChannelConnectivity.READY
    return False


def _credentials(tls: Tls, host: Host) -> grpc.ChannelCredentials:
    # gRPC takes PEM and not a context, but building one checks the settings and gathers the authorities.
    trusted = tls.context(host).get_ca_certs(binary_form=True) if tls.ca or tls.key else []
    roots = "".join(map(ssl.DER_cert_to_PEM_cert, trusted)) + (tls.ca.reveal(host) if tls.ca else "")
    if not (tls.certificate and tls.key):
        return grpc.ssl_channel_credentials(roots.encode() or None)
    password = tls.key_password.reveal(host).encode() if tls.key_password else None
    key = load_pem_private_key(tls.key.reveal(host).encode(), password)
    unlocked = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return grpc.ssl_channel_credentials(
        roots.encode() or None, unlocked, tls.certificate.reveal(host).encode()
    )
