"""A database URL, read strictly: no part of it is left for a client library to interpret."""

import socket
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from connectors.errors import Forbidden
from connectors.host import Host, HostAccess

Dialect = Literal["postgres", "mysql", "sqlite"]

OWN_DATABASE = "This is the gateway's own database, which no connector may reach."
POSTGRES_NAME_BYTES = 63

_DIALECTS: dict[str, Dialect] = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
}
_TLS_FILES = ("sslrootcert", "sslcert", "sslkey")
_TLS_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")
_ALWAYS_SO = {("charset", "utf8mb4"), ("client_encoding", "utf8")}
_SHARED_OPTIONS = ("host", "port", "user", "password", "sslmode", *_TLS_FILES)
_OPTIONS = {
    "postgres": (
        *_SHARED_OPTIONS,
        "application_name",
        "connect_timeout",
        "channel_binding",
        "target_session_attrs",
    ),
    "mysql": (*_SHARED_OPTIONS, "unix_socket"),
    "sqlite": (),
}


@dataclass(frozen=True)
class Target:
    dialect: Dialect
    database: str
    """Its name, or SQLite's file."""
    host: str = ""
    port: int = 0
    user: str = ""
    password: str = field(default="", repr=False)
    options: dict[str, str] = field(default_factory=dict)

    @property
    def socket_file(self) -> str | None:
        if not self.host.startswith("/"):
            return None
        return f"{self.host}/.s.PGSQL.{self.port}" if self.dialect == "postgres" else self.host

    def host_access(self) -> list[HostAccess]:
        if self.dialect == "sqlite":
            return [HostAccess("path", self.database)]
        server = (
            HostAccess("path", self.socket_file) if self.socket_file else HostAccess("address", self.host)
        )
        return [server, *(HostAccess("path", self.options[n]) for n in _TLS_FILES if n in self.options)]

    def tls_files(self, host: Host) -> dict[str, str]:
        return {name: str(host.path(self.options[name])) for name in _TLS_FILES if name in self.options}

    async def addresses(self, host: Host) -> list[str]:
        """The guarded addresses to dial; one empty string for a Unix socket."""
        if self.socket_file:
            host.path(self.socket_file)
        addresses = [""] if self.socket_file else await host.resolve(self.host, self.port)
        if host.own_database:
            own_host, own_port, own_name = host.own_database
            if (self.port, self.database) == (own_port, own_name):
                own = await Host(local=True).resolve(own_host, own_port)
                if set(map(_machine, own)) & set(map(_machine, addresses)):
                    raise Forbidden(OWN_DATABASE)
        return addresses


def _machine(address: str) -> str:
    """One spelling for each machine: the empty string for this one."""
    if not address:
        return ""
    parsed = ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    try:
        with socket.socket(socket.AF_INET if parsed.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(parsed), 0))  # Only an address of this machine can be bound.
    except OSError:
        return str(parsed)
    return ""


def parse_url(url: str) -> Target:
    """Raises ValueError, which never quotes a credential."""
    try:
        parts = urlsplit(url.strip())
        url_port = parts.port
    except ValueError:
        raise ValueError("the URL needs one host and a valid port; percent-encode the password") from None
    dialect = _DIALECTS.get(parts.scheme.partition("+")[0])
    if dialect is None:
        raise ValueError("the URL must start with postgresql://, mysql://, mariadb:// or sqlite:///")
    options = {name: value for name, value in parse_qsl(parts.query) if (name, value) not in _ALWAYS_SO}
    if not options.keys() <= set(_OPTIONS[dialect]):
        raise ValueError(f"the URL may have only these parameters: {', '.join(_OPTIONS[dialect]) or 'none'}")
    if "\0" in unquote(url) or parts.fragment:
        raise ValueError("the URL holds a NUL or a '#'; write '#' as %23")
    database = unquote(parts.path[1:])
    if dialect == "sqlite":
        if parts.netloc or database in ("", ":memory:"):
            raise ValueError("a SQLite URL names a file, as in sqlite:////srv/shop.db")
        return Target(dialect, database)
    host = options.pop("host", unquote(parts.hostname or ""))
    host = options.pop("unix_socket", host)
    port = options.pop("port", str(url_port or (5432 if dialect == "postgres" else 3306)))
    user = options.pop("user", unquote(parts.username or ""))
    password = options.pop("password", unquote(parts.password or ""))
    if not (host and user and database):
        raise ValueError("the URL needs a user, a host and a database, as in postgresql://USER@HOST/DATABASE")
    if "," in host or host.startswith("@") or not (port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError("the URL needs one host or socket path, and a valid port")
    if dialect == "postgres" and len(database.encode()) > POSTGRES_NAME_BYTES:
        raise ValueError(f"a database's name has at most {POSTGRES_NAME_BYTES} bytes")
    if options.setdefault("sslmode", "prefer") not in _TLS_MODES:
        raise ValueError(f"sslmode is one of {', '.join(_TLS_MODES)}")
    return Target(dialect, database, host, int(port), user, password, options)
