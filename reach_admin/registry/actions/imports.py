"""Operations that come from a source: an OpenAPI document, an MCP server or gRPC reflection.

An operation's row is in one of three states. Offered: it has a `definition` and no `proposal`. Waiting: it
has a `proposal`, and no agent is offered it. Left out: an admin passed it over, and it has only `imported`.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from django.db import transaction

from connectors import DriverError, Json, JsonObject, jsontext
from reach_admin.audit.recording import record
from reach_admin.errors import Invalid
from reach_admin.people.actor import Actor
from reach_admin.registry import checks
from reach_admin.registry.actions.connectors import administered, publish
from reach_admin.registry.catalog import Listing, Tool, listings
from reach_admin.registry.changes import Change, check_revision, differences
from reach_admin.registry.models import Connector, Installation, Operation

_UNORDERED = ("required", "enum", "tags", "type")


@dataclass(frozen=True)
class Proposal:
    name: str
    change: Literal["added", "changed", "dropped"]
    differences: list[JsonObject] = field(default_factory=list)
    """Between what the source said when it was last accepted and what it says now."""

    @classmethod
    def of(cls, row: Operation) -> Proposal:
        if row.definition is None:
            return cls(row.name, "added")
        if not row.proposal:
            return cls(row.name, "dropped")
        found = differences(_normal(row.imported or row.definition), _normal(row.proposal))
        return cls(row.name, "changed", list(found))


@dataclass
class ImportReport:
    offered: list[str] = field(default_factory=list)
    """By this import, at once."""
    waiting: list[Proposal] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """What could not be imported, and why."""
    passed_over: list[str] = field(default_factory=list)
    """What an admin chose not to offer."""
    revision: int = 0


def is_left_out(row: Operation) -> bool:
    return bool(row.imported) and row.definition is None and row.proposal is None


def proposals(connector: Connector) -> list[Proposal]:
    return [Proposal.of(row) for row in connector.operations.filter(proposal__isnull=False)]


@transaction.atomic
def import_operations(
    actor: Actor, connector: str, found: dict[str, JsonObject], *, picked: Collection[str] | None = None
) -> ImportReport:
    """An admin's first import offers its operations, or the picked ones, at once. Others only propose."""
    Installation.locked()
    row = administered(actor, connector)
    report = ImportReport()
    usable = _usable(listings([connector])[connector], found, report)
    stored = {one.name: one for one in row.operations.all()}
    new = [Operation(connector=row, name=name) for name in usable if name not in stored]
    unattended, linked = actor.kind == "system", any(one.imported for one in stored.values())
    before = None if stored or unattended else row.document()
    for one in new:
        if before is not None and (picked is None or one.name in picked):
            one.definition = one.imported = usable[one.name]
            report.offered.append(one.name)
        elif before is not None or (unattended and not linked):
            one.imported = usable[one.name]
        else:
            one.proposal = usable[one.name]
    Operation.objects.bulk_create(new, batch_size=500)
    moved = [*(one for one in stored.values() if _follow(one, usable.get(one.name))), *new]
    if report.offered:
        publish(actor, row, Change("connector", connector, before, row.document()))
    elif moved:
        _record_proposals(actor, row, moved)
    report.passed_over = [one.name for one in (*stored.values(), *new) if is_left_out(one)]
    report.waiting, report.revision = proposals(row), row.revision
    return report


@transaction.atomic
def accept_operations(
    actor: Actor, connector: str, names: Collection[str] | None = None, *, revision: int | None = None
) -> list[Proposal]:
    """Take what the source now says of these operations, or of all that wait, keeping the admin's edits.

    Naming one that was left out offers it after all.
    """
    row = _locked(actor, connector, revision)
    before = row.document()
    chosen = _open_rows(row, names)
    accepted = [Proposal.of(one) for one in chosen]
    for one in chosen:
        source = one.imported if one.proposal is None else one.proposal
        if source:
            base = one.imported or one.definition
            one.definition = _merged(base, one.definition, source) if base and one.definition else source
            one.imported, one.proposal = source, None
        else:
            one.definition = one.imported = one.proposal = None
        one.save()
    if chosen:
        checks.check_operations(listings([connector])[connector])
        publish(actor, row, Change("connector", connector, before, row.document()))
    return accepted


@transaction.atomic
def leave_out_operations(
    actor: Actor, connector: str, names: Collection[str], *, revision: int | None = None
) -> None:
    """Offer these waiting operations to nobody, and stop asking about them."""
    row = _locked(actor, connector, revision)
    before = row.document()
    chosen = [one for one in _open_rows(row, names) if one.proposal is not None]
    for one in chosen:
        one.definition, one.imported, one.proposal = None, one.proposal or None, None
        one.save()
    if not chosen:
        return
    checks.check_operations(listings([connector])[connector])
    row.revision = Installation.next_version()
    row.save()
    changes = Change("connector", connector, before, row.document()).differences()
    _record(actor, row, "import.left_out", {"operations": [one.name for one in chosen], "changes": changes})


def _locked(actor: Actor, connector: str, revision: int | None) -> Connector:
    Installation.locked()
    row = administered(actor, connector)
    check_revision(row.revision, revision)
    return row


def _open_rows(row: Connector, names: Collection[str] | None) -> list[Operation]:
    if names is None:
        return list(row.operations.filter(proposal__isnull=False))
    named = row.operations.filter(name__in=names)
    found = [one for one in named if one.proposal is not None or is_left_out(one)]
    if unknown := set(names) - {one.name for one in found}:
        raise Invalid(f"Nothing waits to be accepted for: {', '.join(sorted(unknown))}.")
    return found


def _usable(listing: Listing, found: dict[str, JsonObject], report: ImportReport) -> dict[str, JsonObject]:
    driver, usable = listing.build_driver(), {}
    for name, definition in found.items():
        try:
            tool = Tool(listing, name, definition)
            _ = tool.arguments
            driver.check(tool.operation)
            if b"\\u0000" in jsontext.dumps(definition).replace(b"\\\\", b""):
                raise ValueError("it holds a NUL character")
            usable[name] = definition
        except (Invalid, ValueError, DriverError) as error:
            report.skipped.append((name, str(error)))
    return usable


def _follow(one: Operation, found: JsonObject | None) -> bool:
    """Bring the row up to date with its source. Returns whether that changed it."""
    imported, proposal = one.imported, one.proposal
    if one.definition is None and proposal is None and (imported or not found):
        imported = found
    elif one.definition is None:
        # A row with nothing left in it stays, so that a later import is never taken for the first.
        imported, proposal = None, found
    elif imported is None:
        # Written by hand or applied from an export, so all that differs from the source is an edit.
        imported, proposal = found, None
    else:
        proposal = None if _same(found, imported) else found or {}
    moved = not (_same(proposal, one.proposal) and _same(imported, one.imported))
    if moved:
        one.imported, one.proposal = imported, proposal
        one.save()
    return moved


def _record_proposals(actor: Actor, row: Connector, moved: list[Operation]) -> None:
    row.revision = Installation.next_version()
    row.save()
    waiting = [Proposal.of(one) for one in moved if one.proposal is not None]
    body: JsonObject = {
        "added": [one.name for one in waiting if one.change == "added"],
        "changed": {one.name: one.differences for one in waiting if one.change == "changed"},
        "dropped": [one.name for one in waiting if one.change == "dropped"],
        "left_out": [one.name for one in moved if is_left_out(one)],
        "in_step": [one.name for one in moved if one.definition and one.proposal is None],
    }
    _record(actor, row, "import.proposed", body)


def _record(actor: Actor, row: Connector, event: str, body: JsonObject) -> None:
    record(actor, event, body, subject=row.name, connector=row.name, team=row.team.name, config=row.revision)


def _same(one: Json, other: Json) -> bool:
    return bool(one == other or _normal(one) == _normal(other))


def _normal(value: Json, key: str = "") -> Json:
    """With the lists that are really sets in order, since their order follows the document's keys."""
    if isinstance(value, dict):
        return {name: _normal(item, name) for name, item in value.items()}
    if isinstance(value, list):
        items = [_normal(item) for item in value]
        return sorted(items, key=repr) if key in _UNORDERED else items
    return value


def _merged(base: JsonObject, edited: JsonObject, proposed: JsonObject) -> JsonObject:
    merged: JsonObject = {}
    for name in {**proposed, **edited}:
        old, mine, new = (side.get(name) for side in (base, edited, proposed))
        if isinstance(old, dict) and isinstance(mine, dict) and isinstance(new, dict):
            merged[name] = _merged(old, mine, new)
        elif (
            name in _UNORDERED and isinstance(old, list) and isinstance(mine, list) and isinstance(new, list)
        ):
            kept = [item for item in new if item in mine or item not in old]
            merged[name] = kept + [item for item in mine if item not in old and item not in new]
        elif name in (source := proposed if old == mine else edited):
            merged[name] = source[name]
    return merged
