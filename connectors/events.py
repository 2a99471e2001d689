"""Signed webhooks that a system sends to the gateway. The gateway stores them; this checks and reads them."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator
from standardwebhooks import Webhook, WebhookVerificationError

from connectors import jsontext, placeholders
from connectors.base import Builtin, Context, Driver, Model, Operation, Probe, Request, Result, Settings
from connectors.errors import Forbidden, InvalidArguments, Misconfigured
from connectors.jsontext import Json, JsonObject
from connectors.secrets import Secret

POLL = "events.poll"
LONGEST_WAIT = 30
LONGEST_TYPE = 200
Header = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]+$")]


class Hmac(Model):
    header: Header
    """The header that carries an HMAC of the body."""
    prefix: str = ""
    """What stands before the digest, such as `sha256=`."""
    algorithm: Literal["sha256", "sha512", "sha1"] = "sha256"
    """The hash function."""
    encoding: Literal["hex", "base64"] = "hex"
    """How the digest is written."""
    id_field: str | None = None
    """The dotted path of an event's id in the body. Unless set, equal bodies are one event."""


class EventSettings(Settings):
    secret: Secret
    """The signing secret that the sender holds too."""
    hmac: Hmac | None = None
    """For a sender that signs the body in one header. Unless set, senders follow Standard Webhooks."""
    type_field: str = "type"
    """The dotted path of an event's type in the body."""
    type_header: Header | None = None
    """A header that gives the type instead. No signature covers it."""
    keep: float = Field(7 * 86400, gt=0, le=365 * 86400)
    """Seconds for which an event can be read."""
    deliver_to: dict[str, list[str]] = Field(default_factory=dict)
    """Agents whose callbacks are sent events, each with the types that it wants, or `[]` for all."""

    @model_validator(mode="after")
    def _usable_secret(self) -> Self:
        if self.secret.source == "secret":
            self.signing_key(self.secret.reference)
        return self

    def signing_key(self, secret: str) -> bytes:
        key = secret.encode()
        if self.hmac is None:
            try:
                key = base64.b64decode(secret.removeprefix("whsec_") + "==")
            except ValueError:
                key = b""
        if len(key) < 16:
            form = "" if self.hmac else ", in base64 after `whsec_`"
            raise ValueError(f"the secret must be at least 16 bytes{form}")
        return key


@dataclass(frozen=True)
class Received:
    id: str
    """The same for each delivery of one event. It comes only from what is signed."""
    type: str
    data: Json


_ARGUMENTS = {
    "cursor": {
        "type": "integer",
        "minimum": 0,
        "maximum": 2**53,
        "description": "The `cursor` of the last reply. Leave it out to start from the oldest event.",
    },
    "types": {
        "type": "array",
        "items": {"type": "string", "maxLength": LONGEST_TYPE},
        "maxItems": 50,
        "description": "Only events of these types.",
    },
    "limit": {
        "type": "integer",
        "minimum": 1,
        "maximum": 100,
        "description": "The most events; 20 unless set.",
    },
    "wait": {
        "type": "number",
        "minimum": 0,
        "maximum": LONGEST_WAIT,
        "description": "Seconds to wait if there is no event yet.",
    },
}


class EventsDriver(Driver[EventSettings]):
    title = "Incoming webhooks"
    settings_model = EventSettings
    builtins = {
        POLL: Builtin(
            "Read the events that this system has sent, oldest first, or wait for the next one.",
            "read",
            {"type": "object", "properties": _ARGUMENTS},
        )
    }

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        return Request(operation, payload, tuple(f"event:{kind}" for kind in payload.get("types", ())))

    async def execute(self, request: Request, context: Context) -> Result:
        raise Misconfigured("Events are read from the gateway's own store.")

    async def probe(self) -> Probe:
        self._key()
        return Probe("The signing secret is usable. Only a delivery can show that the sender has it too.")

    def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        """`headers` has lower-case names. Raises Forbidden unless the signature is right."""
        settings = self.settings
        if settings.hmac:
            self._check_hmac(settings.hmac, headers, body)
        else:
            try:
                Webhook(self._key()).verify(body, dict(headers), json_parse=False)
            except (WebhookVerificationError, ValueError) as error:
                raise Forbidden(f"The webhook's signature was refused: {error}.") from None
        try:
            data = jsontext.loads(body)
        except ValueError as error:
            raise InvalidArguments(f"The body is not valid JSON: {error}.") from None
        if settings.hmac:
            event_id = _field(settings.hmac.id_field, data) or hashlib.sha256(body).hexdigest()
        else:
            event_id = headers["webhook-id"]
        named = settings.type_header and headers.get(settings.type_header.lower())
        kind = named or _field(settings.type_field, data)
        return Received(event_id, kind if kind.isprintable() and len(kind) <= LONGEST_TYPE else "", data)

    def _check_hmac(self, scheme: Hmac, headers: Mapping[str, str], body: bytes) -> None:
        digest = hmac.digest(self._key(), body, scheme.algorithm)
        expected = digest.hex() if scheme.encoding == "hex" else base64.b64encode(digest).decode()
        given = headers.get(scheme.header.lower(), "").removeprefix(scheme.prefix)
        if not hmac.compare_digest(
            (given.lower() if scheme.encoding == "hex" else given).encode(), expected.encode()
        ):
            raise Forbidden(f"The header {scheme.header} does not hold this body's signature.")

    def _key(self) -> bytes:
        try:
            return self.settings.signing_key(self.settings.secret.reveal(self.host))
        except ValueError as error:
            raise Misconfigured(f"The signing secret cannot be used: {error}.") from None


def _field(path: str | None, data: Json) -> str:
    with suppress(InvalidArguments):
        if path and isinstance(data, dict) and (value := placeholders.lookup(path, data)) is not None:
            return jsontext.as_text(value)
    return ""
