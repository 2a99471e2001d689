"""Evidence for a call, a trace or a search: entries with their proofs, for an outsider to check offline."""

from collections.abc import Iterable, Iterator
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit import export, reading, search
from reach_admin.audit.filters import Filters
from reach_admin.audit.models import Body, Call, LedgerEntry
from reach_admin.audit.proof import bundles, sealing
from reach_admin.audit.proof.models import Leaf, Log
from reach_admin.audit.proof.removals import Removals
from reach_admin.audit.proof.tree import UNPROVABLE, Tree
from reach_admin.errors import Conflict, NotFound
from reach_admin.people.actor import Actor

BATCH = 500


def of_call(actor: Actor, call_id: UUID | str) -> Iterator[bytes]:
    """With the calls that were made for it, such as its preview or a flow's steps."""
    call = search.visible_call(actor, call_id)
    children = Q(trace_id=call.trace_id, parent_id=call.id) if call.trace_id else Q()
    calls = Call.objects.visible_to(actor).filter(Q(id=call.id) | children).only("id")
    return _exported(actor, {"call_id": str(call.id)}, [list(calls)])


def of_trace(actor: Actor, trace_id: UUID | str) -> Iterator[bytes]:
    return of_search(actor, Filters.parse({"trace_id": trace_id, "internal": True}))


def of_search(actor: Actor, filters: Filters) -> Iterator[bytes]:
    if not search.calls(actor, filters, limit=1).calls:
        raise NotFound("No call that you may read matches.")
    return _exported(actor, filters.given(), search.each(actor, filters, BATCH))


def download(lines: Iterator[bytes]) -> StreamingHttpResponse:
    return export.attachment("evidence", "jsonl", lines)


def bundle(about: JsonObject, batches: Iterable[QuerySet[LedgerEntry]]) -> Iterator[bytes]:
    """For entries that the reader may see. Those that commit from now on are left out."""
    sealing.checkpoint()
    log = Log.objects.get()
    tree, removals = Tree(log.head()), Removals()
    entries = (one for batch in batches for one in _proven(batch, tree, removals))
    return bundles.write({**about, "at": timezone.now()}, log.checkpoint, entries, log.signers())


def _exported(actor: Actor, asked: JsonObject, batches: Iterable[list[Call]]) -> Iterator[bytes]:
    export.record_export(actor, "evidence", asked)
    entries = (reading.of_calls(call.id for call in calls) for calls in batches)
    return bundle({"filters": asked, "by": actor.name}, entries)


def _proven(entries: QuerySet[LedgerEntry], tree: Tree, removals: Removals) -> Iterator[bundles.Proven]:
    records = {one.id: one for one in reading.records(entries)}
    leaves = Leaf.objects.filter(entry_id__in=records, position__lt=tree.head.size)
    for position, entry_id in sorted(leaves.values_list("position", "entry_id")):
        found = records[entry_id]
        body = found.body_text
        if body is None and found.body_bytes is not None:
            body = Body.objects.filter(pk=entry_id).values_list("text", flat=True).first()
        entry = bundles.Proven(position, found.facts_text, body, tree.inclusion(position))
        # The closing signature will vouch for this line, and for its body being absent.
        lost = body is None and not removals.excuses_body(position)
        if flaw := "has lost its body" if lost else entry.flaw(tree.head):
            raise Conflict(f"Entry {entry_id} {flaw}. {UNPROVABLE}")
        yield entry
