import re
import ssl
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator

from connectors import HostAccess, SecretUrl, Settings


def split_url(url: str) -> SplitResult:
    parts = urlsplit(url)
    try:
        valid = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
    except ValueError:  # its message would quote what may be a password
        valid = False
    if not valid or not re.fullmatch(r"/?[0-9]*", parts.path) or parts.query or parts.fragment:
        raise ValueError("write redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS")
    return parts


class RedisSettings(Settings):
    url: SecretUrl
    """Such as redis://user:password@cache.internal:6379/0, or rediss:// for TLS."""
    prefix: str = ""
    """Put before every key, such as `shop:`. Agents cannot see or reach keys outside it."""
    ca_certificate: str | None = None
    """The PEM text of the authority that signed the server's certificate, if it is not a public one."""
    pool_size: int = Field(20, ge=1, le=1000)
    """The most connections that each gateway process opens."""
    max_bytes: int = Field(1_000_000, ge=65_536, le=100_000_000)
    """The largest reply that is read."""

    @field_validator("url")
    @classmethod
    def _usable_url(cls, url: SecretUrl) -> SecretUrl:
        if url.source in ("plain", "secret"):
            split_url(url.reference)
        return url

    @field_validator("ca_certificate")
    @classmethod
    def _usable_certificate(cls, text: str | None) -> str | None:
        if text:
            try:
                ssl.create_default_context(cadata=text)
            except (ssl.SSLError, TypeError):
                raise ValueError("this is not a PEM certificate") from None
        return text or None

    def address(self) -> str:
        return f"{self.url.address()} {self.prefix}".rstrip()

    def host_access(self) -> list[HostAccess]:
        if self.url.source in ("env", "file"):
            return []
        return [HostAccess("address", split_url(self.url.reference).hostname or "")]
