"""Replies about people, tokens, invitations and teams."""

from datetime import datetime

from reach_admin.api.replies.base import Reply
from reach_admin.api.replies.configuration import CredentialState
from reach_admin.people.actor import RoleName


class Grant(Reply):
    role: RoleName
    team: str | None
    connector: str | None


class Person(Reply):
    name: str
    email: str
    active: bool
    issuer: str | None
    last_sign_in_at: datetime | None
    named_by_team: str | None
    roles: list[Grant]


class Token(Reply):
    prefix: str
    label: str
    state: CredentialState
    created_at: datetime
    expires_at: datetime
    last_used_at: datetime | None


class IssuedToken(Reply):
    token: str
    prefix: str


class Link(Reply):
    url: str


class Invitation(Reply):
    id: int
    name: str
    email: str | None
    role: RoleName | None
    team: str | None
    connector: str | None
    expires_at: datetime


class IssuedInvitation(Invitation, Link):
    pass


class Team(Reply):
    name: str
