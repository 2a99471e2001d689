"""Erasing by subject, by age or into an archive: the ledger's bodies, and every other copy of them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from reach_admin import keyring
from reach_admin.audit import kinship
from reach_admin.audit.models import LedgerEntry
from reach_admin.audit.proof import archiving, removals, retention, sealing
from reach_admin.audit.proof.subjects import Subject
from reach_admin.audit.proof.verification import Progress
from reach_admin.errors import Conflict
from reach_admin.gateway.models import Event, FlowRun, ResultPage, Session, SessionValue
from reach_admin.gateway.monitoring.models import Delivery
from reach_admin.jobs.models import Job
from reach_admin.jobs.states import OPEN
from reach_admin.people.actor import Actor

BATCH = 500


@dataclass
class Erased:
    calls: int = 0
    bodies: int = 0
    others: int = 0
    """Sessions, events and undelivered messages."""
    still_open: int = 0
    """Calls left as they are, because they, or calls that they belong with, have yet to end."""

    def __str__(self) -> str:
        others = f", and {self.others:,} sessions, events or messages" if self.others else ""
        return f"{self.bodies:,} bodies of {self.calls:,} calls{others}"


def erase(actor: Actor, subject: Subject, reason: str = "", *, dry_run: bool = False) -> Erased:
    """Cannot be undone. The record says who erased which bodies and why, but not the subject."""
    actor.require("admin")
    erased = Erased()
    matches, entry_ids = subject.find()
    ended = _ended(matches | _calls_with_copies(subject), erased)
    sealing.seal()
    batches = [ended[start : start + BATCH] for start in range(0, len(ended), BATCH)]
    for number, calls in enumerate(batches or [[]], 1):
        last = number >= len(batches)
        with transaction.atomic():
            # Locked first, so that a retry cannot reopen one of them while it is being erased.
            jobs = Job.objects.select_for_update().filter(id__in=calls).order_by("id")
            if not set(OPEN).isdisjoint(jobs.values_list("state", flat=True)):
                raise Conflict("One of these calls was just retried. Erase again once it has ended.")
            entries = LedgerEntry.objects.filter(call_id__in=calls, body__isnull=False)
            ids = [*entries.values_list("id", flat=True), *(entry_ids if last else ())]
            erased.calls += entries.values("call_id").distinct().count()
            erased.others += _erase_others(subject, dry_run=dry_run) if last else 0
            if dry_run:
                erased.bodies += len(ids)
                continue
            forget_copies(calls)
            retention.forget_terms(calls)
            why = {"reason": subject.left_out_of(reason)}
            erased.bodies += retention.erase_bodies(actor, removals.ERASED, ids, why, by=subject.kind)
    return erased


def expire(keep_for: float) -> None:
    before = timezone.now() - timedelta(seconds=keep_for)
    while True:
        with transaction.atomic():
            calls = retention.expire_batch(Actor.system(), before)
            if calls is None:
                return
            forget_copies(calls)


def archive(actor: Actor, month_name: str, path: Path, progress: Progress | None = None) -> int:
    actor.require("admin")
    month = archiving.month_named(month_name)
    if waiting := Job.objects.filter(state__in=OPEN, created_at__lt=month.end).first():
        raise Conflict(f"The call {waiting.id}, of {month.name} or before, has yet to end.")
    return archiving.archive(actor, month, path, forget_copies, progress)


def forget_copies(call_ids: Collection[UUID]) -> None:
    """An open job keeps what it needs to run. Its last entry is still to come, and expires in its turn."""
    jobs = Job.objects.filter(id__in=call_ids)
    # The row stays, so that its idempotency key still stops a repeat.
    jobs.exclude(state__in=OPEN).update(sealed_request=None, sealed_review=None, sealed_reply=None, locks=[])
    ended = set(call_ids) - set(jobs.filter(state__in=OPEN).values_list("id", flat=True))
    for model in (SessionValue, ResultPage, FlowRun):
        model.objects.filter(call_id__in=ended).delete()


def _ended(matches: set[UUID], erased: Erased) -> list[UUID]:
    """The matches, each after its relatives, so that an interrupted erasure can still find the rest."""
    waiting = set(Job.objects.filter(state__in=OPEN).values_list("id", flat=True))
    ended: dict[UUID, None] = {}
    for match, relatives in kinship.relatives(matches):
        if waiting.isdisjoint(relatives):
            ended.update(dict.fromkeys([*relatives - {match}, match]))
        else:
            erased.still_open += 1
    return list(ended)


def _calls_with_copies(subject: Subject) -> set[UUID]:
    """Only these have a result that was too large for the ledger, or the secrets that a call inherited."""
    if subject.containing is None:
        return set()
    values = SessionValue.objects.filter(pk__in=_mentioning(subject, SessionValue.objects.all()))
    found = set(values.values_list("call_id", flat=True))
    found.update(call_id for call_id, _ in _mentioning(subject, ResultPage.objects.all()))
    found.update(_mentioning(subject, FlowRun.objects.all()))
    for field in ("sealed_request", "sealed_review", "sealed_reply"):
        found.update(_mentioning(subject, Job.objects.all(), field))
    return found


def _erase_others(subject: Subject, *, dry_run: bool) -> int:
    sessions = _mentioning(subject, Session.objects.all(), "sealed_person")
    events = _mentioning(subject, Event.objects.all())
    deliveries = _mentioning(subject, Delivery.objects.all())
    if not dry_run:
        Session.objects.filter(pk__in=sessions).delete()
        Event.objects.filter(pk__in=events).update(sealed=None)
        Delivery.objects.filter(pk__in=deliveries).delete()
    return len(sessions) + len(events) + len(deliveries)


def _mentioning(subject: Subject, rows: QuerySet[Any], field: str = "sealed") -> list[Any]:
    if subject.text is None:
        return []
    held = rows.filter(~Q((field, None))).order_by("pk").values_list("pk", field)
    found, batch = [], list(held[:100])
    while batch:
        found += [key for key, sealed in batch if subject.is_in(keyring.decrypt(sealed))]
        batch = list(held.filter(pk__gt=batch[-1][0])[:100])
    return found
