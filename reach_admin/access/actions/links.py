"""What invitations and password resets share: a secret that works once, for a while."""

import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from reach_admin import tokens
from reach_admin.errors import NotFound
from reach_admin.people.actor import Actor
from reach_admin.people.models import OneTimeLink

SPENT = "This link has expired, been used or been withdrawn. Ask an admin for a new one."


def issue(link: OneTimeLink, actor: Actor, lifetime: float) -> str:
    secret = secrets.token_urlsafe(32)
    link.digest, link.made_by = tokens.digest(secret), actor.user
    link.expires_at = timezone.now() + timedelta(seconds=lifetime)
    link.save()
    return secret


def find[Link: OneTimeLink](links: QuerySet[Link], secret: str) -> Link:
    link = links.filter(digest=tokens.digest(secret), expires_at__gt=timezone.now()).first()
    if link is None:
        raise NotFound(SPENT)
    return link


def maker(link: OneTimeLink) -> Actor:
    """With the roles that they hold now."""
    return Actor.of(link.made_by) if link.made_by else Actor.command_line()
