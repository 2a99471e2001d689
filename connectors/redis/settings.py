import re
from urllib.parse import SplitResult

from pydantic import Field, field_validator

from connectors import HostAccess, SecretUrl, Settings
from connectors.server_settings import Certificate, host_in, server_url


def split_url(url: str) -> SplitResult:
    parts = server_url(url, "redis", "rediss")
    if parts is None or not re.fullmatch(r"/?[0-9]*", parts.path):
        raise ValueError("write redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS")
    return parts


class RedisSettings(Settings):
    url: SecretUrl
    """Such as redis://user:password@cache.internal:6379/0, or rediss:// for TLS."""
    prefix: str = ""
    """Put before every key, such as `shop:`. Agents cannot see or reach keys outside it."""
    ca_certificate: Certificate = None
    """The PEM text of the authority that signed the server's certificate, if it is not a public one."""
    pool_size: int = Field(20, ge=1, le=1000)
    """The most connections that each gateway process opens."""
    max_bytes: int = Field(1_000_000, ge=65_536, le=100_000_000)
    """The largest reply that is read."""

    @field_validator("url")
    @classmethod
    def _usable_url(cls, url: SecretUrl) -> SecretUrl:
        host_in(url, split_url)
        return url

    def address(self) -> str:
        return f"{self.url.address()} {self.prefix}".rstrip()

    def host_access(self) -> list[HostAccess]:
        return host_in(self.url, split_url)
