"""The recorded actions on people: accounts, roles and personal tokens."""

from datetime import timedelta

from django.contrib.auth.models import Permission
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from guardian.shortcuts import assign_perm, remove_perm

from reach_admin import tokens
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import ROLES, PersonalToken, Team, User
from reach_admin.registry.actions.connectors import administered
from reach_admin.registry.changes import team_named
from reach_admin.registry.models import Connector

TOKEN_LIFETIME = 90 * 86400
_RESERVED_NAMES = (Actor.command_line().name, Actor.system().name)


def person_named(name: str) -> User:
    user = User.objects.filter(username=name).first()
    if user is None:
        raise NotFound(f"There is no person '{name}'.")
    return user


@transaction.atomic
def create_person(actor: Actor, name: str, password: str | None, *, email: str = "") -> User:
    """An account with no roles yet. Without a password, it can sign in only through a provider."""
    actor.require("admin")
    if name.casefold() in _RESERVED_NAMES or User.objects.filter(username__iexact=name).exists():
        raise Conflict(f"The name '{name}' is taken.")
    user = User(username=name, email=email)
    user.set_password(password)
    try:
        user.full_clean()
        if password is not None:
            validate_password(password, user)
    except ValidationError as error:
        fields = error.message_dict if hasattr(error, "error_dict") else {"password": error.messages}
        raise Invalid(*(Problem((field,), " ".join(causes)) for field, causes in fields.items())) from None
    user.save()
    record(actor, "person.created", {"email": email}, subject=name)
    return user


@transaction.atomic
def set_role(
    actor: Actor,
    name: str,
    role: str,
    *,
    team: str | None = None,
    connector: str | None = None,
    held: bool = True,
) -> None:
    """Give or take a role on a team, a connector or, with neither, the whole installation.

    A person belongs to the teams on which they hold a role.
    """
    if role not in ROLES:
        raise Invalid(Problem(("role",), f"the roles are {', '.join(ROLES)}"))
    target: Team | Connector | None = None
    if connector:
        target = administered(actor, connector)
        team = target.team.name
    else:
        actor.require("admin", team=team)
        target = team_named(actor, team) if team else None
    user = person_named(name)
    everywhere = Permission.objects.get(codename=role, content_type__model="team")
    if held:
        assign_perm(role if target else everywhere, user, target)
    else:
        remove_perm(role if target else everywhere, user, target)
    if isinstance(target, Team):
        belongs = target.name in Actor.of(user).teams("admin", "approver", "auditor")
        (user.groups.add if belongs else user.groups.remove)(target)
    event = "person.granted" if held else "person.revoked"
    record(actor, event, subject=name, role=role, team=team, connector=connector)


@transaction.atomic
def create_token(actor: Actor, name: str, *, label: str = "", expires_in: float = TOKEN_LIFETIME) -> str:
    """A token acts as its person, so only they or the command line can make one."""
    if actor.kind != "command" and actor.name != name:
        raise NotFound(f"There is no person '{name}' for whom you can make a token.")
    if not 0 < expires_in <= 10 * 365 * 86400:
        raise Invalid(Problem(("expires_in",), "it must be between a second and ten years"))
    token = tokens.generate(tokens.PERSONAL_TOKEN)
    created = PersonalToken.objects.create(
        user=person_named(name),
        prefix=token[: tokens.PREFIX_LENGTH],
        digest=tokens.digest(token),
        label=label[:200],
        expires_at=timezone.now() + timedelta(seconds=expires_in),
    )
    record(actor, "token.created", {"person": name, "label": label}, subject=created.prefix)
    return token
