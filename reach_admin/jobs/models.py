from typing import Any, Self

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from connectors import JsonObject
from reach_admin import keyring
from reach_admin.errors import Conflict
from reach_admin.jobs import quorum
from reach_admin.jobs.outcomes import Outcome
from reach_admin.jobs.states import NEEDS_ATTENTION, OPEN, TRANSITIONS, WAITING
from reach_admin.people.actor import READERS, Actor


class Jobs(models.QuerySet["Job"]):
    def decidable_by(self, actor: Actor) -> Self:
        return self.filter(deciders__overlap=sorted(quorum.labels(actor)))

    def visible_to(self, actor: Actor) -> Self:
        read = actor.scope(*READERS, teams=("team", "owner"), connector="connector")
        approved = actor.scope("approver", teams=("owner",), connector="connector")
        return self.filter(read | approved | Q(deciders__overlap=sorted(quorum.labels(actor))))

    def pending(self) -> Self:
        return self.filter(state="pending_approval")

    def needing_attention(self) -> Self:
        return self.filter(state__in=NEEDS_ATTENTION)


class Job(models.Model):
    """A call's mutable state. A trigger releases its locks, refunds its budgets and leaves notices."""

    id = models.UUIDField(primary_key=True)
    """The call's id."""
    state = models.TextField()
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    team = models.TextField()
    owner = models.TextField()
    """The connector's team."""
    agent = models.TextField()
    connector = models.TextField()
    operation = models.TextField()
    effect = models.TextField()
    session_id = models.TextField(null=True)
    trace_id = models.UUIDField()
    parent_id = models.UUIDField(null=True)
    purpose = models.TextField(null=True)

    idempotency = models.TextField(null=True)
    """A digest of the agent and its idempotency key."""
    fingerprint = models.TextField()
    """A digest of what was first asked."""
    joinable = models.BooleanField()
    """Whether an identical call in the same session joins it while it waits."""
    sealed_request = models.BinaryField(null=True)
    sealed_review = models.BinaryField(null=True)
    sealed_reply = models.BinaryField(null=True)

    digest = models.TextField(null=True)
    """Of all that an approval covers."""
    round = models.IntegerField()
    """Votes count only in the round in which they were cast."""
    requirements = models.JSONField(null=True)
    deciders = ArrayField(models.TextField(), null=True)
    approved = models.BooleanField()

    run_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()
    remind_at = models.DateTimeField(null=True)
    waiting_for = models.TextField(null=True)
    attempts = models.IntegerField()
    locks = ArrayField(models.TextField())
    blocked_on = models.TextField(null=True)
    lease = models.TextField(null=True)
    lease_until = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)
    """Set with the intent, and for as long as the write may have been applied."""
    sent_to = models.TextField()
    recoverable = models.BooleanField()
    """Whether the upstream deduplicates the write, or a read can tell if it was applied."""
    charges = models.JSONField(null=True)
    """What it has taken from daily budgets."""
    callback = models.BooleanField()

    objects = Jobs.as_manager()

    class Meta:
        db_table = "reach_job"
        constraints = [
            models.UniqueConstraint(
                "idempotency", name="reach_job_once", condition=Q(idempotency__isnull=False)
            )
        ]
        indexes = [
            models.Index("connector", "run_at", name="reach_job_due", condition=Q(state="queued")),
            models.Index("state", "id", name="reach_job_open", condition=Q(state__in=OPEN + NEEDS_ATTENTION)),
            models.Index("agent", "state", name="reach_job_waiting", condition=Q(state__in=WAITING)),
            models.Index("expires_at", name="reach_job_expiry", condition=Q(state__in=WAITING)),
            models.Index("remind_at", name="reach_job_reminder", condition=Q(remind_at__isnull=False)),
            models.Index("fingerprint", name="reach_job_join", condition=Q(joinable=True, state__in=WAITING)),
            models.Index("blocked_on", "id", name="reach_job_blocked", condition=Q(blocked_on__isnull=False)),
            GinIndex(fields=["deciders"], name="reach_job_inbox", condition=Q(state="pending_approval")),
        ]

    @cached_property
    def request(self) -> JsonObject:
        """The exact payload, `reason` and `on_behalf_of`, and where the call came from. Empty if erased."""
        return keyring.decrypt(self.sealed_request) if self.sealed_request else {}

    @cached_property
    def review(self) -> JsonObject:
        """What approvers are shown, and the `basis` that the digest covers."""
        return keyring.decrypt(self.sealed_review) if self.sealed_review else {}

    def facts(self) -> JsonObject:
        return {
            "call": str(self.id),
            "trace": self.trace_id.hex,
            "parent": self.parent_id and str(self.parent_id),
            "purpose": self.purpose,
            "team": self.team,
            "owner": self.owner,
            "agent": self.agent,
            "connector": self.connector,
            "operation": self.operation,
            "effect": self.effect,
            "session": self.session_id,
        }

    def outcome(self) -> Outcome:
        """The job's present state, as its agent is told."""
        known = {
            "call_id": str(self.id),
            "trace_id": self.trace_id.hex,
            "source": f"{self.connector}.{self.operation}",
            "cost_ms": round((self.updated_at - self.created_at).total_seconds() * 1000, 1),
            "confidence": "full",
        }
        if self.state in OPEN:
            outcome = open_outcome(self.state, str(self.id), self.waiting_for, in_doubt=bool(self.sent_at))
            outcome.meta["expires_at"] = self.expires_at.isoformat(timespec="seconds")
        elif self.sealed_reply:
            outcome = Outcome.from_envelope(keyring.decrypt(self.sealed_reply))
        else:
            outcome = erased_outcome(self.state)
        outcome.meta = known | outcome.meta
        if "edited_by" in self.request:
            outcome.meta |= {"edited": True, "payload": self.request["payload"]}
        return outcome

    def move(self, state: str, **fields: Any) -> None:
        """For a row that the caller has locked."""
        if state not in TRANSITIONS.get(self.state, ()):
            raise Conflict(f"This call is already {self.state.replace('_', ' ')}.")
        fields |= {"state": state, "updated_at": timezone.now()}
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)


def open_outcome(state: str, call_id: str, waiting_for: str | None, *, in_doubt: bool = False) -> Outcome:
    progress = "has no outcome yet" if in_doubt or state == "running" else "has not run"
    waits = f" It is waiting for {waiting_for}." if waiting_for and state != "running" else ""
    message = f"This call {progress}.{waits} Do not send it again: check the call {call_id} for its outcome."
    return Outcome(state, 202, message=message)


def erased_outcome(state: str) -> Outcome:
    codes = {"succeeded": 200, "simulated": 200, "invalid": 422, "denied": 403, "rejected": 403}
    http_status = 410 if state in ("expired", "cancelled") else codes.get(state, 502)
    return Outcome(state, http_status, meta={"confidence": "partial", "erased": True})


class Vote(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="votes", db_index=False)
    round = models.IntegerField()
    person = models.TextField()
    labels = ArrayField(models.TextField())
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint("job", "round", "person", name="one_vote_each")]


class Lock(models.Model):
    """One connector's resource, held by a job for as long as its lease lasts."""

    name = models.TextField(primary_key=True)
    job_id = models.UUIDField()

    class Meta:
        db_table = "reach_lock"


class Spending(models.Model):
    """What one agent has used of one rule's budget on one day."""

    name = models.TextField(primary_key=True)
    amount = models.DecimalField(max_digits=60, decimal_places=18)
    started_at = models.DateTimeField()

    class Meta:
        db_table = "reach_spending"


class Notice(models.Model):
    """A job's change that someone should hear of, written in the same transaction as the change."""

    job_id = models.UUIDField()
    event = models.TextField()
    """The state that it reached, or `reminder`."""

    class Meta:
        db_table = "reach_notice"
