"""What an admin writes for a gRPC connector."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from connectors import HostAccess, JsonObject, Model, Secret, SecretMap, Settings
from connectors.http.auth import Tls
from connectors.server_settings import HostName


class GrpcSettings(Settings):
    host: HostName
    """The server's name or IP address, without a scheme or a port."""
    port: int = Field(443, ge=1, le=65535)
    """The server's port."""
    security: Literal["tls", "none"] = "tls"
    """Whether to encrypt the connection and check the server's certificate."""
    token: Secret | None = None
    """A bearer token, sent as `authorization` metadata."""
    metadata: SecretMap = Field(default_factory=dict)
    """Metadata for every call."""
    descriptor_set: str | None = None
    """For a server without reflection, a file from `protoc --include_imports --descriptor_set_out`."""
    tls: Tls | None = None
    """A private certificate authority, or a client certificate."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.tls and self.security == "none":
            raise ValueError("tls does not go with security: none")
        for name in self.metadata:
            if not re.fullmatch(r"(?!grpc-)[a-z0-9_.-]+(?<!-bin)", name.lower()):
                raise ValueError(f"{name!r} cannot name text metadata")
        return self

    def address(self) -> str:
        return f"{'grpcs' if self.security == 'tls' else 'grpc'}://{endpoint(self.host, self.port)}"

    def host_access(self) -> list[HostAccess]:
        paths = [HostAccess("path", self.descriptor_set)] if self.descriptor_set else []
        return [HostAccess("address", self.host), *paths]


class GrpcBinding(Model):
    method: str = Field(pattern=r"^[A-Za-z0-9_.]+/[A-Za-z0-9_]+$")
    """The service's full name and the method, such as `shop.v1.Orders/GetOrder`."""
    annotations: JsonObject = Field(default_factory=dict)
    """What the method's options claim, such as `idempotency_level`. A suggestion; nothing acts on it."""


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
