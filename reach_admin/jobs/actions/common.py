"""The steps that every action on a job shares."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from connectors import JsonObject
from reach_admin import keyring
from reach_admin.audit import terms
from reach_admin.audit.entries import Entry
from reach_admin.audit.recording import record_entry
from reach_admin.audit.redaction import Scrubber
from reach_admin.celery import wake
from reach_admin.errors import NotFound
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Outcome
from reach_admin.people.actor import Actor

LONGEST_COMMENT = 2000


def visible_job(actor: Actor, call_id: UUID | str, *, lock: bool = False) -> Job:
    jobs = Job.objects.visible_to(actor).filter(id=call_id)
    job = (jobs.select_for_update() if lock else jobs).first()
    if job is None:
        raise NotFound(f"There is no call {call_id} that waits or has waited for you.")
    return job


def requeue(job: Job, **fields: Any) -> None:
    job.move("queued", run_at=timezone.now(), waiting_for="a worker", lease=None, **fields)
    transaction.on_commit(wake)


def finish(job: Job, outcome: Outcome, **fields: Any) -> None:
    if outcome.error:
        outcome.error["details"].setdefault(
            "stage", "approval" if job.state == "pending_approval" else "queue"
        )
    job.move(outcome.status, sealed_reply=keyring.encrypt(outcome.envelope()), **fields)


def record_move(
    actor: Actor,
    job: Job,
    event: str,
    body: JsonObject | None = None,
    *,
    exact: JsonObject | None = None,
    words: list[str] | None = None,
    **facts: Any,
) -> None:
    error = job.outcome().error
    facts = {**job.facts(), "actor_kind": actor.kind, "status": job.state, **facts}
    found_by = [terms.exact("approver", actor.name)] if event.startswith("approval.") else []
    facts["error"] = error and error["type"]
    body = Scrubber(()).scrub(body or {})
    record_entry(Entry(event, actor.name, facts, body, exact, [*found_by, *(words or ())]))
