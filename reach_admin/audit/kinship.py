"""The calls that hold copies of one another's arguments and results."""

from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

from reach_admin.audit.models import Call, LedgerEntry

BATCH = 500


def relatives(calls: set[UUID]) -> Iterator[tuple[UUID, set[UUID]]]:
    """Each call with its family and their replays, itself among them.

    A family is a call with all that were made for it: previews, pre-checks, steps and theirs.
    """
    copies = _copies_from(calls)
    for call in sorted(calls):
        found, latest = {call}, {call}
        while latest := {copy for one in latest for copy in copies[one]} - found:
            found |= latest
        yield call, found


def _copies_from(calls: set[UUID]) -> dict[UUID, set[UUID]]:
    """For each call that these lead to: its parent, its children and its replays."""
    copies: dict[UUID, set[UUID]] = defaultdict(set)
    seen, waiting, read_traces = set(calls), list(calls), set[UUID]()
    while waiting:
        batch = [waiting.pop() for _ in range(min(BATCH, len(waiting)))]
        traces = set(Call.objects.filter(id__in=batch).values_list("trace_id", flat=True)) - read_traces
        read_traces |= traces
        children = Call.objects.filter(trace_id__in=traces, parent_id__isnull=False)
        for child, parent in children.values_list("id", "parent_id"):
            copies[child].add(parent)
            copies[parent].add(child)
        for entry in LedgerEntry.objects.filter(call_id__in=batch, event__in=["call.replayed", "call.rerun"]):
            copies[entry.call_id].add(UUID(entry.fact["new_call"]))
        new = {copy for one in batch for copy in copies[one]} - seen
        seen |= new
        waiting += new
    return copies
