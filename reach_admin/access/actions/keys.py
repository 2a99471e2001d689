from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from connectors import Json
from connectors.wildcards import matches
from reach_admin import tokens
from reach_admin.access.actions.agents import administered
from reach_admin.access.models import Agent, Key
from reach_admin.access.specs import KeySpec
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.registry.catalog import listings
from reach_admin.registry.models import Connector, Installation
from reach_admin.registry.validation import public


@transaction.atomic
def create_key(actor: Actor, agent: str, spec: KeySpec) -> str:
    """Returns the key, which is never available again."""
    Installation.locked()
    row = administered(actor, agent)
    _check_scope(row, spec.scope or [])
    key = tokens.generate(tokens.AGENT_KEY)
    created = Key.objects.create(
        prefix=key[: tokens.PREFIX_LENGTH],
        digest=tokens.digest(key),
        agent=row,
        label=spec.label,
        scope=spec.scope,
        rate_limit=spec.rate_limit and public(spec.rate_limit),
        expires_at=timezone.now() + timedelta(seconds=spec.expires_in) if spec.expires_in else None,
    )
    _publish(actor, created, "key.created", public(spec))
    return key


@transaction.atomic
def revoke_key(actor: Actor, prefix: str) -> None:
    key = _administered_key(actor, prefix)
    if key.revoked_at is None:
        key.revoked_at = timezone.now()
        key.save(update_fields=["revoked_at"])
        _publish(actor, key, "key.revoked")


@transaction.atomic
def rotate_key(actor: Actor, prefix: str, overlap: float) -> str:
    """A new key like the old one, which goes on working for `overlap` seconds."""
    old, now = _administered_key(actor, prefix), timezone.now()
    if old.state != "active":
        raise Conflict(f"The key {prefix} is {old.state}.")
    if not 0 <= overlap <= 365 * 86400:
        raise Invalid(Problem(("overlap",), "it must be between 0 seconds and a year"))
    lifetime = (old.expires_at - old.created_at).total_seconds() if old.expires_at else None
    alike = KeySpec(label=old.label, scope=old.scope, rate_limit=old.rate_limit, expires_in=lifetime)
    key = create_key(actor, old.agent_id, alike)
    old.expires_at = min(filter(None, [old.expires_at, now + timedelta(seconds=overlap)]))
    old.save(update_fields=["expires_at"])
    _publish(actor, old, "key.rotated", {"overlap": overlap, "successor": key[: tokens.PREFIX_LENGTH]})
    return key


def _administered_key(actor: Actor, prefix: str) -> Key:
    Installation.locked()
    prefix = prefix[: tokens.PREFIX_LENGTH]
    key = Key.objects.filter(prefix=prefix, agent__in=Agent.objects.visible_to(actor)).first()
    if key is None:
        raise NotFound(f"No key begins with {prefix}. A prefix is a key's first 12 characters.")
    actor.require("admin", team=key.agent.team.name)
    return key


def _check_scope(agent: Agent, scope: list[str]) -> None:
    if not scope:
        return
    reachable = listings(Connector.objects.reachable_by(agent.team.name).values_list("name", flat=True))
    names = [tool.full_name for listing in reachable.values() for tool in listing.defined.values()]
    for index, pattern in enumerate(scope):
        if not any(matches(pattern, name) for name in names):
            raise Invalid(Problem(("scope", index), f"no operation matches '{pattern}'"))


def _publish(actor: Actor, key: Key, event: str, body: Json = None) -> None:
    version = Installation.next_version()
    Agent.objects.filter(pk=key.agent_id).update(keys_revision=version)
    record(
        actor, event, body, subject=key.prefix, agent=key.agent_id, team=key.agent.team.name, config=version
    )
