"""Private certificate authorities and mutual TLS."""

import secrets
import ssl
import tempfile
from pathlib import Path
from typing import Self

import httpx
from pydantic import model_validator

from connectors.base import Model
from connectors.errors import Misconfigured
from connectors.host import Host
from connectors.secrets import Secret


class Tls(Model):
    """Certificates and keys, as PEM. The upstream's certificate is always verified."""

    ca: Secret | None = None
    """A private certificate authority, trusted beside the public ones for this connector alone."""
    certificate: Secret | None = None
    """The client certificate for mutual TLS, followed by any intermediates."""
    key: Secret | None = None
    """The client certificate's private key."""
    key_password: Secret | None = None
    """The key's password, if it is encrypted."""

    @model_validator(mode="after")
    def _in_pairs(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("mutual TLS needs both a certificate and its key")
        return self

    def context(self, host: Host) -> ssl.SSLContext:
        context = httpx.create_ssl_context()
        if self.ca:
            try:
                context.load_verify_locations(cadata=_pem(self.ca, host).decode())
            except ssl.SSLError, ValueError:
                raise Misconfigured("The TLS setting ca is not a PEM certificate.") from None
        if self.certificate and self.key:
            password = self.key_password.reveal(host).encode() if self.key_password else None
            _load_identity(context, _pem(self.certificate, host), _pem(self.key, host), password)
        return context


def _pem(secret: Secret, host: Host) -> bytes:
    # Bundles often carry comments in any language, which the parsers refuse.
    return secret.reveal(host).strip().encode("ascii", errors="ignore") + b"\n"


def _load_identity(context: ssl.SSLContext, certificate: bytes, key: bytes, password: bytes | None) -> None:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    # ssl loads keys only from files, so this one touches the disk under a password that is never stored.
    once = secrets.token_hex(32).encode()
    try:
        locked = serialization.load_pem_private_key(key, password).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(once),
        )
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise Misconfigured("The TLS key is not a PEM private key, or its password is wrong.") from None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "certificate").write_bytes(certificate)
        Path(folder, "key").write_bytes(locked)
        try:
            context.load_cert_chain(Path(folder, "certificate"), Path(folder, "key"), once)
        except ssl.SSLError:
            raise Misconfigured("The TLS certificate is not PEM, or does not belong to the key.") from None
