"""Operations that come from a source: an OpenAPI document, an MCP server or gRPC reflection."""

from collections.abc import Collection
from dataclasses import dataclass, field

from django.db import transaction

from connectors import JsonObject
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import Actor
from reach_admin.registry import checks
from reach_admin.registry.actions.connectors import administered, publish
from reach_admin.registry.catalog import Listing, Tool, listings
from reach_admin.registry.changes import Change, differences
from reach_admin.registry.models import Installation, Operation


@dataclass
class ImportReport:
    offered: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    changed: dict[str, list[JsonObject]] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    """These three wait for an admin."""
    skipped: list[tuple[str, str]] = field(default_factory=list)


@transaction.atomic
def import_operations(
    actor: Actor, connector: str, found: dict[str, JsonObject], *, picked: Collection[str] | None = None
) -> ImportReport:
    """The first import offers its operations (or the picked ones) at once. Later ones only propose."""
    Installation.locked()
    row = administered(actor, connector)
    report = ImportReport()
    usable = _usable(listings([connector])[connector], found, report)
    before = row.document()
    stored = {one.name: one for one in row.operations.all()}
    first = not stored
    new = [Operation(connector=row, name=name) for name in usable if name not in stored]
    for one in new:
        if first and (picked is None or one.name in picked):
            one.definition = one.imported = usable[one.name]
            report.offered.append(one.name)
        else:
            one.proposal = usable[one.name]
            report.added.append(one.name)
    Operation.objects.bulk_create(new, batch_size=500)
    moved = [name for name, one in stored.items() if _propose(one, usable.get(name), report)]
    if report.offered:
        publish(actor, row, Change("connector", connector, before, row.document()))
    elif new or moved:
        row.revision = Installation.next_version()
        row.save()
        body = {"added": report.added, "changed": report.changed, "dropped": report.dropped}
        record(actor, "import.proposed", body, subject=connector, connector=connector, team=row.team.name)
    return report


@transaction.atomic
def accept_operations(
    actor: Actor, connector: str, names: Collection[str] | None = None, *, revision: int | None = None
) -> list[str]:
    """Accept what the source now says of these operations, or of all, keeping the admin's edits."""
    Installation.locked()
    row = administered(actor, connector)
    if revision is not None and revision != row.revision:
        raise Conflict("The connector has changed since you looked at it.")
    before = row.document()
    waiting = {one.name: one for one in row.operations.filter(proposal__isnull=False)}
    if unknown := set(names or ()) - set(waiting):
        raise Invalid(f"Nothing waits to be accepted for: {', '.join(sorted(unknown))}.")
    accepted = list(waiting if names is None else names)
    for one in (waiting[name] for name in accepted):
        if one.proposal:
            one.definition = _merged(one.imported or {}, one.definition or {}, one.proposal)
            one.imported, one.proposal = one.proposal, None
            one.save()
        else:
            one.delete()
    if accepted:
        checks.check_operations(listings([connector])[connector])
        publish(actor, row, Change("connector", connector, before, row.document()))
    return accepted


def _usable(listing: Listing, found: dict[str, JsonObject], report: ImportReport) -> dict[str, JsonObject]:
    driver, usable = listing.build_driver(), {}
    for name, definition in found.items():
        try:
            tool = Tool(listing, name, definition)
            _ = tool.arguments
            driver.check(tool.operation)
            usable[name] = definition
        except (Invalid, ValueError) as error:
            report.skipped.append((name, str(error)))
    return usable


def _propose(one: Operation, found: JsonObject | None, report: ImportReport) -> bool:
    """Returns whether the row changed."""
    earlier = one.proposal
    if found is None:
        if one.definition is None:
            one.delete()
            return True
        if one.imported is not None:
            one.proposal = {}
            report.dropped.append(one.name)
    elif one.definition is None:
        one.proposal = found
        report.added.append(one.name)
    elif one.imported is None:
        # Written by hand or applied from an export, so all that differs from the source is an edit.
        one.imported = found
        one.save()
    elif found == one.imported:
        one.proposal = None
    else:
        one.proposal = found
        report.changed[one.name] = list(differences(one.imported, found))
    if one.proposal != earlier:
        one.save()
    return bool(one.proposal != earlier)


def _merged(base: JsonObject, edited: JsonObject, proposed: JsonObject) -> JsonObject:
    merged = {}
    for name in {**proposed, **edited}:
        sides = [side.get(name) for side in (base, edited, proposed)]
        if all(isinstance(side, dict) for side in sides):
            merged[name] = _merged(base[name], edited[name], proposed[name])
        elif name in (source := proposed if sides[0] == sides[1] else edited):
            merged[name] = source[name]
    return merged
