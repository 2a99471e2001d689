"""Each button, and the action behind it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from reach_admin.errors import ActionError, Conflict
from reach_admin.gateway import approving
from reach_admin.jobs.actions import deciding, settling
from reach_admin.jobs.actions.common import visible_job
from reach_admin.jobs.models import Job
from reach_admin.people.actor import Actor


class Decision(NamedTuple):
    take: Callable[[Actor, UUID, str, str], Job]
    """Given the call's id, the version that the person read, and their comment."""
    done: str


def version(job: Job) -> str:
    """What a decision is taken on. Others' votes do not change it."""
    return str(job.digest) if job.state == "pending_approval" else f"{job.updated_at:%Y%m%d%H%M%S%f}"


def _reject(actor: Actor, call_id: UUID, _: str, comment: str) -> Job:
    return deciding.reject(actor, call_id, comment)


@transaction.atomic
def _settling(action: Callable[..., Job], actor: Actor, call_id: UUID, read: str, comment: str) -> Job:
    # Otherwise a page left open could resend a write that someone else has retried since.
    if version(visible_job(actor, call_id, lock=True)) != read:
        raise Conflict("This call has moved on since you read it. Read it again.")
    return action(actor, call_id, comment=comment)


_DECISIONS = {
    "approve": Decision(approving.approve, "Approved"),
    "reject": Decision(_reject, "Rejected"),
    "applied": Decision(partial(_settling, partial(settling.settle, applied=True)), "Settled"),
    "not_applied": Decision(partial(_settling, partial(settling.settle, applied=False)), "Settled"),
    "retry": Decision(partial(_settling, settling.retry), "Requeued"),
    "discard": Decision(partial(_settling, settling.discard), "Discarded"),
}


def named(name: str | None) -> Decision:
    if name not in _DECISIONS:
        raise ActionError(f"The decision must be one of {', '.join(_DECISIONS)}.")
    return _DECISIONS[name]
