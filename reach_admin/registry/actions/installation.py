from urllib.parse import urlsplit

from django.db import transaction

from connectors import HostAccess, JsonObject
from reach_admin import keyring
from reach_admin.errors import Invalid, Problem
from reach_admin.people.actor import Actor
from reach_admin.registry import checks
from reach_admin.registry.changes import Change, check_revision
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.models import Installation
from reach_admin.registry.validation import public, revealed, validate, with_stored_secrets


def current_settings() -> InstallationSpec:
    return validate(InstallationSpec, Installation.objects.get().unsealed())


@transaction.atomic
def save_settings(
    actor: Actor, sections: JsonObject, *, prune: bool, revision: int | None = None
) -> Change | None:
    """Without `prune`, sections and notification channels that are not named are kept."""
    actor.require("admin")
    row = Installation.locked()
    check_revision(row.revision, revision)
    stored = row.unsealed()
    given = with_stored_secrets(sections, stored)
    if not prune:
        if isinstance(given.get("notifications"), dict):
            given = {**given, "notifications": {**stored.get("notifications", {}), **given["notifications"]}}
        given = {**stored, **given}
    spec = validate(InstallationSpec, given)
    if revealed(spec) == stored:
        return None
    checks.needs_own_machine(actor, checks.secret_sources(spec))
    for name, channel in spec.notifications.items():
        if channel.webhook:
            address = HostAccess("address", urlsplit(channel.webhook).hostname or "")
            checks.needs_own_machine(actor, [address], "notifications", name, "webhook")
        if channel.url and channel.url.source == "secret" and "://" not in channel.url.reference:
            raise Invalid(Problem(("notifications", name, "url"), "not an Apprise URL, such as slack://..."))
    change = Change("settings", "installation", row.definition, public(spec), public(spec) == row.definition)
    row.definition, row.sealed = public(spec), keyring.encrypt(revealed(spec))
    row.version = row.revision = Installation.next_version()
    row.save()
    change.record(actor, row.version)
    return change
