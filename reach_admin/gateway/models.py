from datetime import timedelta
from typing import Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now


class Session(models.Model):
    name = models.TextField(primary_key=True)
    """A digest of the agent and the id that it chose."""
    agent = models.TextField()
    sealed_person = models.BinaryField(null=True)
    """Whom its calls are made for."""
    expires_at = models.DateTimeField()
    minute_began_at = models.DateTimeField()
    calls_this_minute = models.IntegerField()

    class Meta:
        db_table = "reach_session"


class SessionValue(models.Model):
    pk = models.CompositePrimaryKey("session", "name")
    session = models.TextField()
    name = models.TextField()
    call_id = models.UUIDField()
    sealed = models.BinaryField()

    class Meta:
        db_table = "reach_session_value"


class ResultPage(models.Model):
    """A part of a trimmed result."""

    pk = models.CompositePrimaryKey("call_id", "number")
    call_id = models.UUIDField()
    number = models.IntegerField()
    owner = models.TextField()
    """A digest of the agent."""
    expires_at = models.DateTimeField(db_index=True)
    sealed = models.BinaryField()

    class Meta:
        db_table = "reach_result_page"


class FlowRun(models.Model):
    """How far a flow has got. Its job has the same id."""

    call_id = models.UUIDField(primary_key=True)
    waiting_on = ArrayField(models.UUIDField())
    """The calls of its steps that have not ended."""
    sealed = models.BinaryField()

    class Meta:
        db_table = "reach_flow_run"


class Event(models.Model):
    """A webhook that was received. Once its content expires the row stays, so that a replay is known."""

    pk = models.CompositePrimaryKey("stream", "number")
    stream = models.TextField()
    """Distinct for each connector, even from an earlier one that had the same name."""
    number = models.BigIntegerField()
    """Counts from 1 without a gap, in the order of commit."""
    digest = models.TextField()
    """Of the sender's id for it, or else of its body."""
    type = models.TextField()
    expires_at = models.DateTimeField()
    sealed = models.BinaryField(null=True)

    class Meta:
        db_table = "reach_event"
        constraints = [models.UniqueConstraint("stream", "digest", name="reach_event_once")]
        indexes = [
            models.Index("expires_at", name="reach_event_expiry", condition=models.Q(sealed__isnull=False))
        ]


class Subscription(models.Model):
    """The last event of a stream that has been handed over for an agent's callback."""

    pk = models.CompositePrimaryKey("stream", "agent")
    stream = models.TextField()
    agent = models.TextField()
    cursor = models.BigIntegerField()

    class Meta:
        db_table = "reach_subscription"


class UntrustedMark(models.Model):
    """An agent that has read untrusted content."""

    agent = models.TextField(primary_key=True)
    until = models.DateTimeField()

    class Meta:
        db_table = "reach_untrusted"


class UpstreamToken(models.Model):
    name = models.TextField(primary_key=True)
    """A digest of the connector and its credentials, so that new credentials start afresh."""
    sealed = models.BinaryField(null=True)
    renewing_until = models.DateTimeField(null=True)

    class Meta:
        db_table = "reach_upstream_token"


class Processes(models.QuerySet["Process"]):
    def alive(self) -> Self:
        return self.filter(seen_at__gt=Now() - timedelta(seconds=10))


class Process(models.Model):
    """A web or worker process's heartbeat."""

    name = models.TextField(primary_key=True)
    role = models.TextField()
    seen_at = models.DateTimeField()
    version = models.BigIntegerField()
    """The version of the configuration that it runs."""
    connectors = models.JSONField()
    """For each connector in use: `breaker` (closed, open or half_open), `in_flight` and `pool`."""

    objects = Processes.as_manager()

    class Meta:
        db_table = "reach_process"
