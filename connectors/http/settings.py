"""What an admin says about an HTTP upstream."""

from typing import Annotated

from pydantic import AfterValidator, Field, field_validator
from yarl import URL

from connectors.base import Settings
from connectors.errors import Forbidden
from connectors.host import HostAccess
from connectors.http.auth import Auth, Tls
from connectors.http.fields import WebUrl, access_to, header_name
from connectors.secrets import SecretMap, SecretUrl


def _path_pattern(pattern: str) -> str:
    if not pattern.startswith(("/", "*")) or "{" in pattern or "?" in pattern:
        raise ValueError("a path pattern starts with /, has no query, and uses * for any text: /orders/*")
    return pattern


def _no_query(url: str) -> str:
    if "?" in url:
        raise ValueError("a base URL has no query: give its parameters under params")
    return url


BaseUrl = Annotated[WebUrl, AfterValidator(_no_query)]
PathPattern = Annotated[str, AfterValidator(_path_pattern)]


class HttpSettings(Settings):
    url: BaseUrl
    """The base URL. Every path is relative to it."""
    auth: Auth | None = None
    """How the gateway proves itself to the upstream."""
    allowed_paths: list[PathPattern] = []
    """What generic operations and redirects may reach, such as `/orders/*`. `*` spans segments."""
    forbidden_paths: list[PathPattern] = []
    """What no operation may reach, declared or generic."""
    headers: SecretMap = {}
    """Headers for every request. Agents cannot change them."""
    params: SecretMap = {}
    """Query parameters for every request. Agents cannot change them."""
    tls: Tls | None = None
    """A private certificate authority, or a client certificate."""
    proxy: SecretUrl | None = None
    """An HTTP proxy, such as `http://proxy.internal:3128`. The environment's proxy is never used."""
    servers: dict[str, BaseUrl] = {}
    """More base URLs by name, for operations that the API serves elsewhere. They get the credential too."""
    max_reply_bytes: int = Field(10 * 1024 * 1024, gt=0)
    """The largest reply to accept, after decompression."""

    @field_validator("headers")
    @classmethod
    def _header_names(cls, headers: SecretMap) -> SecretMap:
        return {header_name(name): value for name, value in headers.items()}

    @field_validator("proxy")
    @classmethod
    def _proxy_url(cls, proxy: SecretUrl | None) -> SecretUrl | None:
        if proxy and proxy.source in ("plain", "secret"):
            proxy_url(proxy.reference)
        return proxy

    def address(self) -> str:
        hosts = [value.reference for name, value in self.headers.items() if name.lower() == "host"]
        proxies = [self.proxy.address()] if self.proxy else []
        return " ".join([*self._urls(), *proxies, *hosts])

    def host_access(self) -> list[HostAccess]:
        urls = self._urls()
        if self.proxy and self.proxy.source in ("plain", "secret"):
            urls.append(self.proxy.reference)
        return [access_to(url) for url in urls]

    def base_url(self, server: str | None) -> str:
        """Raises Forbidden for a server that no admin has entered: a document alone adds no host."""
        if server in self.servers:
            return self.servers[server]
        if server is None or server == server_name(self.url):
            return self.url
        raise Forbidden(
            f"This operation is served by '{server}'. An admin must add its URL to the connector's servers."
        )

    def _urls(self) -> list[str]:
        others = [self.servers[name] for name in sorted(self.servers)]
        return [self.url, *others, *(self.auth.urls() if self.auth else [])]


def server_name(url: str) -> str:
    """What an import calls a server."""
    return url.rpartition("://")[2].rstrip("/")


def proxy_url(text: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url
    except ValueError:
        pass
    raise ValueError("a proxy looks like http://proxy.internal:3128")
