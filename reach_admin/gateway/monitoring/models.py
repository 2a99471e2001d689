from uuid import uuid4

from django.db import models
from django.utils import timezone

from reach_admin.registry.models import Connector


class Destination(models.Model):
    """A channel or an agent's callback, and how sending to it has gone."""

    kind = models.TextField()
    """`channel` or `callback`."""
    name = models.TextField()
    free_at = models.DateTimeField(default=timezone.now)
    """Nobody may send before then: a sender holds it, or it is resting."""
    paced_until = models.DateTimeField(default=timezone.now)
    """When its allowance of messages will be whole again."""
    failures = models.IntegerField(default=0)
    """In a row."""
    error = models.TextField(null=True)
    failed_at = models.DateTimeField(null=True)
    last_delivered_at = models.DateTimeField(null=True)
    delivered = models.BigIntegerField(default=0)
    abandoned = models.BigIntegerField(default=0)

    class Meta:
        db_table = "reach_destination"
        constraints = [models.UniqueConstraint("kind", "name", name="reach_destination_once")]


class Delivery(models.Model):
    """One event on its way to one destination. The row goes once it has arrived."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    destination = models.ForeignKey(Destination, models.CASCADE, related_name="deliveries", db_index=False)
    type = models.TextField()
    job_id = models.UUIDField(null=True)
    """A job's event is worded when it is sent, so that erasure has no copy to find here."""
    sealed = models.BinaryField(null=True)
    """Any other event's content."""
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now)
    attempts = models.IntegerField(default=0)

    class Meta:
        db_table = "reach_delivery"
        indexes = [models.Index("destination", "due_at", name="reach_delivery_due")]


class Health(models.Model):
    """A connector's state, and the evidence so far."""

    connector = models.OneToOneField(Connector, models.CASCADE, primary_key=True, related_name="health")
    state = models.TextField(default="unknown")
    """unknown, healthy, degraded, down or paused."""
    since = models.DateTimeField(default=timezone.now)
    cause = models.TextField(default="")

    successes = models.BigIntegerField(default=0)
    faults = models.BigIntegerField(default=0)
    """Both over all time, as last seen, so that a check can tell what is new."""
    recent_calls = models.FloatField(default=0)
    recent_faults = models.FloatField(default=0)
    """Both fade with time, and are as of `called_at`."""
    called_at = models.DateTimeField(null=True)
    faults_in_a_row = models.BigIntegerField(default=0)

    probe_due_at = models.DateTimeField(null=True)
    probed_at = models.DateTimeField(null=True)
    probe = models.JSONField(null=True)
    """The latest probe's `ok`, `latency_ms`, `credential` and `detail`."""
    probe_failures = models.IntegerField(default=0)
    """In a row, with no successful call since."""
    handshake_ok = models.BooleanField(null=True)
    read_due_at = models.DateTimeField(null=True)
    """When the connector's own `probe` read should next run."""

    class Meta:
        db_table = "reach_health"


class HealthChange(models.Model):
    connector = models.ForeignKey(Connector, models.CASCADE, related_name="health_changes")
    at = models.DateTimeField(db_index=True)
    state = models.TextField()
    cause = models.TextField()

    class Meta:
        db_table = "reach_health_change"


class TraceExport(models.Model):
    """The one row that says how far into the ledger's feed traces have been sent."""

    cursor = models.BigIntegerField(default=0)
    free_at = models.DateTimeField(default=timezone.now)
    """One worker exports at a time."""

    class Meta:
        db_table = "reach_trace_export"
