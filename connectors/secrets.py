"""Settings that must never be shown: a literal, `{env: NAME}` or `{file: PATH}`."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import core_schema

from connectors.errors import Misconfigured
from connectors.host import Host, HostAccess
from connectors.jsontext import Json, JsonObject, as_text

STORED = {"stored": True}
"""Stands for a literal secret wherever settings are shown. Given back, it keeps the stored value."""

REVEAL = {"reveal": True}
"""The serialisation context that writes literal secrets out, for encryption at rest."""

_AUTH_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key) +(?=\S)", re.I)
_CREDENTIAL_NAME = re.compile(r"auth|token|secret|pass|pwd|cookie|credential|signature|session|key", re.I)


@dataclass(frozen=True)
class Secret:
    source: Literal["secret", "env", "file", "plain"]
    reference: str = field(repr=False)

    def reveal(self, host: Host) -> str:
        if self.source == "env":
            host.check(HostAccess("env", self.reference))
            if self.reference not in os.environ:
                raise Misconfigured(f"The environment variable {self.reference} is not set on the gateway.")
            return os.environ[self.reference]
        if self.source == "file":
            try:
                text = host.path(self.reference).read_text("utf-8-sig").strip()
            except OSError, UnicodeDecodeError:
                raise Misconfigured(f"The secret file {self.reference} cannot be read as text.") from None
            if not text:
                raise Misconfigured(f"The secret file {self.reference} is empty.")
            return text
        return self.reference

    def hidden_texts(self, host: Host) -> list[str]:
        """What must be removed from anything that an upstream echoes."""
        text = "" if self.source == "plain" else self.reveal(host)
        # An upstream that is sent "Bearer TOKEN" may echo the token alone.
        scheme = _AUTH_SCHEME.match(text)
        return [text, text[scheme.end() :]] if scheme else [text] if text else []

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, str):
            return cls("secret", value)
        if value == STORED:
            raise ValueError("no secret is stored here: enter it")
        if isinstance(value, dict) and len(value) == 1:
            [(source, reference)] = value.items()
            if (
                source in ("secret", "env", "file")
                and isinstance(reference, str)
                and (reference or source == "secret")
            ):
                return cls(source, reference)
        raise ValueError("a secret is a string, {env: NAME} or {file: PATH}")

    def _serialise(self, info: core_schema.SerializationInfo[Any]) -> Json:
        if self.source == "plain":
            return self.reference
        if self.source == "secret" and info.context != REVEAL:
            return dict(STORED)
        return {self.source: self.reference}

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        serialiser = core_schema.plain_serializer_function_ser_schema(cls._serialise, info_arg=True)
        return core_schema.no_info_plain_validator_function(cls.parse, serialization=serialiser)

    @classmethod
    def __get_pydantic_json_schema__(cls, _: core_schema.CoreSchema, __: GetJsonSchemaHandler) -> JsonObject:
        return {"type": ["string", "object"], "format": "secret", "writeOnly": True}


class SecretUrl(Secret):
    """A connection URL, which is a secret only if it carries a credential."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, str) and not _url_credentials(value):
            return cls("plain", value)
        return super().parse(value)

    def hidden_texts(self, host: Host) -> list[str]:
        return _url_credentials(self.reveal(host))

    def address(self) -> str:
        """The URL without its credentials, or the reference that it is read from."""
        if self.source in ("env", "file"):
            return f"{self.source}:{self.reference}"
        if not _is_well_formed(self.reference):
            return "(not a URL)"
        parts = urlsplit(self.reference)
        query = "&".join(f"{k}={v}" for k, v in parse_qsl(parts.query) if not _CREDENTIAL_NAME.search(k))
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{'?' if query else ''}{query}"


def _url_credentials(url: str) -> list[str]:
    if not _is_well_formed(url):
        return [url]
    parts = urlsplit(url)
    pairs = [pair.partition("=") for pair in parts.query.split("&")]
    found = [value for name, _, value in pairs if _CREDENTIAL_NAME.search(unquote(name))]
    # Over HTTP, a user name without a password is a token.
    found.append(parts.password or (parts.scheme.startswith("http") and parts.username) or "")
    return list(dict.fromkeys(spelling for text in found if text for spelling in (text, unquote(text))))


def _is_well_formed(url: str) -> bool:
    """If not, a password could be anywhere in it: after an unescaped slash, or in `password=...`."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return (
        "://" in url and not parts.fragment and not (":" in parts.netloc and "@" in parts.path + parts.query)
    )


def _open_unless_credential(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    opened = dict(values)
    for name, value in values.items():
        if isinstance(value, float):
            raise ValueError(f"put the value of {name} in quotes: as a number, 1.10 would be sent as 1.1")
        if isinstance(value, str | int):
            opened[name] = Secret("secret" if _CREDENTIAL_NAME.search(str(name)) else "plain", as_text(value))
    return opened


SecretMap = Annotated[dict[str, Secret], BeforeValidator(_open_unless_credential)]
"""Headers or parameters. A string is shown unless its name sounds like a credential or it is written
`{secret: TEXT}`."""


def secrets_in(value: object) -> Iterator[Secret]:
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, BaseModel | dict):
        for item in dict(value).values():
            yield from secrets_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item)
