"""Upstream authentication, for any driver that speaks HTTP."""

from typing import Annotated

from pydantic import Field

from connectors.http.auth.base import Authenticator, Scheme
from connectors.http.auth.static import ApiKey, Basic, Bearer

Auth = Annotated[Bearer | Basic | ApiKey, Field(discriminator="type")]

__all__ = ["Auth", "Authenticator", "Scheme"]
