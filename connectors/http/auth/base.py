"""What every way of authenticating has in common."""

import base64
from urllib.parse import quote, quote_plus

from connectors.base import Model
from connectors.errors import Misconfigured
from connectors.host import Host
from connectors.http.client import Client, Message
from connectors.http.fields import CONTROL_CHARACTER
from connectors.secrets import Secret


class Authenticator:
    """Puts one connector's credential on its requests."""

    def __init__(self, hidden: list[str] | None = None) -> None:
        self.hidden = hidden or []
        """The credential in the forms that it travels in. A change replaces the list, never edits it."""

    async def authorise(self, message: Message, client: Client, timeout: float) -> None:
        """Runs last, when the rest of the message is final."""

    def refused(self, message: Message, *, again: bool = False) -> bool:
        """Take note of a 401, and say whether authorising again would give another credential."""
        return False

    async def close(self) -> None:
        """Let a renewal that is under way finish, before its client is closed."""


class Scheme(Model):
    def authenticator(self, host: Host) -> Authenticator:
        """Reads the secrets, so it may raise Misconfigured."""
        raise NotImplementedError

    def urls(self) -> list[str]:
        """Where credentials go, besides the upstream. They belong in `address()` and `host_access()`."""
        return []

    def header_names(self) -> list[str]:
        return ["Authorization"]

    def parameter_names(self) -> list[str]:
        return []


def header_text(secret: Secret, host: Host, name: str) -> str:
    text = secret.reveal(host).strip()
    if CONTROL_CHARACTER.search(text):
        raise Misconfigured(f"The value for the header {name} holds a line break or a control character.")
    return text


def basic_token(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()


def as_it_travels(text: str) -> list[str]:
    return list(dict.fromkeys([text, quote(text, safe=""), quote_plus(text)])) if text else []
