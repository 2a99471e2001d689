from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.db.models import prefetch_related_objects
from django.utils import timezone
from guardian.models import UserObjectPermission

from connectors import JsonObject, Misconfigured, Settings
from connectors.kinds import driver_class
from connectors.secrets import secrets_in
from reach_admin import keyring
from reach_admin.errors import Invalid, NotFound, Problem
from reach_admin.people.actor import Actor
from reach_admin.people.models import DEFAULT_TEAM, Invitation
from reach_admin.registry import checks
from reach_admin.registry.actions.names import check_reuse
from reach_admin.registry.catalog import Listing
from reach_admin.registry.changes import Change, adopt, check_revision, check_unmapped, team_named
from reach_admin.registry.models import Connector, Installation, Operation
from reach_admin.registry.specs import ConnectorSpec
from reach_admin.registry.validation import public, revealed, validate, with_stored_secrets


def administered(actor: Actor, name: str) -> Connector:
    row = Connector.objects.visible_to(actor).select_related("team").filter(name=name).first()
    if row is None:
        raise NotFound(f"There is no connector '{name}'.")
    actor.require("admin", team=row.team.name, connector=name)
    return row


def save_connector(
    actor: Actor,
    name: str,
    row: Connector | None,
    spec: ConnectorSpec,
    *,
    prune: bool,
    revision: int | None = None,
) -> Change | None:
    """A step of applying configuration, which holds the transaction and the lock, and has read the row.

    Without `prune`, stored operations that the spec does not name are kept.
    """
    if row and not prune and "shared_with" in row.definition.keys() - spec.model_fields_set:
        spec = spec.model_copy(update={"shared_with": row.definition["shared_with"]})
    _authorise(actor, name, row, spec)
    check_revision(row.revision if row else None, revision)
    before = row.document() if row else None
    row = row or Connector(name=name, kind=spec.kind)
    address = row.address
    settings, secrets_changed = _take_settings(actor, row, spec)

    definition = {**public(spec), "settings": public(settings)}
    operations: JsonObject = definition.pop("operations", {})
    was, team = row.configured, spec.team or DEFAULT_TEAM
    adopt(row, row.team if row.belongs_to(team) else team_named(actor, team), definition)
    if before is None:
        row.save(force_insert=True)
    if not (_store_operations(row, operations, prune=prune) or row.configured != was or secrets_changed):
        return None
    if (before or {}).get("shared_with", []) != spec.shared_with:
        row.shared_with.set([team_named(actor, other) for other in spec.shared_with])
    row.refresh_from_db(fields=["operations"])
    prefetch_related_objects([row], "operations")
    checks.check_operations(Listing(row))
    change = Change("connector", name, before, row.document(), secrets_changed, (address, row.address))
    publish(actor, row, change)
    return change


@transaction.atomic
def delete_connector(actor: Actor, name: str) -> Change:
    Installation.locked()
    row = administered(actor, name)
    actor.require("admin", team=row.team.name)
    check_unmapped("connector", name)
    change = Change("connector", name, row.document(), None)
    change.record(actor, Installation.next_version(), team=row.team.name, connector=name)
    # Otherwise its people would hold their roles on the next connector to take the name.
    kind = ContentType.objects.get_for_model(Connector)
    UserObjectPermission.objects.filter(content_type=kind, object_pk=name).delete()
    Invitation.objects.filter(connector=name).delete()
    row.delete()
    return change


def publish(actor: Actor, row: Connector, change: Change) -> None:
    row.revision = Installation.next_version()
    row.save()
    change.record(actor, row.revision, team=row.team.name, connector=row.name)


def _authorise(actor: Actor, name: str, row: Connector | None, spec: ConnectorSpec) -> None:
    team = spec.team or DEFAULT_TEAM
    if row is None:
        actor.require("admin", team=team)
        check_reuse(actor, name, team)
        return
    actor.require("admin", team=row.team.name, connector=row.name)
    if team != row.team.name or spec.shared_with != row.definition.get("shared_with", []):
        actor.require("admin", team=row.team.name)
        actor.require("admin", team=team)
    if spec.kind != row.kind:
        raise Invalid(Problem(("kind",), f"it is '{row.kind}'; to change that, remove the connector first"))


def _take_settings(actor: Actor, row: Connector, spec: ConnectorSpec) -> tuple[Settings, bool]:
    try:
        driver = driver_class(spec.kind)
    except Misconfigured as error:
        raise Invalid(Problem(("kind",), error.message)) from None
    checks.check_builtins(spec, driver)
    stored = row.unsealed().get("settings")
    given = with_stored_secrets(spec.settings, stored)
    settings = validate(driver.settings_model, given, "settings")
    if revealed(settings) == stored:
        return settings, False
    if given != spec.settings and settings.address() != row.address:
        raise Invalid(Problem(("settings",), "the address has changed, so enter its secrets again"))
    row.local = checks.needs_own_machine(actor, checks.reached_by(settings), "settings")
    row.address = settings.address()
    row.sealed = keyring.encrypt({"settings": revealed(settings)})
    old = _secrets(validate(driver.settings_model, stored)) if stored else []
    if _secrets(settings) != old:
        row.secrets_changed_at = timezone.now()
    return settings, _secrets(settings) != old


def _secrets(settings: Settings) -> list[str]:
    return [secret.reference for secret in secrets_in(settings) if secret.source != "plain"]


def _store_operations(row: Connector, definitions: JsonObject, *, prune: bool) -> bool:
    """Returns whether any changed."""
    stored, changed = {one.name: one for one in row.operations.all()}, False
    # An adjustment to a builtin that is no longer offered would turn into an operation without a binding.
    dropped_builtins = driver_class(row.kind).builtins.keys() - row.definition.get("builtins", ())
    for name, one in stored.items():
        if name not in definitions:
            if one.definition is not None and (prune or name in dropped_builtins):
                _remove(one)
                changed = True
        elif one.definition != definitions[name]:
            one.definition = definitions[name]
            one.save()
            changed = True
    added = Operation.objects.bulk_create(
        Operation(connector=row, name=name, definition=definition)
        for name, definition in definitions.items()
        if name not in stored
    )
    return changed or bool(added)


def _remove(one: Operation) -> None:
    """An imported operation is remembered as left out, or the next import would bring it back as new."""
    if one.imported:
        one.definition = one.proposal = None
        one.save()
    else:
        one.delete()
