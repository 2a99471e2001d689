"""A call in one sentence, from its operation's `summary`."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q

from connectors import InvalidArguments, Json, JsonObject, jsontext, placeholders
from reach_admin.audit.models import LedgerEntry
from reach_admin.jobs.models import Job
from reach_admin.registry.models import Operation

LONGEST_VALUE = 300


def filled(template: str, payload: JsonObject) -> str:
    def shortened(value: Json) -> str:
        text = jsontext.as_text(value)
        return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…"

    values = {}
    for name in placeholders.names(template):
        try:
            values[name] = placeholders.lookup(name, payload)
        except InvalidArguments:
            values[name] = "(not given)"
    return placeholders.fill(template, values, shortened)


def reviews(jobs: Sequence[Job]) -> dict[UUID, JsonObject]:
    """Each job's review. One that was never held has none, so its summaries and redacted arguments are
    worked out here, which spares every write the cost."""
    unheld = [job for job in jobs if not job.review]
    templates, recorded = _templates(unheld), _first_bodies(unheld)

    def summarised(job: Job, holder: JsonObject) -> JsonObject:
        template, payload = templates.get((job.connector, job.operation)), holder.get("payload")
        summary = filled(template, payload) if template and isinstance(payload, dict) else None
        return {"summary": summary, "payload": payload, "reason": holder.get("reason")}

    return {
        job.id: job.review
        or {**summarised(job, job.request), "redacted": summarised(job, recorded.get(job.id, {}))}
        for job in jobs
    }


def _templates(jobs: Sequence[Job]) -> dict[tuple[str, str], str | None]:
    named = Q(pk__in=[])
    for connector, operation in {(job.connector, job.operation) for job in jobs}:
        named |= Q(connector=connector, name=operation)
    rows = Operation.objects.filter(named)
    return {
        (one, name): (spec or {}).get("summary")
        for one, name, spec in rows.values_list("connector", "name", "definition")
    }


def _first_bodies(jobs: Sequence[Job]) -> dict[UUID | None, JsonObject]:
    """An entry whose body has been erased is left out."""
    entries = LedgerEntry.objects.filter(call_id__in=[job.id for job in jobs]).select_related("body")
    firsts = entries.order_by("call_id", "id").distinct("call_id")
    return {entry.call_id: entry.body.redacted for entry in firsts if hasattr(entry, "body")}
