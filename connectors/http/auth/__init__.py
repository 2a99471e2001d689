"""Upstream authentication, for any driver that speaks HTTP.

Give the settings `auth: Auth | None` and `tls: Tls | None`, and list `auth.urls()` in `address()` and
`host_access()`. Then `auth.authenticator(host)` authorises each message, and `Authenticator.hidden`
belongs in `hidden_texts()`.
"""

from typing import Annotated

from pydantic import Field

from connectors.errors import CredentialRefused
from connectors.http.auth.base import Authenticator, Scheme
from connectors.http.auth.oauth import OAuth2, ServiceAccount
from connectors.http.auth.signing import Hmac
from connectors.http.auth.static import ApiKey, Basic, Bearer
from connectors.http.auth.tls import Tls

Auth = Annotated[Bearer | Basic | ApiKey | OAuth2 | ServiceAccount | Hmac, Field(discriminator="type")]

__all__ = ["Auth", "Authenticator", "CredentialRefused", "Scheme", "Tls"]
