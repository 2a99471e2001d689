"""Ending a flow from outside, and with it the steps that wait."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from reach_admin.audit.models import Call as RecordedCall
from reach_admin.errors import Conflict
from reach_admin.gateway.flows.progress import UNSETTLED, Progress
from reach_admin.gateway.models import FlowRun
from reach_admin.jobs.actions import settling
from reach_admin.jobs.actions.common import finish, record_move
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure
from reach_admin.jobs.states import OPEN, WAITING
from reach_admin.people.actor import Actor

# Ahead of the sweep of jobs, which knows nothing of steps and could only call the flow `unknown`.
EXPIRES_EARLY_BY = timedelta(seconds=3)


@transaction.atomic
def cancel(agent: Actor, call_id: UUID | str) -> Job:
    """Any job of the agent's. Raises Conflict for a flow with a write that is on its way."""
    job = Job.objects.select_for_update().get(id=call_id, agent=agent.name)
    run = FlowRun.objects.filter(call_id=job.id).first()
    if run is None or job.state not in WAITING:
        return settling.cancel(agent, call_id)
    failure = Failure("cancelled", "The agent cancelled this flow.")
    progress = wind_up(agent, job.id, Progress.unsealed(run.sealed))
    if progress.explain(failure):
        raise Conflict("A step of this flow is running. The flow can be cancelled when it next waits.")
    _end(job, failure, progress)
    record_move(agent, job, "call.cancelled")
    return job


@transaction.atomic
def wind_up(actor: Actor, flow_id: UUID | str, progress: Progress) -> Progress:
    """Cancel the steps that have not been sent, and bring the others' statuses up to date."""
    calls = progress.calls(*UNSETTLED)
    _cancel_steps(actor, flow_id, list(calls.values()))
    recorded = RecordedCall.objects.filter(id__in=calls.values()).values_list("id", "status")
    statuses = {str(call_id): status for call_id, status in recorded}
    for name, call_id in calls.items():
        if call_id in statuses:
            progress.steps[name].status = statuses[call_id]
        else:
            del progress.steps[name]
    return progress


def tend() -> None:
    """Expire parked flows, and clear up after those that have ended in any way."""
    runs = FlowRun.objects.values("call_id")
    due = Q(state__in=WAITING, expires_at__lte=Now() + EXPIRES_EARLY_BY)
    for call_id in Job.objects.filter(due, id__in=runs).values_list("id", flat=True):
        _expire(call_id, due)
    job = Job.objects.filter(id=OuterRef("call_id"))
    for run in (
        FlowRun.objects.filter(~Exists(job.filter(state__in=OPEN))).exclude(waiting_on=[]).defer("sealed")
    ):
        with transaction.atomic():
            _cancel_steps(Actor.system(), run.call_id, run.waiting_on)
            FlowRun.objects.filter(call_id=run.call_id).update(waiting_on=[])
    # A person can resume an unknown flow once its step is settled.
    FlowRun.objects.filter(~Exists(job.filter(state__in=UNSETTLED)), waiting_on=[]).delete()


@transaction.atomic
def _expire(call_id: UUID, due: Q) -> None:
    job = Job.objects.select_for_update(skip_locked=True).filter(due, id=call_id).first()
    run = FlowRun.objects.filter(call_id=call_id).first()
    if job and run:
        failure = Failure("expired", f"This flow expired while waiting for {job.waiting_for}.")
        progress = wind_up(Actor.system(), job.id, Progress.unsealed(run.sealed))
        if progress.explain(failure):
            finish(job, failure.as_unknown().outcome())
        else:
            _end(job, failure, progress)
        record_move(Actor.system(), job, "call.expired")


def _end(job: Job, failure: Failure, progress: Progress) -> None:
    """Its charges go back to their budgets only if it wrote nothing."""
    charges = None if progress.has_written("succeeded") else job.charges
    finish(job, failure.outcome(), sent_at=None, charges=charges)


def _cancel_steps(actor: Actor, flow_id: UUID | str, calls: list[str] | list[UUID]) -> None:
    waiting = Job.objects.filter(id__in=calls, parent_id=flow_id, state__in=WAITING, sent_at=None)
    for step in waiting.select_for_update().order_by("id"):
        finish(step, Failure("cancelled", "This step's flow has ended. The step did not run.").outcome())
        record_move(actor, step, "call.cancelled")
