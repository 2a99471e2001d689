from django.contrib.auth.models import AbstractUser, Group
from django.db import models

DEFAULT_TEAM = "default"
ROLES = ("admin", "approver", "auditor")
ROLE_PERMISSIONS = tuple((role, f"Is an {role}") for role in ROLES)
"""Held on a team or a connector through guardian, or without an object for the whole installation."""


class User(AbstractUser):
    pass


class Team(Group):
    """The tenant: it owns connectors, agents and roles."""

    class Meta:
        default_permissions = ()
        permissions = ROLE_PERMISSIONS


class PersonalToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    prefix = models.CharField(max_length=12, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    label = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
