from uuid import uuid4

from django.db import models
from django.utils import timezone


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
