"""Who is acting, and what they may see and do."""

from dataclasses import dataclass, field
from typing import Literal, Self

from django.contrib.auth.models import Permission
from django.db.models import Q
from guardian.models import UserObjectPermission

from reach_admin.errors import NotAllowed
from reach_admin.people.models import ROLES, Team, User

RoleName = Literal["admin", "approver", "auditor"]
READERS: tuple[RoleName, ...] = ("admin", "auditor")
"""The roles that may read configuration and recorded calls."""


@dataclass(frozen=True)
class Actor:
    name: str
    kind: Literal["person", "command", "system", "agent"]
    user: User | None = None
    everywhere: frozenset[str] = frozenset()
    """Roles that cover the whole installation."""
    on_teams: frozenset[tuple[str, str]] = field(default_factory=frozenset)
    on_connectors: frozenset[tuple[str, str]] = field(default_factory=frozenset)
    """Pairs of role and name."""
    member_of: frozenset[str] = frozenset()

    @classmethod
    def of(cls, user: User) -> Self:
        if not user.is_active:
            return cls(user.username, "person", user)
        held = UserObjectPermission.objects.filter(user=user)
        grants = list(held.values_list("permission__codename", "content_type__model", "object_pk"))
        team_ids = [int(key) for _, model, key in grants if model == "team"]
        teams = {str(pk): name for pk, name in Team.objects.filter(pk__in=team_ids).values_list("pk", "name")}
        return cls(
            user.username,
            "person",
            user,
            frozenset(Permission.objects.filter(user=user).values_list("codename", flat=True)),
            frozenset((role, teams[key]) for role, model, key in grants if model == "team" and key in teams),
            frozenset((role, key) for role, model, key in grants if model == "connector"),
            frozenset(user.groups.values_list("name", flat=True)),
        )

    @classmethod
    def command_line(cls) -> Self:
        """Whoever can run a command holds the secret key and the database, and so every role."""
        return cls("command-line", "command", everywhere=frozenset(ROLES))

    @classmethod
    def system(cls) -> Self:
        return cls("system", "system", everywhere=frozenset(ROLES))

    def teams(self, *roles: RoleName) -> set[str]:
        return {name for role, name in self.on_teams if role in roles}

    def connectors(self, *roles: RoleName) -> set[str]:
        return {name for role, name in self.on_connectors if role in roles}

    def has(self, *roles: RoleName, team: str | None = None, connector: str | None = None) -> bool:
        """Whether one of the roles is held everywhere, on that team or on that connector."""
        return any(
            role in self.everywhere
            or (role, team) in self.on_teams
            or (role, connector) in self.on_connectors
            for role in roles
        )

    @property
    def administers_everything(self) -> bool:
        return self.has("admin")

    @property
    def reads_everything(self) -> bool:
        return self.has(*READERS)

    def has_anywhere(self, *roles: RoleName) -> bool:
        return bool(self.has(*roles) or self.teams(*roles) or self.connectors(*roles))

    def require(self, *roles: RoleName, team: str | None = None, connector: str | None = None) -> None:
        if not self.has(*roles, team=team, connector=connector):
            scope = f"the team {team}" if team else "the whole installation"
            scope = f"the connector {connector} or its team" if connector else scope
            raise NotAllowed(f"This needs an {' or '.join(roles)} of {scope}.")

    def scope(self, *roles: RoleName, teams: tuple[str, ...], connector: str | None = None) -> Q:
        """The rows that the roles cover, given the fields that hold team names and a connector's name."""
        if self.has(*roles):
            return ~Q(pk__in=[])
        covered = Q(pk__in=[])
        for name in teams:
            covered |= Q(**{f"{name}__in": self.teams(*roles)})
        if connector:
            covered |= Q(**{f"{connector}__in": self.connectors(*roles)})
        return covered
