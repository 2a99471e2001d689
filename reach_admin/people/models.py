from datetime import timedelta
from typing import TYPE_CHECKING, Self

from django.contrib.auth.models import AbstractUser, Group
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac

from reach_admin import keyring
from reach_admin.people.specs import ProviderSpec

if TYPE_CHECKING:
    from reach_admin.people.actor import Actor

DEFAULT_TEAM = "default"
ROLES = ("admin", "approver", "auditor")
ROLE_PERMISSIONS = tuple((role, f"Is an {role}") for role in ROLES)
"""Held on a team or a connector through guardian, or without an object for the whole installation."""


class User(AbstractUser):
    sign_outs = models.IntegerField(default=0, db_default=0)
    """Raising it ends every session that the person has."""
    named_by_team = models.CharField(max_length=150, blank=True, db_default="")
    """Set if only a team's admin vouches for the name and email, so that they prove nothing to others."""

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        state = f"{self.password} {self.sign_outs}"
        return salted_hmac("session", state, secret=secret, algorithm="sha256").hexdigest()


class Team(Group):
    """The tenant: it owns connectors, agents and roles."""

    class Meta:
        default_permissions = ()
        permissions = ROLE_PERMISSIONS


class PersonalTokens(models.QuerySet["PersonalToken"]):
    def visible_to(self, actor: Actor) -> Self:
        return self if actor.has("admin", "auditor") else self.filter(user=actor.user)

    def current(self) -> Self:
        return self.filter(revoked_at=None, expires_at__gt=timezone.now())


class PersonalToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    prefix = models.CharField(max_length=12, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    label = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    """To within a minute, so that a busy script does not write on every request."""

    objects = PersonalTokens.as_manager()

    def note_use(self) -> None:
        now = timezone.now()
        if self.last_used_at is None or now - self.last_used_at > timedelta(minutes=1):
            self.last_used_at = now
            self.save(update_fields=["last_used_at"])

    @property
    def state(self) -> str:
        return "revoked" if self.revoked_at else "active" if self.expires_at > timezone.now() else "expired"


class OneTimeLink(models.Model):
    """Deleted when it is used. It works only while whoever made it could still make it."""

    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    made_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    """Null for the command line."""

    class Meta:
        abstract = True


class Invitations(models.QuerySet["Invitation"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.scope("admin", "auditor", teams=("team",)), expires_at__gt=timezone.now())


class Invitation(OneTimeLink):
    name = models.CharField(max_length=150)
    email = models.EmailField(blank=True)
    role = models.CharField(max_length=16, blank=True)
    team = models.CharField(max_length=150, blank=True)
    """The team that the role covers or, with `connector`, the one that owns it."""
    connector = models.CharField(max_length=64, blank=True)

    objects = Invitations.as_manager()


class PasswordReset(OneTimeLink):
    user = models.OneToOneField(User, models.CASCADE)


class Provider(models.Model):
    """An OpenID Connect provider."""

    name = models.CharField(primary_key=True, max_length=64)
    issuer = models.TextField(unique=True)
    definition = models.JSONField()
    """Without the client secret."""
    sealed = models.BinaryField()
    revision = models.IntegerField(default=0)

    class Meta:
        ordering = ["name"]

    @property
    def label(self) -> str:
        return str(self.definition.get("label") or self.name)

    def spec(self) -> ProviderSpec:
        return ProviderSpec.model_validate(keyring.decrypt(self.sealed))


class Identity(models.Model):
    """Who a person is at a provider. It is made with the account, and never joined to one that exists."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()
    groups = models.JSONField(default=list)
    """As of the last sign-in."""
    admitted = models.BooleanField(default=False)
    granted = models.JSONField(default=list)
    """The roles that came from those groups, and so go with them."""

    class Meta:
        constraints = [models.UniqueConstraint("issuer", "subject", name="one_account_for_an_identity")]


class FailedSignIns(models.Model):
    """Failures of one cause in one period, counted across processes."""

    began_at = models.DateTimeField()
    cause = models.TextField()
    count = models.IntegerField(default=0)
    unrecorded = models.JSONField(default=dict)
    """By address, those that have no entry of their own."""

    class Meta:
        constraints = [models.UniqueConstraint("began_at", "cause", name="one_count_a_period")]
