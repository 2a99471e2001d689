"""Sealing, and the ledger's slower chores: delivering checkpoints, expiry and verification."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone

from connectors import DriverError
from reach_admin.audit.policy import AuditPolicy, Checkpoints
from reach_admin.audit.proof import counting, sealing, standing, verification, witnessing
from reach_admin.audit.proof.models import Log, Progress
from reach_admin.errors import ActionError
from reach_admin.gateway.monitoring.notifications import outbox
from reach_admin.gateway.tasks import task
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.installation import current_settings
from reach_admin.registry.catalog import gateway_host

logger = logging.getLogger(__name__)

EXPIRES_EVERY = timedelta(hours=1)
RESTS_PER_WORK = 3
"""A scheduled verification takes a quarter of one core, and leaves the rest to calls."""
_chores: dict[str, threading.Thread] = {}


@task("reach.seal")
def seal() -> None:
    sealing.seal(wait=False)


@task("reach.audit_upkeep")
def upkeep() -> None:
    policy = current_settings().audit
    _in_background(verify_if_due, policy)
    _in_background(expire_if_due, policy)
    counting.prune()
    deliver_checkpoints(policy.checkpoints)


def verify_if_due(policy: AuditPolicy) -> None:
    latest, requests = (
        standing.latest_verification(Actor.system()),
        Progress.objects.filter(name=standing.REQUESTED),
    )
    recent = latest and latest.finished_at > timezone.now() - timedelta(seconds=policy.verify_every)
    if (recent and not requests.exists()) or not _claim(standing.VERIFYING, standing.PRESUMED_DEAD_AFTER):
        return
    claim, rested = Progress.objects.filter(name=standing.VERIFYING), time.monotonic()

    def rest(done: int, _: int) -> None:
        nonlocal rested
        time.sleep(min(1, (time.monotonic() - rested) * RESTS_PER_WORK))
        claim.update(position=done, at=timezone.now())
        rested = time.monotonic()

    try:
        requests.delete()
        result = verification.verify(Actor.system(), _kept_checkpoint(policy.checkpoints), rest)
        if result.problem:
            _alert("audit.verification_failed", "The ledger failed verification", result.problem)
    finally:
        claim.update(at=None)


def expire_if_due(policy: AuditPolicy) -> None:
    if policy.keep_bodies and _claim("expiry began", EXPIRES_EVERY):
        from reach_admin.gateway import erasure  # Most workers never need it in memory.

        erasure.expire(policy.keep_bodies)


def deliver_checkpoints(policy: Checkpoints) -> None:
    for to, deliver in (("file", _to_file), ("webhook", _to_webhook)):
        if getattr(policy, to):
            _deliver_if_due(to, deliver, policy)
        else:
            Progress.objects.filter(name__in=(standing.DELIVERY + to, f"sending to {to}")).delete()


def _deliver_if_due(to: str, deliver: Callable[[Log, Checkpoints], None], policy: Checkpoints) -> None:
    last, _ = Progress.objects.get_or_create(name=standing.DELIVERY + to)
    if last.at and last.at > timezone.now() - timedelta(seconds=policy.every - 5) and not last.note:
        return
    if not _claim(f"sending to {to}", timedelta(seconds=45)):
        return
    try:
        sealing.checkpoint()
        log = Log.objects.get()
        if log.size != last.position or last.note or not last.at:
            deliver(log, policy)
            last.position, last.at, last.note = log.size, timezone.now(), ""
    except (ActionError, DriverError, OSError) as error:
        if not last.note:
            _alert("audit.delivery_failed", f"A checkpoint was not delivered to its {to}", str(error))
        last.note = str(error)
    with transaction.atomic():
        last.save()
        Progress.objects.filter(name=f"sending to {to}").update(at=None)


def _to_file(log: Log, policy: Checkpoints) -> None:
    witnessing.deliver(log, _file(policy))


def _to_webhook(log: Log, policy: Checkpoints) -> None:
    from reach_admin.gateway.monitoring.notifications import webhooks

    assert policy.webhook and policy.secret
    host, data = (
        gateway_host(local=True),
        {"origin": log.origin, "size": log.size, "checkpoint": log.checkpoint},
    )
    event = webhooks.event("audit.checkpoint", timezone.now(), data)
    message_id = sha256(log.checkpoint.encode()).hexdigest()[:32]
    webhooks.post_signed(policy.webhook, policy.secret.reveal(host), host, message_id, event)


def _file(policy: Checkpoints) -> Path:
    assert policy.file
    return gateway_host(local=True).path(policy.file)


def _kept_checkpoint(policy: Checkpoints) -> str | None:
    # A file that cannot be used is reported by its delivery, and must not put off verification.
    with suppress(ActionError, DriverError, OSError, Log.DoesNotExist, Log.MultipleObjectsReturned):
        return witnessing.kept(Log.objects.get(), _file(policy)) if policy.file else None
    return None


def _claim(name: str, period: timedelta) -> bool:
    """True for one worker, if none has claimed it within the period."""
    Progress.objects.get_or_create(name=name)
    free = Q(at=None) | Q(at__lt=timezone.now() - period)
    return bool(Progress.objects.filter(free, name=name).update(at=timezone.now()))


def _alert(type: str, title: str, problem: str) -> None:
    logger.error("%s: %s", title, problem)
    outbox.alert("audit", type, title, problem, path="/audit/proof")


def _in_background(chore: Callable[[AuditPolicy], None], policy: AuditPolicy) -> None:
    """These can take an hour. Neither the other chores nor a shutdown should wait for them."""

    def run() -> None:
        try:
            chore(policy)
        except Exception:
            logger.exception("The chore %s failed", chore.__name__)
        finally:
            connection.close()

    if chore.__name__ not in _chores or not _chores[chore.__name__].is_alive():
        _chores[chore.__name__] = threading.Thread(target=run, daemon=True)
        _chores[chore.__name__].start()
