"""The recorded actions on how a person signs in: passwords, second factors and sessions."""

from collections.abc import Iterator
from contextlib import contextmanager

from allauth.mfa.models import Authenticator
from django.db import transaction

from reach_admin.access.actions import links, people
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import Identity, PasswordReset, User
from reach_admin.registry.installation import SignIn
from reach_admin.registry.models import Installation

RESET_LIFETIME = 86400


@transaction.atomic
def change_password(actor: Actor, current: str, new: str) -> None:
    """One's own. Other sessions end."""
    if actor.user is None or not actor.user.check_password(current):
        raise Invalid(Problem(("current",), "This is not your current password."))
    _replace_password(actor, actor.user, new, "person.password_changed")


@transaction.atomic
def set_password(actor: Actor, name: str, password: str) -> None:
    """Only from the command line: an admin sends a link, and so never knows another's password."""
    if actor.kind != "command":
        raise NotFound(f"There is no person '{name}' whose password you can set.")
    _reset(actor, _local_person(name), password)


@transaction.atomic
def create_reset_link(actor: Actor, name: str) -> str:
    """Its secret. Whoever has it has the account, so a team's admin cannot make one."""
    actor.require("admin")
    user = User.objects.select_for_update(no_key=True).get(pk=_local_person(name).pk)
    if not user.is_active:
        raise Conflict(f"{name} is deactivated.")
    PasswordReset.objects.filter(user=user).delete()
    secret = links.issue(PasswordReset(user=user), actor, RESET_LIFETIME)
    record(actor, "person.reset_link_created", subject=name)
    return secret


@transaction.atomic
def open_reset(secret: str) -> PasswordReset:
    reset = links.find(PasswordReset.objects.select_for_update(), secret)
    if not links.maker(reset).has("admin"):
        raise NotFound(links.SPENT)
    return reset


@transaction.atomic
def reset_password(secret: str, password: str) -> User:
    user = open_reset(secret).user
    _reset(Actor.of(user), user, password)
    return user


@transaction.atomic
def remove_second_factors(actor: Actor, name: str) -> None:
    """For someone who has lost them."""
    actor.require("admin")
    user = people.person_named(name)
    with changing_second_factors(actor, user):
        Authenticator.objects.filter(user=user).delete()
    people.end_sessions(user)


@contextmanager
def changing_second_factors(actor: Actor, user: User) -> Iterator[None]:
    """Records what the block adds and removes, in its transaction. allauth's views make the changes."""
    factors = Authenticator.objects.filter(user=user).values_list("pk", "type")
    with transaction.atomic():
        before = set(factors.all())
        yield
        after = set(factors.all())
        for event, changed in (("factor_removed", before - after), ("factor_added", after - before)):
            for _, kind in sorted(changed):
                record(actor, f"person.{event}", subject=user.username, method=method_name(kind))


def owes_second_factor(user: User) -> bool:
    """Those who come through a provider have no password here, and it is the provider's to ask for one."""
    if not user.has_usable_password():
        return False
    stated = Installation.objects.values_list("definition", flat=True).get().get("sign_in", {})
    required = SignIn.model_validate(stated).require_second_factor
    return required and not Authenticator.objects.filter(user=user).exists()


def method_name(authenticator_type: str) -> str:
    return "passkey" if authenticator_type == Authenticator.Type.WEBAUTHN else str(authenticator_type)


@transaction.atomic
def sign_out_everywhere(actor: Actor, name: str) -> None:
    if actor.name != name:
        actor.require("admin")
    people.end_sessions(people.person_named(name))
    record(actor, "person.sessions_ended", subject=name)


def _local_person(name: str) -> User:
    user = people.person_named(name)
    if Identity.objects.filter(user=user).exists():
        raise Conflict(f"{name} signs in through a provider, which a password would get round.")
    return user


def _reset(actor: Actor, user: User, password: str) -> None:
    _replace_password(actor, user, password, "person.password_reset")
    # Whoever had the old password could have made one.
    people.revoke_tokens(actor, user)


def _replace_password(actor: Actor, user: User, password: str, event: str) -> None:
    people.give_password(user, password)
    user.save(update_fields=["password"])
    PasswordReset.objects.filter(user=user).delete()
    record(actor, event, subject=user.username)
