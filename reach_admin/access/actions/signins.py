"""Signing in and out, in the ledger. Past a cap failures are counted, so a flood cannot fill the disk."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from django.db import transaction
from django.utils import timezone

from reach_admin.access.actions.people import NOBODY
from reach_admin.audit.entries import Entry
from reach_admin.audit.recording import record, record_entry
from reach_admin.people.actor import Actor
from reach_admin.people.models import FailedSignIns, User

Cause = Literal["password", "second_factor", "passkey", "provider", "deactivated", "throttled"]
PERIOD_MINUTES = 10
RECORDED_A_PERIOD = 50
_MOST_ADDRESSES = 20


def signed_in(user: User, methods: Sequence[str], address: str) -> None:
    record_counted()
    record(
        _as(user), "person.signed_in", {"address": address}, subject=user.username, method="+".join(methods)
    )


def signed_out(user: User, address: str) -> None:
    record(_as(user), "person.signed_out", {"address": address}, subject=user.username)


def failed(cause: Cause, user: User | None, address: str, detail: str | None = None) -> None:
    """It takes a person and never a typed name, which might be a password in the wrong field."""
    record_counted()
    with transaction.atomic():
        counts = FailedSignIns.objects.select_for_update()
        period, _ = counts.get_or_create(began_at=_period_began_at(), cause=cause)
        period.count += 1
        if period.count <= RECORDED_A_PERIOD:
            facts = {"status": "denied", "error": cause, "subject": user and user.username}
            body = {"address": address, **({"detail": detail} if detail else {})}
            record_entry(Entry("person.sign_in_failed", NOBODY, facts, body))
        else:
            known = address in period.unrecorded or len(period.unrecorded) < _MOST_ADDRESSES
            source = address if known else "others"
            period.unrecorded[source] = period.unrecorded.get(source, 0) + 1
        period.save()


@transaction.atomic
def record_counted() -> None:
    """One entry for each flood whose period is over."""
    over = FailedSignIns.objects.filter(began_at__lt=_period_began_at())
    for period in over.select_for_update(skip_locked=True):
        if period.unrecorded:
            facts = {"status": "denied", "error": period.cause, "count": sum(period.unrecorded.values())}
            body = {"addresses": period.unrecorded, "since": period.began_at.isoformat()}
            record_entry(Entry("person.sign_ins_failed", NOBODY, facts, body))
        period.delete()


def _period_began_at() -> datetime:
    now = timezone.now()
    return now.replace(minute=now.minute - now.minute % PERIOD_MINUTES, second=0, microsecond=0)


def _as(user: User) -> Actor:
    return Actor(user.username, "person", user)
