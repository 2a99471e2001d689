from django.db import models

from reach_admin import keyring
from reach_admin.audit.models import LedgerEntry, Recorded
from reach_admin.audit.proof.notes import Checkpoint, PublicKey, Signer

LOWEST_STORED_HEIGHT = 6
BOUNDS = (
    *(1, 2, 3, 5, 7.5, 10, 15, 25, 35, 50, 75, 100, 150, 250, 350, 500, 750),
    *(1000, 1500, 2500, 5000, 10_000, 30_000, 100_000),
)
"""The histograms' upper bounds: milliseconds for calls, seconds for waits. One more bucket takes the rest."""
BUCKETS = tuple(f"bucket_{number}" for number in range(len(BOUNDS) + 1))
TRAFFIC = ("", "step", "rerun")
"""The purposes of calls that count unless others are asked for: agents' own, flows' steps and reruns."""


class Log(models.Model):
    """The one row that holds the tree's head. Whoever seals has locked it."""

    name = models.TextField(primary_key=True)
    """The name of the signing keys. It never changes."""
    origin = models.TextField()
    """The first line of its checkpoints. A restore starts a new one."""
    size = models.BigIntegerField(default=0)
    edge = models.BinaryField(default=b"")
    checkpoint = models.TextField(default="")
    sealed_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "reach_log"

    def signers(self) -> list[Signer]:
        """Earlier keys go on signing, so that whoever holds only an earlier public key can still check."""
        return [Signer(self.name, key.derive("checkpoints")) for key in keyring.keys().values()]

    def public_keys(self) -> list[PublicKey]:
        return [signer.public for signer in self.signers()]

    def head(self) -> Checkpoint:
        return Checkpoint.verified(self.checkpoint, self.public_keys())


class Unsealed(models.Model):
    """A trigger adds each entry here in the transaction that writes it, so none is missed or seen early."""

    entry_id = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    refused_by = models.TextField(null=True)
    """The ids of the keys, none of which vouches for it."""

    class Meta:
        db_table = "reach_unsealed"


class Leaf(models.Model):
    position = models.BigIntegerField(primary_key=True)
    entry = models.OneToOneField(LedgerEntry, models.DO_NOTHING, db_constraint=False, related_name="leaf")
    hash = models.BinaryField()
    tie = models.BinaryField()
    """A MAC of the position, the entry's id and the hash. It tells which entry was moved."""

    class Meta:
        db_table = "reach_leaf"


class Node(models.Model):
    """A full subtree's hash. Low ones are not stored, being quick to work out from their leaves."""

    pk = models.CompositePrimaryKey("height", "number")
    height = models.SmallIntegerField()
    number = models.BigIntegerField()
    hash = models.BinaryField()

    class Meta:
        db_table = "reach_node"


class Rollup(models.Model):
    """Calls, or waits for approval, that ended in one period. What a call lacks is the empty text."""

    pk = models.CompositePrimaryKey(
        *("measure", "detailed", "seconds", "start"),
        *("connector", "agent", "operation", "status", "error", "purpose", "team", "owner"),
    )
    start = models.DateTimeField()
    seconds = models.IntegerField()
    """The period's length. Zero is all time."""
    detailed = models.BooleanField()
    """Everything is counted twice: with its agent and operation, and in far fewer rows without."""
    measure = models.TextField(db_collation="C")
    connector = models.TextField(db_collation="C")
    agent = models.TextField(db_collation="C")
    operation = models.TextField(db_collation="C")
    status = models.TextField(db_collation="C")
    error = models.TextField(db_collation="C")
    purpose = models.TextField(db_collation="C")
    team = models.TextField(db_collation="C")
    owner = models.TextField(db_collation="C")
    count = models.BigIntegerField()
    duration = models.FloatField()
    tokens_before = models.BigIntegerField()
    tokens_after = models.BigIntegerField()

    objects = Recorded.as_manager()

    class Meta:
        db_table = "reach_rollup"
        indexes = [
            # A month's use by agent or tool would otherwise read every wide row with its histogram.
            models.Index(
                fields=["start"],
                name="reach_rollup_usage",
                include=[
                    *("connector", "agent", "operation", "status", "purpose", "team", "owner"),
                    *("count", "tokens_before", "tokens_after"),
                ],
                condition=models.Q(measure="calls", detailed=True, seconds=86400, purpose__in=TRAFFIC),
            )
        ]


for _bucket in BUCKETS:
    Rollup.add_to_class(_bucket, models.BigIntegerField())


class Followed(models.Model):
    """What counting must remember of a call that is held, or whose outcome a person may yet change."""

    call_id = models.UUIDField(primary_key=True)
    held_at = models.DateTimeField(null=True)
    counted = models.JSONField(null=True)
    """The facts under which it has been counted."""

    class Meta:
        db_table = "reach_rollup_followed"


class Verification(models.Model):
    finished_at = models.DateTimeField(db_index=True)
    seconds = models.FloatField()
    entries = models.BigIntegerField()
    """How many were checked."""
    erased = models.BigIntegerField()
    archived = models.BigIntegerField()
    problem = models.TextField(null=True)
    entry_id = models.BigIntegerField(null=True)
    """The first bad entry, if the problem lies in one."""
    findings = models.JSONField(default=list, db_default=[])
    """Those that nobody had acknowledged. `problem` is the first."""
    acknowledged = models.BigIntegerField(default=0, db_default=0)
    """How many findings it passed over, because an auditor had acknowledged them."""
    acknowledged_by = models.TextField(null=True)

    class Meta:
        db_table = "reach_verification"

    @property
    def ok(self) -> bool:
        return self.problem is None

    @property
    def alarming(self) -> bool:
        return not self.ok and self.acknowledged_by is None


class Progress(models.Model):
    """How far a recurring chore has come."""

    name = models.TextField(primary_key=True)
    position = models.BigIntegerField(default=0)
    at = models.DateTimeField(null=True)
    note = models.TextField(default="")

    class Meta:
        db_table = "reach_audit_progress"
