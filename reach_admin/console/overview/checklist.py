"""The way from an empty installation to an agent's first call."""

from django.db.models import Q
from guardian.models import UserObjectPermission

from reach_admin.access.models import Agent, Key
from reach_admin.people.actor import Actor
from reach_admin.people.models import User
from reach_admin.registry.models import Connector


def steps(actor: Actor) -> dict[str, bool] | None:
    """Which are done. None once an agent has called, and for those who could take none of them."""
    if not (actor.has("admin") or actor.teams("admin")):
        return None
    keys = Key.objects.filter(agent__in=Agent.objects.visible_to(actor))
    if keys.filter(last_used_at__isnull=False).exists():
        return None
    return {
        "connector": Connector.objects.visible_to(actor).exists(),
        "key": keys.exists(),
        "approver": _has_approver(actor),
    }


def _has_approver(actor: Actor) -> bool:
    granted = UserObjectPermission.objects.filter(permission__codename="approver")
    if not actor.has("admin"):
        granted = granted.filter(user__groups__name__in=actor.teams("admin"))
    approvers = Q(user_permissions__codename="approver") | Q(pk__in=granted.values("user"))
    return User.objects.filter(approvers, is_active=True).exists()
