"""What the ledger says of jobs that the caller has already found a person may see."""

from connectors import JsonObject
from reach_admin.audit.models import LedgerEntry
from reach_admin.jobs.models import Job

MOST_STEPS = 30
_EVENTS = {
    "call.held": "{actor} asked",
    "call.returned": "It came back for approval",
    "approval.granted": "{actor} approved",
    "approval.rejected": "{actor} rejected",
    "approval.edited": "{actor} edited the arguments",
    "call.intent": "It was sent",
    "call.settled": "{actor} settled it",
    "call.retried": "{actor} retried it",
    "call.discarded": "{actor} discarded it",
    "call.cancelled": "{actor} cancelled it",
}


def steps(job: Job) -> list[JsonObject]:
    entries = LedgerEntry.objects.filter(call_id=job.id, event__in=_EVENTS).select_related("body")
    return [
        {
            "at": entry.at,
            "words": _EVENTS[entry.event].format(actor=entry.actor),
            "comment": _body(entry).get("comment"),
        }
        for entry in entries.order_by("-id")[:MOST_STEPS]
    ][::-1]


def _body(entry: LedgerEntry) -> JsonObject:
    """Empty once it has been erased."""
    return entry.body.redacted if hasattr(entry, "body") else {}
