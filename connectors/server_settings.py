"""Fields shared by drivers that name one server."""

import ssl
from collections.abc import Callable
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field

from connectors.host import HostAccess
from connectors.secrets import SecretUrl


def _usable_certificate(text: str | None) -> str | None:
    if text:
        try:
            ssl.create_default_context(cadata=text)
        except ssl.SSLError, TypeError:
            raise ValueError("this is not a PEM certificate") from None
    return text or None


HostName = Annotated[str, Field(pattern=r"^([\w.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$")]
Certificate = Annotated[str | None, AfterValidator(_usable_certificate)]


def server_url(url: str, *schemes: str) -> SplitResult | None:
    """None unless it has one of the schemes and a host, and nothing after its path."""
    parts = urlsplit(url)
    try:
        valid = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:  # Its message would quote what may be a password.
        return None
    return parts if valid and not (parts.query or parts.fragment) else None


def host_in(url: SecretUrl, split: Callable[[str], SplitResult]) -> list[HostAccess]:
    """Raises as `split` does. A URL in a variable or a file is judged when it is read."""
    return (
        [] if url.source in ("env", "file") else [HostAccess("address", split(url.reference).hostname or "")]
    )
