"""OpenID Connect providers, and the accounts and roles that follow from what they say."""

from contextlib import suppress
from urllib.parse import urlsplit

from django.db import transaction

from connectors import HostAccess, JsonObject, Model
from reach_admin import keyring
from reach_admin.access.actions import people
from reach_admin.access.actions.directory import Grant
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotAllowed, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import Identity, Provider, User
from reach_admin.people.specs import ProviderSpec
from reach_admin.registry import checks
from reach_admin.registry.changes import Change, check_revision
from reach_admin.registry.models import Installation
from reach_admin.registry.specs import Name
from reach_admin.registry.validation import public, revealed, validate, with_stored_secrets


class ProviderName(Model):
    name: Name
    """A short one, such as `company`. It becomes part of the redirect URL, and never changes."""


def provider_named(name: str) -> Provider:
    row = Provider.objects.filter(name=name).first()
    if row is None:
        raise NotFound(f"There is no sign-in provider '{name}'.")
    return row


@transaction.atomic
def save_provider(actor: Actor, name: str, document: JsonObject, *, revision: int | None = None) -> Provider:
    """A changed mapping applies at once, by the groups that each person had at their last sign-in."""
    actor.require("admin")
    Installation.locked()
    validate(ProviderName, {"name": name})
    row = Provider.objects.filter(name=name).first() or Provider(name=name)
    check_revision(row.revision, revision)
    stored = keyring.decrypt(row.sealed) if row.sealed else {}
    spec = validate(ProviderSpec, with_stored_secrets(document, stored))
    if revealed(spec) == stored:
        return row
    if spec.issuer != row.issuer:
        # Without the stored secret, so that it is never sent to another address.
        validate(ProviderSpec, document)
        if Provider.objects.filter(issuer=spec.issuer).exists():
            raise Conflict("Another provider has this issuer.")
        _follow_all(actor, row.issuer, None)
    address = HostAccess("address", urlsplit(spec.issuer).hostname or "")
    checks.needs_own_machine(actor, [address], "issuer")
    checks.needs_own_machine(actor, checks.secret_sources(spec), "client_secret")
    _check_scopes(actor, spec)
    secret_changed = bool(stored) and stored["client_secret"] != revealed(spec)["client_secret"]
    _record(actor, Change("provider", name, row.definition, public(spec), secret_changed))
    row.issuer, row.definition, row.sealed = spec.issuer, public(spec), keyring.encrypt(revealed(spec))
    row.revision += 1
    row.save()
    _follow_all(actor, row.issuer, spec)
    return row


@transaction.atomic
def delete_provider(actor: Actor, name: str) -> None:
    """Its people lose their sessions, their tokens and the roles that it gave them."""
    actor.require("admin")
    Installation.locked()
    row = provider_named(name)
    _record(actor, Change("provider", name, row.definition, None))
    _follow_all(actor, row.issuer, None)
    row.delete()


def admit(name: str, claims: JsonObject) -> User:
    """The person whom the provider has vouched for, with their roles brought into line with their groups."""
    with transaction.atomic():
        Installation.locked()
        spec = provider_named(name).spec()
        if str(claims.get("iss")).rstrip("/") != spec.issuer:
            raise NotAllowed("The provider names an issuer other than the one that is set up here.")
        listed = claims.get(spec.groups_claim)
        groups = sorted(
            one for one in (listed if isinstance(listed, list) else [listed]) if isinstance(one, str)
        )
        identity = Identity.objects.filter(issuer=spec.issuer, subject=str(claims["sub"])).first()
        if identity is None and any(mapped.group in groups for mapped in spec.groups):
            identity = Identity(
                user=_new_person(spec, claims), issuer=spec.issuer, subject=str(claims["sub"])
            )
        if identity:
            identity.groups = groups
            _follow(Actor.system(), identity, spec)
    # Outside the transaction, so that someone who has left their groups stays without the roles.
    if identity is None or not identity.admitted:
        raise NotAllowed("You are in no group that has access to Agent-Reach. Ask an admin.")
    return identity.user


def _check_scopes(actor: Actor, spec: ProviderSpec) -> None:
    for index, mapped in enumerate(spec.groups):
        place = ("groups", index, "connector" if mapped.connector else "team")
        try:
            people.role_target(actor, mapped.team, mapped.connector)
        except NotFound as missing:
            raise Invalid(Problem(place, str(missing))) from None
        except Invalid as invalid:
            raise Invalid(*(Problem(place, one.cause) for one in invalid.problems)) from None


def _new_person(spec: ProviderSpec, claims: JsonObject) -> User:
    email = str(claims.get("email") or "") if claims.get("email_verified") in (True, "true") else ""
    name = email if spec.name_claim == "email" else str(claims.get(spec.name_claim) or email)
    if not name:
        raise NotAllowed(f"The provider gave no `{spec.name_claim}` or verified email to name you by.")
    try:
        return people.create_person(Actor.system(), name, None, email=email)
    except Conflict as clash:
        raise Conflict(f"{clash} A provider cannot sign in to an account that it did not create.") from None
    except Invalid as invalid:
        raise NotAllowed(f"What the provider says of you cannot be used here: {invalid}.") from None


def _follow_all(actor: Actor, issuer: str, spec: ProviderSpec | None) -> None:
    # Gains first, so that moving the admin role between groups never passes through having no admin.
    identities = Identity.objects.filter(issuer=issuer).select_related("user")
    for identity in sorted(identities, key=lambda one: Grant("admin") not in (_due(one, spec) or ())):
        due = _due(identity, spec)
        if (due is not None, due or set()) != (identity.admitted, _granted(identity)):
            _follow(actor, identity, spec)


def _follow(actor: Actor, identity: Identity, spec: ProviderSpec | None) -> None:
    due, granted = _due(identity, spec), _granted(identity)
    for grant in sorted(granted | (due or set()), key=str):
        held = grant in (due or ())
        # A connector may have been deleted since it was mapped.
        with suppress(NotFound):
            scope = {"team": grant.team, "connector": grant.connector}
            if people.set_role(actor, identity.user.username, grant.role, **scope, held=held):
                granted.add(grant)
    if identity.admitted and due is None:
        people.lock_out(actor, identity.user)
    identity.admitted, identity.granted = due is not None, sorted(granted & (due or set()), key=str)
    identity.save()


def _due(identity: Identity, spec: ProviderSpec | None) -> set[Grant] | None:
    """None for someone in no mapped group."""
    matching = [mapped for mapped in spec.groups if mapped.group in identity.groups] if spec else []
    return {Grant(one.role, one.team, one.connector) for one in matching if one.role} if matching else None


def _granted(identity: Identity) -> set[Grant]:
    return {Grant(*grant) for grant in identity.granted}


def _record(actor: Actor, change: Change) -> None:
    body = {"changes": change.differences(), "secrets_changed": change.secrets_changed}
    record(actor, f"provider.{change.verb}", body, subject=change.name)
