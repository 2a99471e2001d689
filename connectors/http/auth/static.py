"""Credentials that stay the same from one request to the next."""

from typing import Literal, Self
from urllib.parse import quote

from pydantic import Field, model_validator

from connectors.host import Host
from connectors.http.auth.base import Authenticator, Scheme, as_it_travels, basic_token, header_text
from connectors.http.client import Client, Message
from connectors.http.fields import header_name
from connectors.secrets import Secret

_LONGEST_DUMMY_PASSWORD = 3


class _InHeader(Authenticator):
    def __init__(self, name: str, value: str, hidden: list[str]) -> None:
        super().__init__(hidden)
        self._name, self._value = name, value

    async def authorise(self, message: Message, client: Client, timeout: float) -> None:
        if self._name == "Cookie" and "Cookie" in message.headers:
            message.headers["Cookie"] = f"{self._value}; {message.headers['Cookie']}"
        else:
            message.headers[self._name] = self._value


class _InQuery(Authenticator):
    def __init__(self, name: str, value: str) -> None:
        super().__init__(as_it_travels(value))
        self._pair = f"{quote(name, safe='')}={quote(value, safe='')}"

    async def authorise(self, message: Message, client: Client, timeout: float) -> None:
        message.add_query(self._pair)


class Bearer(Scheme):
    """A fixed bearer token."""

    type: Literal["bearer"]
    token: Secret
    """Sent as `Authorization: Bearer TOKEN`."""

    def authenticator(self, host: Host) -> Authenticator:
        token = header_text(self.token, host, "Authorization")
        return _InHeader("Authorization", f"Bearer {token}", as_it_travels(token))


class Basic(Scheme):
    """A user name and password."""

    type: Literal["basic"]
    username: Secret
    """Kept as a secret, since many APIs take their key as the user name."""
    password: Secret | None = None
    """Leave it out if the user name is the key."""

    def authenticator(self, host: Host) -> Authenticator:
        username = self.username.reveal(host)
        password = self.password.reveal(host) if self.password else ""
        token = basic_token(username, password)
        # Where the user name is the key, APIs ask for no password or for a dummy such as X.
        key = password if len(password) > _LONGEST_DUMMY_PASSWORD else username
        return _InHeader("Authorization", f"Basic {token}", as_it_travels(token) + as_it_travels(key))


class ApiKey(Scheme):
    """A key in a header, a query parameter or a cookie."""

    type: Literal["api_key"]
    key: Secret
    """The key, after any prefix that the upstream wants, as in `Token abc123`."""
    name: str = Field("X-API-Key", min_length=1)
    """The name of the header, parameter or cookie."""
    location: Literal["header", "query", "cookie"] = "header"
    """Where the key goes."""

    @model_validator(mode="after")
    def _name_fits(self) -> Self:
        if self.location != "query":
            header_name(self.name)
        return self

    def authenticator(self, host: Host) -> Authenticator:
        if self.location == "query":
            return _InQuery(self.name, self.key.reveal(host))
        key = header_text(self.key, host, self.name)
        hidden = as_it_travels(key) + key.split()[1:][-1:]
        if self.location == "cookie":
            return _InHeader("Cookie", f"{self.name}={key}", hidden)
        return _InHeader(self.name, key, hidden)

    def header_names(self) -> list[str]:
        return [self.name] if self.location == "header" else []

    def parameter_names(self) -> list[str]:
        return [] if self.location == "header" else [self.name]
