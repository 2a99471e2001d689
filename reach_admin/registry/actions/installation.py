import subprocess
import sys
from urllib.parse import urlsplit

from django.db import transaction

from connectors import HostAccess, JsonObject
from reach_admin import keyring
from reach_admin.audit.policy import Checkpoints
from reach_admin.errors import Conflict, Invalid, Problem
from reach_admin.people.actor import Actor
from reach_admin.registry import checks
from reach_admin.registry.changes import Change
from reach_admin.registry.installation import Channel, InstallationSpec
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
    # Unlike a connector, the settings exist at revision 0.
    if revision not in (None, row.revision):
        raise Conflict("Someone else has changed the settings since you opened them.")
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
        if revealed(channel) != stored.get("notifications", {}).get(name):
            _check_channel(actor, name, channel)
    if revealed(spec.audit) != stored.get("audit", {}):
        _check_checkpoints(actor, spec.audit.checkpoints)
    change = Change("settings", "installation", row.definition, public(spec), public(spec) == row.definition)
    row.definition, row.sealed = public(spec), keyring.encrypt(revealed(spec))
    row.version = row.revision = Installation.next_version()
    row.save()
    change.record(actor, row.version)
    return change


def _check_channel(actor: Actor, name: str, channel: Channel) -> None:
    if channel.webhook:
        address = HostAccess("address", urlsplit(channel.webhook).hostname or "")
        checks.needs_own_machine(actor, [address], "notifications", name, "webhook")
    if channel.url and channel.url.source == "secret" and _apprise_refuses(channel.url.reference):
        cause = "not an Apprise URL, such as slack://TOKEN_A/TOKEN_B/TOKEN_C, or one with a part missing"
        raise Invalid(Problem(("notifications", name, "url"), cause))


def _check_checkpoints(actor: Actor, checkpoints: Checkpoints) -> None:
    if checkpoints.webhook:
        address = HostAccess("address", urlsplit(checkpoints.webhook).hostname or "")
        checks.needs_own_machine(actor, [address], "audit", "checkpoints", "webhook")
    if checkpoints.file:
        checks.needs_own_machine(
            actor, [HostAccess("path", checkpoints.file)], "audit", "checkpoints", "file"
        )


def _apprise_refuses(url: str) -> bool:
    # In a process of its own, because Apprise's plugins would stay in a web worker's memory for good.
    program = "import sys, apprise; print(apprise.Apprise().add(sys.stdin.buffer.read().decode()))"
    asked = subprocess.run([sys.executable, "-P", "-c", program], input=url.encode(), capture_output=True)
    return asked.stdout.strip() == b"False"
