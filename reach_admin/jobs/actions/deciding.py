"""Approvers' decisions."""

from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from connectors import JsonObject
from reach_admin import keyring
from reach_admin.audit import terms
from reach_admin.audit.redaction import texts_in
from reach_admin.errors import Conflict, Invalid, NotAllowed, Problem
from reach_admin.jobs import quorum
from reach_admin.jobs.actions.common import LONGEST_COMMENT, finish, record_move, requeue, visible_job
from reach_admin.jobs.models import Job, Notice, Vote
from reach_admin.jobs.outcomes import Failure
from reach_admin.people.actor import Actor


@dataclass(frozen=True)
class Amendment:
    """An approver's edit, once it has been validated and judged again."""

    payload: JsonObject
    redacted: JsonObject
    """What the ledger records: the payload before and after, and the resources."""
    review: JsonObject
    fields: JsonObject
    """The job's new digest, requirements, deciders and locks."""


def obstacle(actor: Actor, job: Job) -> str | None:
    """Why this person cannot approve the call, or None."""
    labels = eligible_labels(actor, job)
    if quorum.labels(actor).isdisjoint(job.deciders or ()):
        return f"This call is decided by {quorum.in_words(job.requirements or ())}."
    if not labels:
        return "You started this call or it is made for you, so someone else must approve it."
    return None


def eligible_labels(actor: Actor, job: Job) -> set[str]:
    people = (job.request.get(field) for field in ("started_by", "on_behalf_of"))
    interested = any(name and quorum.person_label(name) in quorum.names(actor) for name in people)
    return (quorum.own_labels(actor) if interested else quorum.labels(actor)) & set(job.deciders or ())


def pending_job(actor: Actor, call_id: UUID | str, digest: str | None, *, lock: bool = False) -> Job:
    """The job, if this person may decide it as it stands. A rejection needs no digest."""
    job = visible_job(actor, call_id, lock=lock)
    may_reject = digest is None and not quorum.labels(actor).isdisjoint(job.deciders or ())
    if job.deciders and not may_reject and (reason := obstacle(actor, job)):
        raise NotAllowed(reason)
    if job.state != "pending_approval":
        raise Conflict(f"This call is no longer waiting for approval: it is {job.state}.")
    if job.expires_at <= timezone.now():
        raise Conflict("This call has expired.")
    if digest is not None and digest != job.digest:
        raise Conflict("The request has changed since you read it. Read it again.")
    return job


@transaction.atomic
def approve(actor: Actor, call_id: UUID | str, digest: str, comment: str = "") -> Job:
    _check_comment(comment)
    job = pending_job(actor, call_id, digest, lock=True)
    votes = list(job.votes.filter(round=job.round))
    if any(vote.person == actor.name for vote in votes):
        raise Conflict("You have already approved this call. It needs someone else too.")
    votes.append(
        Vote.objects.create(
            job=job, round=job.round, person=actor.name, labels=sorted(eligible_labels(actor, job))
        )
    )
    if remaining := quorum.unmet(job.requirements or (), [vote.labels for vote in votes]):
        job.move("pending_approval", waiting_for=f"approval by {quorum.in_words(remaining)}")
    else:
        requeue(job, approved=True)
    record_move(actor, job, "approval.granted", {"comment": comment}, digest=digest)
    return job


@transaction.atomic
def reject(actor: Actor, call_id: UUID | str, comment: str = "") -> Job:
    _check_comment(comment)
    job = pending_job(actor, call_id, None, lock=True)
    message = f"An approver rejected this call: {comment}" if comment else "An approver rejected this call."
    finish(job, Failure("rejected", message, comment=comment).outcome())
    record_move(actor, job, "approval.rejected", {"comment": comment}, digest=job.digest)
    return job


@transaction.atomic
def amend(actor: Actor, call_id: UUID | str, digest: str, amendment: Amendment, comment: str = "") -> Job:
    """Replace the arguments and reset the votes. The editor approves too, unless the preview is now new."""
    _check_comment(comment)
    job = pending_job(actor, call_id, digest, lock=True)
    before, seen = job.request["payload"], job.review["basis"]
    request = {"asked": before, **job.request, "payload": amendment.payload, "edited_by": actor.name}
    sealed = {"sealed_request": keyring.encrypt(request), "sealed_review": keyring.encrypt(amendment.review)}
    waiting_for = f"approval by {quorum.in_words(amendment.fields['requirements'])}"
    job.move("pending_approval", round=job.round + 1, waiting_for=waiting_for, **sealed, **amendment.fields)
    job.request, job.review = request, amendment.review
    record_move(
        actor,
        job,
        "approval.edited",
        {**amendment.redacted, "comment": comment},
        exact={"before": before, "payload": amendment.payload},
        words=[
            *terms.words(texts_in(amendment.redacted)),
            *(terms.exact("resource", resource) for resource in amendment.redacted["resources"]),
        ],
        digest=job.digest,
    )
    if {**job.review["basis"], "payload": before} == seen and obstacle(actor, job) is None:
        job = approve(actor, call_id, amendment.fields["digest"], comment)
    if job.state == "pending_approval":
        Notice.objects.create(job_id=job.id, event=job.state)
    return job


def _check_comment(comment: str) -> None:
    if len(comment) > LONGEST_COMMENT:
        raise Invalid(Problem(("comment",), f"it may have at most {LONGEST_COMMENT} characters"))
