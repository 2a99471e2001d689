"""The ledger in leaf order. Positions have no gaps and never change, so a cursor skips nothing."""

from dataclasses import dataclass

from django.db.models import F, Func, IntegerField

from connectors import JsonObject, jsontext
from reach_admin.audit.models import Body, LedgerEntry
from reach_admin.audit.proof.models import Leaf, Log
from reach_admin.errors import Invalid
from reach_admin.people.actor import Actor

MOST_BODY_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Item:
    position: int
    id: int
    facts: JsonObject
    body: JsonObject | None
    """Redacted. None if it is erased, or was not asked for."""


@dataclass(frozen=True)
class Batch:
    items: list[Item]
    cursor: int
    """Where to go on. Store it once the items are dealt with."""
    more: bool


def end() -> int:
    """The cursor of a reader that wants only what is sealed from now on."""
    return Log.objects.values_list("size", flat=True).get()


def read(actor: Actor, cursor: int = 0, limit: int = 1000, *, bodies: bool = True) -> Batch:
    """What the actor may see of the next `limit` entries: perhaps nothing, though there is `more`."""
    size = end()
    if not 0 <= cursor <= size:
        raise Invalid(f"The cursor {cursor} is not in this ledger, which has {size} sealed entries.")
    stop = min(size, cursor + limit)
    leaves = Leaf.objects.filter(position__gte=cursor, position__lt=stop).order_by("position")
    positions = dict(leaves.values_list("entry_id", "position"))
    visible = LedgerEntry.objects.visible_to(actor).filter(id__in=positions)
    facts = dict(visible.values_list("id", "facts"))
    ids = [entry_id for entry_id in positions if entry_id in facts]
    texts: dict[int, JsonObject] = {}
    if bodies:
        fitting = _fitting(ids)
        stop, ids = positions[ids[fitting]] if fitting < len(ids) else stop, ids[:fitting]
        texts = {
            body.entry_id: body.redacted for body in Body.objects.filter(entry_id__in=ids).defer("exact")
        }
    items = [Item(positions[one], one, jsontext.loads(facts[one].encode()), texts.get(one)) for one in ids]
    return Batch(items, stop, stop < size)


def _fitting(ids: list[int]) -> int:
    """How many of these entries' bodies one batch has room for."""
    length = Func(F("text"), function="octet_length", output_field=IntegerField())
    lengths, total = dict(Body.objects.filter(entry_id__in=ids).values_list("entry_id", length)), 0
    for taken, entry_id in enumerate(ids):
        if total > MOST_BODY_BYTES:
            return taken
        total += lengths.get(entry_id, 0)
    return len(ids)
