from django.db import transaction
from django.db.models import ProtectedError
from guardian.models import UserObjectPermission

from connectors import Model
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, NotFound
from reach_admin.people.actor import Actor
from reach_admin.people.models import DEFAULT_TEAM, Invitation, Team
from reach_admin.registry.changes import check_unmapped, team_named
from reach_admin.registry.models import Connector, Installation
from reach_admin.registry.specs import Name
from reach_admin.registry.validation import validate


class TeamSpec(Model):
    name: Name


def checked_team(actor: Actor, name: str) -> Team:
    return team_named(actor, validate(TeamSpec, {"name": name}).name)


@transaction.atomic
def create_team(actor: Actor, name: str) -> Team:
    actor.require("admin")
    Installation.locked()
    if Team.objects.filter(name=name).exists():
        raise Conflict(f"There is already a team '{name}'.")
    return checked_team(actor, name)


@transaction.atomic
def delete_team(actor: Actor, name: str) -> None:
    """Only one that is empty, so that nobody loses access unawares."""
    actor.require("admin")
    Installation.locked()
    team = Team.objects.filter(name=name).first()
    if team is None:
        raise NotFound(f"There is no team '{name}'.")
    if name == DEFAULT_TEAM:
        raise Conflict("The default team owns whatever names no team, so it stays.")
    if UserObjectPermission.objects.filter(content_type__model="team", object_pk=team.pk).exists():
        raise Conflict(f"People still hold roles on {name}. Take those away first.")
    if Connector.objects.filter(shared_with=team).exists():
        raise Conflict(f"Connectors are still shared with {name}. Stop sharing them first.")
    check_unmapped("team", name)
    try:
        team.delete()
    except ProtectedError:
        raise Conflict(f"{name} still owns connectors, agents or roles. Move or delete them first.") from None
    Invitation.objects.filter(team=name).delete()
    record(actor, "team.deleted", subject=name, team=name)
