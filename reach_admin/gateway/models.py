from datetime import timedelta
from typing import Self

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
