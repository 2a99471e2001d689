from typing import Self

from django.db import models
from django.utils import timezone

from connectors import JsonObject
from reach_admin.people.actor import READERS, Actor
from reach_admin.people.models import Team
from reach_admin.registry.fields import DocumentField
from reach_admin.registry.models import Owned


class Agents(models.QuerySet["Agent"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.scope(*READERS, teams=("team__name",)))


class Agent(Owned):
    """`sealed` has the callback in full."""

    local = models.BooleanField(default=False)
    """An admin of the whole installation let its callback use the gateway's own machine."""
    keys_revision = models.BigIntegerField(default=0)
    """The version at which one of its keys last changed."""

    objects = Agents.as_manager()

    class Meta:
        ordering = ["name"]


class Roles(models.QuerySet["Role"]):
    def visible_to(self, actor: Actor) -> Self:
        shared = models.Q(team=None) if actor.teams(*READERS) else models.Q(pk__in=[])
        return self.filter(actor.scope(*READERS, teams=("team__name",)) | shared)


class Role(models.Model):
    name = models.CharField(primary_key=True, max_length=64)
    team = models.ForeignKey(Team, models.PROTECT, null=True)
    definition = DocumentField(default=dict)
    revision = models.BigIntegerField(default=0)

    objects = Roles.as_manager()

    class Meta:
        ordering = ["name"]

    def document(self) -> JsonObject:
        return dict(self.definition)


class Key(models.Model):
    prefix = models.CharField(primary_key=True, max_length=12)
    digest = models.CharField(max_length=64, unique=True)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="keys")
    label = models.CharField(max_length=200, blank=True)
    scope = models.JSONField(null=True)
    rate_limit = models.JSONField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at"]

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"
