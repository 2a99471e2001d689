"""What people do about unknown writes and dead letters, and an agent's cancellation."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from reach_admin.errors import Conflict
from reach_admin.jobs.actions.common import LONGEST_COMMENT, finish, record_move, requeue, visible_job
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.states import NEEDS_ATTENTION, WAITING
from reach_admin.people.actor import Actor
from reach_admin.registry.specs import DAY


def may_settle(actor: Actor, job: Job) -> bool:
    return actor.has("admin", "approver", team=job.owner, connector=job.connector)


@transaction.atomic
def settle(actor: Actor, call_id: UUID | str, *, applied: bool, comment: str = "") -> Job:
    """Record what a person found out about an unknown write."""
    job = _needing(actor, call_id, "unknown")
    if applied:
        outcome = Outcome("succeeded", meta={"confidence": "partial", "settled_by": "a person"})
    else:
        outcome = Failure("not_applied", "A person found that this write was not applied.").outcome()
    finish(job, outcome, lease=None, sent_at=job.sent_at if applied else None)
    record_move(actor, job, "call.settled", {"comment": comment[:LONGEST_COMMENT]})
    return job


@transaction.atomic
def retry(actor: Actor, call_id: UUID | str, comment: str = "") -> Job:
    """Send it again under the same id. For an unknown write, the person vouches that this is safe."""
    job = _needing(actor, call_id, *NEEDS_ATTENTION)
    if not job.request:
        raise Conflict("This call's arguments have been erased, so it cannot run again.")
    requeue(job, attempts=0, sent_at=None, expires_at=timezone.now() + timedelta(seconds=DAY))
    record_move(actor, job, "call.retried", {"comment": comment[:LONGEST_COMMENT]})
    return job


@transaction.atomic
def discard(actor: Actor, call_id: UUID | str, comment: str = "") -> Job:
    job = _needing(actor, call_id, "dead")
    finish(job, Failure("cancelled", "It ran out of attempts, and a person discarded it.").outcome())
    record_move(actor, job, "call.discarded", {"comment": comment[:LONGEST_COMMENT]})
    return job


@transaction.atomic
def cancel(agent: Actor, call_id: UUID | str) -> Job:
    """Raises Conflict once the call has started, or may have been sent."""
    job = Job.objects.select_for_update().get(id=call_id, agent=agent.name)
    if job.state == "cancelled":
        return job
    if job.state not in WAITING or job.sent_at:
        state = "may already have been applied" if job.state in WAITING else f"is already {job.state}"
        raise Conflict(f"This call {state}, so it cannot be cancelled.")
    finish(job, Failure("cancelled", "The agent cancelled this call. It did not run.").outcome())
    record_move(agent, job, "call.cancelled")
    return job


def _needing(actor: Actor, call_id: UUID | str, *states: str) -> Job:
    job = visible_job(actor, call_id, lock=True)
    if not may_settle(actor, job):
        actor.require("admin", "approver", team=job.owner, connector=job.connector)
    if job.state not in states:
        raise Conflict(f"This call is {job.state}, not {' or '.join(states)}.")
    return job
