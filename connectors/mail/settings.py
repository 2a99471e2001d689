"""What an admin writes for a mail connector."""

from typing import Literal, Self

from pydantic import Field, model_validator

from connectors import HostAccess, Secret, Settings
from connectors.http.auth import Tls
from connectors.mail.message import canonical_address
from connectors.server_settings import HostName

_ONE_LINE = r"^[^\x00-\x1f\x7f]+$"


class MailSettings(Settings):
    host: HostName
    """The IMAP server's name, such as imap.example.com, without a scheme or a port."""
    port: int | None = Field(None, ge=1, le=65535)
    """By default 993 if the security is `tls`, and otherwise 143."""
    security: Literal["tls", "starttls", "none"] = "tls"
    """How the connection is encrypted. With `none` the password travels in the clear."""
    username: str = Field(pattern=_ONE_LINE)
    """The mailbox's login."""
    password: Secret
    """Its password, or the app password that the provider issues."""
    sender: str | None = None
    """The From address. By default the username, if that is an address."""
    sender_name: str | None = Field(None, pattern=_ONE_LINE, max_length=100)
    """The name shown with the From address."""
    folder: str | None = Field(None, pattern=_ONE_LINE)
    """Where drafts go. By default the folder that the server marks as its drafts."""
    tls: Tls | None = None
    """A private certificate authority, or a client certificate."""

    @model_validator(mode="after")
    def _sender_is_an_address(self) -> Self:
        if self.sender:
            canonical_address(self.sender)
        return self

    @property
    def imap_port(self) -> int:
        return self.port or (993 if self.security == "tls" else 143)

    @property
    def from_address(self) -> str | None:
        try:
            return canonical_address(self.sender or self.username)
        except ValueError:
            return None

    def address(self) -> str:
        scheme = {"tls": "imaps", "starttls": "imap+starttls", "none": "imap"}[self.security]
        return f"{scheme}://{self.host}:{self.imap_port} as {self.username}"

    def host_access(self) -> list[HostAccess]:
        return [HostAccess("address", self.host)]
