"""The recorded actions on people: accounts, roles and personal tokens.

Those that check names or count admins first take the installation's lock, so that two cannot both pass.
"""

import re
from datetime import timedelta

from django.contrib.auth.models import Permission
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from guardian.shortcuts import assign_perm, remove_perm

from reach_admin import tokens
from reach_admin.access.actions.directory import Grant, grants_of, visible_teams
from reach_admin.access.actions.teams import checked_team
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotAllowed, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import ROLES, Invitation, PasswordReset, PersonalToken, Team, User
from reach_admin.registry.actions.connectors import administered
from reach_admin.registry.models import Connector, Installation

TOKEN_LIFETIME = 90 * 86400
NOBODY = "unknown"
"""The ledger's actor for a failed sign-in."""
_RESERVED_NAMES = (Actor.command_line().name, Actor.system().name, NOBODY)


def person_named(name: str) -> User:
    user = User.objects.filter(username=name).first()
    if user is None:
        raise NotFound(f"There is no person '{name}'.")
    return user


def check_person(user: User) -> None:
    """A call names whom it is made for by name or email, so no two people may share either, however cased."""
    user.username = User.normalize_username(user.username)
    if not re.fullmatch(r"\w[\w.@+-]{0,149}", user.username):
        raise Invalid(Problem(("name",), "a name is up to 150 letters, digits and . @ + - _, without spaces"))
    try:
        User._meta.get_field("email").clean(user.email, user)
    except ValidationError:
        raise Invalid(Problem(("email",), "this is not an email address")) from None
    others = User.objects.exclude(pk=user.pk).values_list("username", "email")
    taken = {*_RESERVED_NAMES, *(label.casefold() for labels in others for label in labels if label)}
    for kind, label in (("name", user.username), ("email", user.email)):
        if label.casefold() in taken:
            raise Conflict(f"The {kind} '{label}' is taken.")


def give_password(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(Problem(("password",), " ".join(error.messages))) from None
    user.set_password(password)


@transaction.atomic
def create_person(actor: Actor, name: str, password: str | None, *, email: str = "") -> User:
    """An account with no roles yet. Without a password, it cannot sign in by one."""
    actor.require("admin")
    return add_person(actor, User(username=name, email=email), password)


def add_person(actor: Actor, user: User, password: str | None, *, team: str | None = None) -> User:
    """For actions that have checked the actor's permission in their own way."""
    if password is None:
        user.set_unusable_password()
    else:
        give_password(user, password)
    Installation.locked()
    check_person(user)
    user.save()
    record(actor, "person.created", {"email": user.email}, subject=user.username, team=team)
    return user


@transaction.atomic
def set_email(actor: Actor, name: str, email: str) -> None:
    actor.require("admin")
    Installation.locked()
    user = person_named(name)
    if user == actor.user:
        raise NotAllowed("Your email decides which calls you may approve, so another admin must change it.")
    if user.email != email:
        changes = [{"place": "email", "before": user.email, "after": email}]
        user.email = email
        check_person(user)
        user.save(update_fields=["email"])
        record(actor, "person.changed", {"changes": changes}, subject=name)


@transaction.atomic
def set_active(actor: Actor, name: str, *, active: bool) -> None:
    """Deactivating ends sessions, tokens and links for good. Reactivating brings back only the roles."""
    actor.require("admin")
    Installation.locked()
    user = person_named(name)
    if user.is_active == active:
        return
    if not active:
        _keep_an_admin(user)
        lock_out(actor, user)
        PasswordReset.objects.filter(user=user).delete()
    user.is_active = active
    user.save(update_fields=["is_active"])
    record(actor, "person.reactivated" if active else "person.deactivated", subject=name)


def end_sessions(user: User) -> None:
    User.objects.filter(pk=user.pk).update(sign_outs=F("sign_outs") + 1)


def revoke_tokens(actor: Actor, user: User) -> None:
    for token in PersonalToken.objects.current().filter(user=user):
        revoke_token(actor, token.prefix)


def lock_out(actor: Actor, user: User) -> None:
    end_sessions(user)
    revoke_tokens(actor, user)
    Invitation.objects.filter(made_by=user).delete()
    PasswordReset.objects.filter(made_by=user).delete()


def _keep_an_admin(leaving: User) -> None:
    admins = User.objects.filter(is_active=True, user_permissions__codename="admin")
    if list(admins[:2]) == [leaving]:
        raise Conflict(f"{leaving.username} is the last admin of the whole installation. Name another first.")


@transaction.atomic
def vouch_for(actor: Actor, name: str) -> None:
    """Says that an account which a team's admin named is held by the person of that name."""
    actor.require("admin")
    if User.objects.filter(pk=person_named(name).pk).exclude(named_by_team="").update(named_by_team=""):
        record(actor, "person.vouched_for", subject=name)


def role_target(actor: Actor, team: str | None, connector: str | None) -> Team | Connector | None:
    """What a role would cover, if the actor may give roles there."""
    if connector:
        return administered(actor, connector)
    actor.require("admin", team=team)
    return checked_team(actor, team) if team else None


@transaction.atomic
def set_role(
    actor: Actor,
    name: str,
    role: str,
    *,
    team: str | None = None,
    connector: str | None = None,
    held: bool = True,
) -> bool:
    """Give or take a role on a team, a connector or, with neither, the whole installation.

    A person belongs to the teams on which they hold a role. Returns whether anything changed.
    """
    if role not in ROLES:
        raise Invalid(Problem(("role",), f"the roles are {', '.join(ROLES)}"))
    Installation.locked()
    if team and not (held or connector or visible_teams(actor).filter(name=team).exists()):
        actor.require("admin", team=team)
        raise NotFound(f"There is no team '{team}'.")
    target = role_target(actor, team, connector)
    user = person_named(name)
    grant = Grant(role, None if connector else team or None, connector or None)
    if (grant in grants_of(Actor.system(), [user])[user.pk]) == held:
        return False
    owner = target.team.name if isinstance(target, Connector) else grant.team
    if held and user.named_by_team not in ("", owner):
        raise Conflict(
            f"Only a team's admin has said who {name} is. To hold a role outside that team, they must first "
            "be vouched for by an admin of the whole installation."
        )
    # A provider's word holds even for the last admin, since the command line can name another.
    if grant == Grant("admin") and not held and actor.kind != "system":
        _keep_an_admin(user)
    permission = role if target else Permission.objects.get(codename=role, content_type__model="team")
    (assign_perm if held else remove_perm)(permission, user, target)
    if isinstance(target, Team):
        belongs = any(one.team == team for one in grants_of(Actor.system(), [user])[user.pk])
        (user.groups.add if belongs else user.groups.remove)(target)
    event = "person.granted" if held else "person.revoked"
    record(actor, event, subject=name, role=role, team=owner, connector=grant.connector)
    return True


@transaction.atomic
def create_token(actor: Actor, name: str, *, label: str = "", expires_in: float = TOKEN_LIFETIME) -> str:
    """A token acts as its person, so only they or the command line can make one."""
    if actor.kind != "command" and actor.name != name:
        raise NotFound(f"There is no person '{name}' for whom you can make a token.")
    if not 0 < expires_in <= 10 * 365 * 86400:
        raise Invalid(Problem(("expires_in",), "it must be between a second and ten years"))
    user = person_named(name)
    if not user.is_active:
        raise Conflict(f"{name} is deactivated.")
    token = tokens.generate(tokens.PERSONAL_TOKEN)
    created = PersonalToken.objects.create(
        user=user,
        prefix=token[: tokens.PREFIX_LENGTH],
        digest=tokens.digest(token),
        label=label[:200],
        expires_at=timezone.now() + timedelta(seconds=expires_in),
    )
    record(actor, "token.created", {"person": name, "label": created.label}, subject=created.prefix)
    return token


@transaction.atomic
def revoke_token(actor: Actor, prefix: str) -> User:
    """One's own or, for an admin of the whole installation, anybody's. Returns whose it was."""
    prefix = prefix[: tokens.PREFIX_LENGTH]
    token = PersonalToken.objects.visible_to(actor).select_for_update().filter(prefix=prefix).first()
    if token is None:
        raise NotFound(f"There is no token that begins with '{prefix}'.")
    if token.user != actor.user:
        actor.require("admin")
    if token.revoked_at is None:
        token.revoked_at = timezone.now()
        token.save(update_fields=["revoked_at"])
        record(actor, "token.revoked", {"person": token.user.username}, subject=prefix)
    return token.user
