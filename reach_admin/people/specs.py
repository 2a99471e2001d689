"""What an admin writes about people and sign-in providers."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from connectors import Model, Secret

DAY = 86400
Text = Annotated[str, StringConstraints(min_length=1, max_length=500, pattern=r"^[^\x00-\x1f]*$")]


class RoleGrant(Model):
    role: Literal["admin", "approver", "auditor"] | None = None
    """Without one, a person can sign in and decide only calls that are made on their own behalf."""
    team: Text | None = None
    """The team that the role covers. With no team and no connector, the whole installation."""
    connector: Text | None = None
    """The one connector that the role covers."""

    @model_validator(mode="after")
    def _one_scope(self) -> Self:
        if self.team and self.connector:
            raise ValueError("give a team or a connector, not both")
        if (self.team or self.connector) and not self.role:
            raise ValueError("a team or a connector needs a role")
        return self


class InvitationSpec(RoleGrant):
    name: Text
    """What they will sign in as. It never changes."""
    email: str = ""
    expires_in: float = Field(7 * DAY, gt=0, le=30 * DAY)
    """Seconds for which the link works."""


class _Group(Model):
    group: Text
    """As the provider spells it."""


class GroupGrant(RoleGrant, _Group):
    pass


class ProviderSpec(Model):
    label: Text | None = None
    """What its button on the sign-in page calls it."""
    issuer: Text
    """The URL under which it serves `/.well-known/openid-configuration`."""
    client_id: Text
    client_secret: Secret
    groups: list[GroupGrant] = Field(min_length=1, max_length=500)
    """Only members of these groups can sign in."""
    scopes: list[Text] = ["profile", "email"]
    """Asked for beside `openid`. Some providers name groups only with the scope `groups`."""
    name_claim: Text = "preferred_username"
    """The claim that names a new person. Choose one that people cannot edit at the provider."""
    groups_claim: Text = "groups"
    """The claim that lists a person's groups."""

    @field_validator("issuer")
    @classmethod
    def _private_route(cls, issuer: str) -> str:
        parts = urlsplit(issuer)
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        # An ID token is believed because of the connection that it arrives on.
        if not (parts.hostname and (parts.scheme == "https" or local)):
            raise ValueError("it must be an https URL")
        if parts.username is not None or parts.query or parts.fragment:
            raise ValueError("it cannot have credentials, a query or a fragment")
        return issuer.removesuffix("/.well-known/openid-configuration").rstrip("/")
