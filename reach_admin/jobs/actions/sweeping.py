"""Finds what time, a lost message or a dead process left behind. Several sweeps at once are harmless."""

from collections.abc import Callable

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from reach_admin.jobs import waits
from reach_admin.jobs.actions.common import finish, record_move
from reach_admin.jobs.models import Job, Notice
from reach_admin.jobs.outcomes import Failure
from reach_admin.jobs.states import OPEN, WAITING
from reach_admin.people.actor import Actor

BATCH = 50


def sweep() -> None:
    _each(Q(state="running", lease_until__lt=Now()), _recover)
    _each(Q(state__in=WAITING, expires_at__lte=Now()), _expire)
    _each(Q(remind_at__lte=Now()), _remind)


def doubt_unfinished_writes() -> None:
    """For a restored database: any of these may have been approved or retried since the backup was made."""
    _each(Q(state__in=(*OPEN, "dead"), effect="write"), _doubt)


def _each(due: Q, handle: Callable[[Job], None]) -> None:
    found = BATCH
    while found == BATCH:
        with transaction.atomic():
            jobs = list(Job.objects.filter(due).select_for_update(skip_locked=True)[:BATCH])
            for job in jobs:
                handle(job)
        found = len(jobs)


def _recover(job: Job) -> None:
    if job.sent_at and not job.recoverable:
        # The lease's token stays, so that a holder that was only slow can still report the true outcome.
        finish(job, _interrupted().as_unknown().outcome())
    else:
        # The write could have left at any time until the lease ran out, so its settle time starts now.
        now = timezone.now()
        job.move("queued", run_at=now, waiting_for="a worker", lease=None, sent_at=job.sent_at and now)
    record_move(Actor.system(), job, "call.recovered")


def _expire(job: Job) -> None:
    if job.sent_at:
        failure = Failure("interrupted", "The call expired before its outcome could be found.").as_unknown()
    else:
        cause = waits.causes([job])[job.id]
        failure = Failure("expired", f"This call expired while waiting for {cause}. It did not run.")
    finish(job, failure.outcome())
    record_move(Actor.system(), job, "call.expired")


def _doubt(job: Job) -> None:
    failure = Failure("interrupted", "It was unfinished in the backup that the gateway was restored from.")
    finish(job, failure.as_unknown().outcome(), lease=None)
    record_move(Actor.system(), job, "call.recovered")


def _remind(job: Job) -> None:
    Job.objects.filter(id=job.id).update(remind_at=None)
    Notice.objects.create(job_id=job.id, event="reminder")


def _interrupted() -> Failure:
    return Failure("interrupted", "The gateway stopped before it could record the outcome.", stage="execute")
