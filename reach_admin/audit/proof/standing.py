"""What a person is shown of the ledger's proofs."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models.functions import Now

from reach_admin.audit.proof import sealing
from reach_admin.audit.proof.models import Leaf, Log, Progress, Verification
from reach_admin.audit.proof.tree import Tree
from reach_admin.celery import wake
from reach_admin.errors import Invalid, NotAllowed
from reach_admin.people.actor import READERS, Actor

VERIFYING, REQUESTED, DELIVERY = "verification", "verification requested", "delivery to "
PRESUMED_DEAD_AFTER = timedelta(minutes=10)


@dataclass(frozen=True)
class Delivery:
    to: str
    """`file` or `webhook`."""
    size: int
    at: datetime | None
    """When it last succeeded."""
    error: str | None


@dataclass(frozen=True)
class Standing:
    origin: str
    size: int
    sealed_at: datetime | None
    unsealed: int
    checkpoint: str
    public_keys: list[str]
    """The current one first."""
    verification: Verification | None
    last_failure: Verification | None
    """The latest that nobody has acknowledged."""
    verifying: bool
    """One is running, or has been asked for."""
    deliveries: list[Delivery]


def standing(actor: Actor) -> Standing:
    latest, log = latest_verification(actor), Log.objects.get()
    alive = Progress.objects.filter(name=VERIFYING, at__gt=Now() - PRESUMED_DEAD_AFTER)
    deliveries = Progress.objects.filter(name__startswith=DELIVERY) if actor.has(*READERS) else ()
    return Standing(
        log.origin,
        log.size,
        log.sealed_at,
        sealing.backlog(),
        log.checkpoint,
        [str(key) for key in log.public_keys()],
        latest,
        Verification.objects.filter(problem__isnull=False, acknowledged_by=None)
        .order_by("finished_at")
        .last(),
        (alive | Progress.objects.filter(name=REQUESTED)).exists(),
        [
            Delivery(one.name.removeprefix(DELIVERY), one.position, one.at, one.note or None)
            for one in deliveries
        ],
    )


def latest_verification(actor: Actor) -> Verification | None:
    _require_reader(actor)
    return Verification.objects.defer("findings").order_by("finished_at").last()


def request_verification(actor: Actor) -> None:
    """The worker starts one at once."""
    actor.require(*READERS)
    Progress.objects.get_or_create(name=REQUESTED)
    wake("reach.audit_upkeep")


def positions(entry_ids: list[int]) -> dict[int, int]:
    """Where each of these entries is sealed. One that is not yet sealed is left out."""
    return dict(Leaf.objects.filter(entry_id__in=entry_ids).values_list("entry_id", "position"))


def consistency(actor: Actor, old_size: int) -> tuple[str, list[bytes]]:
    """The latest checkpoint, and the proof that it extends the tree of that size."""
    log = _sealed(actor)
    if not 0 <= old_size <= log.size:
        raise Invalid(f"The tree has {log.size} entries, so it cannot extend one of {old_size}.")
    return log.checkpoint, Tree(log.head()).consistency(old_size)


def inclusion(actor: Actor, position: int) -> tuple[str, list[bytes]]:
    """The latest checkpoint, and the proof of the leaf at that position."""
    log = _sealed(actor)
    if not 0 <= position < log.size:
        raise Invalid(f"The tree has {log.size} entries, so none is at position {position}.")
    return log.checkpoint, Tree(log.head()).inclusion(position)


def _sealed(actor: Actor) -> Log:
    _require_reader(actor)
    sealing.checkpoint()
    return Log.objects.get()


def _require_reader(actor: Actor) -> None:
    if not actor.has_anywhere(*READERS):
        raise NotAllowed("This needs an admin or auditor.")
