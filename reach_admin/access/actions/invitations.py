from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from reach_admin.access.actions import links, people
from reach_admin.audit.recording import record
from reach_admin.errors import NotFound
from reach_admin.people.actor import Actor
from reach_admin.people.models import Invitation, User
from reach_admin.people.specs import InvitationSpec
from reach_admin.registry.models import Connector, Installation


@transaction.atomic
def invite(actor: Actor, spec: InvitationSpec) -> tuple[Invitation, str]:
    """Returns the link's secret too. It replaces the actor's earlier invitation of that name."""
    Installation.locked()
    target = people.role_target(actor, spec.team, spec.connector)
    team = target.team.name if isinstance(target, Connector) else spec.team
    actor.require("admin", team=team)
    user = User(username=spec.name, email=spec.email)
    people.check_person(user)
    Invitation.objects.filter(
        Q(name=user.username, made_by=actor.user) | Q(expires_at__lte=timezone.now())
    ).delete()
    invitation = Invitation(
        name=user.username,
        email=user.email,
        role=spec.role or "",
        team=team or "",
        connector=spec.connector or "",
    )
    secret = links.issue(invitation, actor, spec.expires_in)
    _record(actor, "invitation.created", invitation)
    return invitation, secret


@transaction.atomic
def withdraw(actor: Actor, invitation_id: int) -> None:
    invitation = Invitation.objects.visible_to(actor).select_for_update().filter(pk=invitation_id).first()
    if invitation is None:
        raise NotFound("There is no such invitation.")
    actor.require("admin", team=invitation.team or None)
    _record(actor, "invitation.withdrawn", invitation)
    invitation.delete()


def open_invitation(secret: str) -> Invitation:
    invitation = links.find(Invitation.objects.all(), secret)
    if not links.maker(invitation).has("admin", team=invitation.team or None):
        raise NotFound(links.SPENT)
    return invitation


@transaction.atomic
def accept(secret: str, password: str) -> User:
    """The account and its role are the inviter's doing, and the ledger says so."""
    Installation.locked()
    invitation = open_invitation(secret)
    inviter, team = links.maker(invitation), invitation.team or None
    user = User(username=invitation.name, email=invitation.email)
    user.named_by_team = "" if inviter.has("admin") else invitation.team
    people.add_person(inviter, user, password, team=team)
    if invitation.role:
        people.set_role(inviter, user.username, invitation.role, team=team, connector=invitation.connector)
    _record(Actor.of(user), "invitation.accepted", invitation)
    invitation.delete()
    return user


def _record(actor: Actor, event: str, invitation: Invitation) -> None:
    facts = {name: getattr(invitation, name) or None for name in ("role", "team", "connector")}
    record(actor, event, {"email": invitation.email}, subject=invitation.name, **facts)
