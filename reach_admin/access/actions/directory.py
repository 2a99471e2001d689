"""Reading people, teams and who holds which role. Each actor sees only what their own roles cover."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.db.models import CharField, Q, QuerySet, Value
from django.db.models.functions import Cast
from guardian.models import UserObjectPermission

from reach_admin.errors import NotFound
from reach_admin.people.actor import READERS, Actor
from reach_admin.people.models import Team, User
from reach_admin.registry.models import Connector


class Grant(NamedTuple):
    role: str
    team: str | None = None
    connector: str | None = None

    def __str__(self) -> str:
        scope = f"the connector {self.connector}" if self.connector else self.team and f"the team {self.team}"
        return f"{self.role} of {scope or 'the whole installation'}"


def visible_teams(actor: Actor) -> QuerySet[Team]:
    return Team.objects.filter(actor.scope(*READERS, teams=("name",))).order_by("name")


def visible_people(actor: Actor) -> QuerySet[User]:
    """A team's admin can give anybody a role, so `detailed` says whose email and sign-ins they may read."""
    people = User.objects.select_related("identity").order_by("username")
    if actor.has(*READERS):
        return people.annotate(detailed=Value(True))
    people = people.annotate(detailed=Q(username=actor.name) | Q(named_by_team__in=actor.teams(*READERS)))
    return people.filter(Q(pk__in=_visible_grants(actor).values("user")) | Q(username=actor.name))


def visible_person(actor: Actor, name: str) -> User:
    user = visible_people(actor).filter(username=name).first()
    if user is None:
        raise NotFound(f"There is no person '{name}'.")
    return user


def grants_of(actor: Actor, people: Collection[User]) -> dict[int, list[Grant]]:
    """By person's id, widest first."""
    found: dict[int, list[Grant]] = defaultdict(list)
    everywhere = User.user_permissions.through.objects.filter(user__in=people)
    held = UserObjectPermission.objects.filter(user__in=people)
    if not actor.has(*READERS):
        everywhere = everywhere.filter(user=actor.user)
        held = held.filter(Q(pk__in=_visible_grants(actor)) | Q(user=actor.user))
    for user, role in everywhere.values_list("user", "permission__codename"):
        found[user].append(Grant(role))
    teams = {str(pk): name for pk, name in Team.objects.values_list("pk", "name")}
    for user, role, model, key in held.values_list(
        "user", "permission__codename", "content_type__model", "object_pk"
    ):
        found[user].append(Grant(role, team=teams[key]) if model == "team" else Grant(role, connector=key))
    for grants in found.values():
        grants.sort(key=lambda grant: (grant.connector or "", grant.team or "", grant.role))
    return found


def _visible_grants(actor: Actor) -> QuerySet[UserObjectPermission]:
    teams = visible_teams(actor).values(key=Cast("pk", CharField()))
    connectors = Connector.objects.visible_to(actor).values("name")
    return UserObjectPermission.objects.filter(
        Q(content_type__model="team", object_pk__in=teams)
        | Q(content_type__model="connector", object_pk__in=connectors)
    )
