"""Removing what the ledger itself holds of calls. Facts stay, and so every proof still holds."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db import transaction

from connectors import Json, JsonObject
from reach_admin.audit import terms
from reach_admin.audit.models import Body, LedgerEntry
from reach_admin.audit.proof import bulk
from reach_admin.audit.proof.models import Leaf, Progress
from reach_admin.audit.proof.removals import EXPIRED, Positions
from reach_admin.audit.recording import record
from reach_admin.people.actor import Actor

BATCH = 2000
# Who approved is a fact, so a call can still be found by it.
_FORGET_TERMS = """
    UPDATE reach_call SET terms = ARRAY(SELECT term FROM unnest(terms) term WHERE starts_with(term, %s))
    WHERE id = ANY(%s) AND cardinality(terms) > 0"""


@transaction.atomic
def erase_bodies(
    actor: Actor, event: str, entry_ids: Collection[int], body: JsonObject | None = None, **facts: Json
) -> int:
    """Of those that are sealed: the record names them by position. Returns how many there were."""
    present = list(Body.objects.filter(entry_id__in=entry_ids).values_list("entry_id", flat=True))
    positions = dict(Leaf.objects.filter(entry_id__in=present).values_list("entry_id", "position"))
    Body.objects.filter(entry_id__in=positions).delete()
    if positions or event != EXPIRED:
        erased = Positions.of(positions.values()).ranges()
        record(actor, event, body, count=len(positions), erased=erased, **facts)
    return len(positions)


def forget_terms(call_ids: Collection[UUID]) -> None:
    with bulk.cursor() as cursor:
        cursor.execute(_FORGET_TERMS, [terms.exact("approver", ""), list(call_ids)])


def expire_batch(actor: Actor, before: datetime) -> set[UUID] | None:
    """In the caller's transaction. Returns the calls that lost a body, or None once nothing more is due."""
    progress, _ = Progress.objects.select_for_update().get_or_create(name="expiry")
    leaves = Leaf.objects.filter(position__gte=progress.position).order_by("position")[:BATCH]
    positions = dict(leaves.values_list("entry_id", "position"))
    of_calls = LedgerEntry.objects.filter(id__in=positions, call_id__isnull=False)
    entries = list(of_calls.values_list("id", "at", "call_id"))
    too_new = (positions[entry_id] for entry_id, at, _ in entries if at >= before)
    end = min(too_new, default=progress.position + len(positions))
    if end == progress.position:
        return None
    due = {entry_id: call_id for entry_id, _, call_id in entries if positions[entry_id] < end}
    erase_bodies(actor, EXPIRED, due, before=before.isoformat())
    forget_terms(set(due.values()))
    progress.position = end
    progress.save()
    return set(due.values())
