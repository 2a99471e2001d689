"""What a driver may touch on the gateway's own machine, and the egress guard."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from connectors.errors import Forbidden, Unreachable
from connectors.jsontext import JsonObject

# Cloud metadata services that live outside the link-local ranges.
_METADATA = {ip_address("100.100.100.200"), ip_address("fd00:ec2::254"), ip_address("168.63.129.16")}
_NAT64 = ip_network("64:ff9b::/96")
_SYSTEM_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))


class HostAccess(NamedTuple):
    """One thing that a connector's settings reach for. `address` is a host name or an IP address."""

    kind: Literal["env", "path", "address", "command"]
    value: str


class TokenStore(Protocol):
    """One connector's upstream token, shared by every process."""

    async def get(
        self,
        usable: Callable[[JsonObject], bool],
        renew: Callable[[JsonObject | None], Awaitable[JsonObject]],
    ) -> JsonObject:
        """The stored token if it is usable; else one process stores what `renew` makes of the old one."""


class LocalTokens:
    """A token store for a driver that runs in one process alone."""

    def __init__(self) -> None:
        self._token: JsonObject | None = None
        self._lock = asyncio.Lock()

    async def get(
        self,
        usable: Callable[[JsonObject], bool],
        renew: Callable[[JsonObject | None], Awaitable[JsonObject]],
    ) -> JsonObject:
        async with self._lock:
            if self._token is None or not usable(self._token):
                self._token = await renew(self._token)
            return self._token


@dataclass(frozen=True)
class Host:
    local: bool = False
    """Whether an admin of the whole installation let this connector use the gateway's own machine."""
    private_paths: tuple[Path, ...] = ()
    own_database: tuple[str, int, str] | None = None
    """Host, port and name of the gateway's database, if it is reached over TCP."""
    tokens: TokenStore = field(default_factory=LocalTokens)

    def check(self, access: HostAccess) -> None:
        """Raise Forbidden for what can be judged without the network."""
        if access.kind == "address":
            literal = _literal_address(access.value)
            if literal is not None:
                self.check_address(literal)
        elif access.kind == "path":
            self.path(access.value)
        else:
            self._require_local(f"The {'variable' if access.kind == 'env' else 'command'} {access.value}")
            if access.kind == "env" and access.value.upper().startswith(("REACH_", "PG")):
                raise Forbidden(f"The variable {access.value} belongs to the gateway itself.")

    def path(self, name: str) -> Path:
        """The real location of a local file or folder, which may neither lie in nor hold our own."""
        self._require_local(f"The path {name}")
        try:
            real = Path(name).expanduser().resolve()
        except ValueError, RuntimeError:
            raise Forbidden(f"{name!r} is not a usable path.") from None
        for private in (*self.private_paths, *_SYSTEM_FOLDERS):
            if real.is_relative_to(private.resolve()) or private.resolve().is_relative_to(real):
                raise Forbidden(f"The path {name} reaches the gateway's own data or the system's.")
        return real

    def check_address(self, text: str) -> None:
        address = _unwrapped(ip_address(text.partition("%")[0]))
        if address.is_link_local or address.is_multicast or address in _METADATA:
            raise Forbidden(f"The address {text} is link-local, multicast or a cloud metadata service.")
        if address.is_loopback or address.is_unspecified:
            self._require_local(f"The address {text}")

    async def resolve(self, name: str, port: int) -> list[str]:
        """The guarded addresses of a host. Connect to these, so that a second lookup cannot differ."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            raise Unreachable(f"The host name {name} does not resolve.") from None
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        for address in addresses:
            self.check_address(address)
        return addresses

    def _require_local(self, subject: str) -> None:
        if not self.local:
            raise Forbidden(
                f"{subject} is on the gateway's own machine, which needs an admin of the whole installation."
            )


def _literal_address(name: str) -> str | None:
    if name.lower().rstrip(".").rpartition(".")[2] == "localhost":
        return "127.0.0.1"
    try:
        # The resolver's own parser, since it also reads spellings such as 0x7f.1 and 2130706433.
        return str(socket.getaddrinfo(name.strip("[]"), None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except OSError, UnicodeError:
        return None


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return IPv4Address(address.packed[-4:])
        return address.ipv4_mapped or address
    return address
