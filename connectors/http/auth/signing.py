"""HMAC request signing. Every vendor signs something different, so the admin writes it as a template."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Callable
from email.utils import formatdate
from typing import Annotated, Literal, Self
from urllib.parse import quote, urlencode

from pydantic import Field, model_validator

from connectors import placeholders
from connectors.errors import Misconfigured
from connectors.host import Host
from connectors.http.auth.base import Authenticator, Scheme
from connectors.http.client import Client, Message
from connectors.http.fields import HeaderName
from connectors.secrets import Secret

# Decoding and encoding with this handler gives back any bytes exactly.
_ANY_BYTES = "surrogateescape"

_OF_THE_MOMENT: dict[str, Callable[[Message, float], str]] = {
    "timestamp": lambda _, now: str(int(now)),
    "timestamp_ms": lambda _, now: str(int(now * 1000)),
    "date": lambda _, now: formatdate(now, usegmt=True),
    "iso_date": lambda _, now: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)),
    "nonce": lambda *_: secrets.token_hex(16),
    "body_sha256": lambda message, _: hashlib.sha256(message.body).hexdigest(),
    "body_sha256_base64": lambda message, _: base64.b64encode(hashlib.sha256(message.body).digest()).decode(),
}
_OF_THE_REQUEST: dict[str, Callable[[Message], str]] = {
    "method": lambda message: message.method,
    "host": lambda message: message.headers.get("Host") or message.origin.partition("://")[2],
    "path": lambda message: message.path,
    "query": lambda message: message.query,
    "sorted_query": lambda message: "&".join(
        sorted(message.query.split("&"), key=lambda pair: pair.split("="))
    ),
    "target": lambda message: message.target,
    "content_type": lambda message: message.headers.get("Content-Type", ""),
    "body": lambda message: message.body.decode(errors=_ANY_BYTES),
}

Carrier = Annotated[str, Field(pattern=r"^[ -~]*$")]


class Hmac(Scheme):
    """A signature over each request."""

    type: Literal["hmac"]
    key: Secret
    """The shared signing key."""
    key_encoding: Literal["text", "base64", "hex"] = "text"
    """How the key is written."""
    algorithm: Literal["sha256", "sha384", "sha512", "sha1"] = "sha256"
    """The hash function."""
    message: str = "{timestamp}\n{method}\n{target}\n{body}"
    """What is signed: a template over method, host, path, query, sorted_query, target, content_type, body,
    body_sha256, body_sha256_base64, timestamp, timestamp_ms, date, iso_date and nonce."""
    encoding: Literal["hex", "base64"] = "hex"
    """How the signature is written."""
    headers: dict[HeaderName, Carrier] = {"X-Timestamp": "{timestamp}", "X-Signature": "{signature}"}
    """Headers that carry the `{signature}`, and the time, nonce or body hash that went into it."""
    params: dict[str, Carrier] = {}
    """Query parameters that do the same. Those without the signature are added before signing."""

    @model_validator(mode="after")
    def _templates_fit(self) -> Self:
        carried = placeholders.names([self.headers, self.params])
        for used, known in [
            (placeholders.names(self.message), [*_OF_THE_REQUEST, *_OF_THE_MOMENT]),
            (carried, ["signature", *_OF_THE_MOMENT]),
        ]:
            if unknown := [name for name in used if name not in known]:
                raise ValueError(f"{{{unknown[0]}}} is not one of {', '.join(known)}")
        if "signature" not in carried:
            raise ValueError("a header or a parameter must carry the {signature}")
        return self

    def header_names(self) -> list[str]:
        return list(self.headers)

    def parameter_names(self) -> list[str]:
        return list(self.params)

    def authenticator(self, host: Host) -> Authenticator:
        return _Signer(self, self.key.reveal(host))


class _Signer(Authenticator):
    def __init__(self, scheme: Hmac, key: str) -> None:
        super().__init__([key])
        self._scheme = scheme
        self._used = set(placeholders.names([scheme.message, scheme.headers, scheme.params]))
        try:
            if scheme.key_encoding == "base64":
                self._key = base64.b64decode(key.strip(), validate=True)
            else:
                self._key = bytes.fromhex(key) if scheme.key_encoding == "hex" else key.encode()
        except ValueError:
            raise Misconfigured(f"The signing key is not valid {scheme.key_encoding}.") from None

    async def authorise(self, message: Message, client: Client, timeout: float) -> None:
        scheme, now = self._scheme, time.time()
        values = {name: make(message, now) for name, make in _OF_THE_MOMENT.items() if name in self._used}
        self._add_params(message, values, signature=False)
        values |= {name: read(message) for name, read in _OF_THE_REQUEST.items() if name in self._used}
        signed = placeholders.fill(scheme.message, values).encode(errors=_ANY_BYTES)
        digest = hmac.digest(self._key, signed, scheme.algorithm)
        values["signature"] = digest.hex() if scheme.encoding == "hex" else base64.b64encode(digest).decode()
        self._add_params(message, values, signature=True)
        for name, template in scheme.headers.items():
            message.headers[name] = placeholders.fill(template, values)

    def _add_params(self, message: Message, values: dict[str, str], *, signature: bool) -> None:
        for name, template in self._scheme.params.items():
            if ("{signature}" in template) == signature:
                message.add_query(urlencode({name: placeholders.fill(template, values)}, quote_via=quote))
