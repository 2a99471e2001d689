from datetime import UTC, datetime, timedelta
from typing import Self
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.utils.functional import cached_property

from connectors import jsontext
from connectors.jsontext import JsonObject
from reach_admin import keyring
from reach_admin.people.actor import READERS, Actor


def arrival_of(call_id: UUID) -> datetime:
    """To the millisecond."""
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=call_id.int >> 80)


class Facets(models.Func):
    """A call's columns as `name=value` keys, so that one index answers any combination of filters."""

    template = """array_remove(ARRAY[
        'agent=' || agent, 'connector=' || connector, 'operation=' || operation, 'status=' || status,
        'error=' || error, 'purpose=' || purpose, 'team=' || team, 'team=' || nullif(owner, team)], NULL)"""
    output_field = ArrayField(models.TextField())


class Recorded(models.QuerySet):  # type: ignore[type-arg]
    def visible_to(self, actor: Actor) -> Self:
        """A call belongs both to its agent's team and to the team that owns its connector."""
        return self.filter(actor.scope(*READERS, teams=("team", "owner"), connector="connector"))


class LedgerEntry(models.Model):
    """`reach_record` writes these rows, taking each column from the facts."""

    id = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    call_id = models.UUIDField(null=True)
    event = models.TextField()
    actor = models.TextField()
    status = models.TextField(null=True)
    team = models.TextField(null=True)
    owner = models.TextField(null=True)
    connector = models.TextField(null=True)
    facts = models.TextField()
    mac = models.BinaryField()

    objects = Recorded.as_manager()

    class Meta:
        managed = False
        db_table = "reach_ledger"

    @cached_property
    def fact(self) -> JsonObject:
        parsed: JsonObject = jsontext.loads(self.facts.encode())
        return parsed


class Body(models.Model):
    """The erasable part of an entry."""

    entry = models.OneToOneField(
        LedgerEntry, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="body"
    )
    text = models.TextField()
    exact = models.BinaryField(null=True)

    class Meta:
        db_table = "reach_ledger_body"

    @cached_property
    def redacted(self) -> JsonObject:
        parsed: JsonObject = jsontext.loads(self.text.encode())
        del parsed["salt"]
        return parsed

    def unredacted(self) -> JsonObject:
        """For the gateway's own use and for the agent that made the call: never for a page or an export."""
        return {**self.redacted, **(keyring.decrypt(self.exact) if self.exact else {})}


class Call(models.Model):
    """One row for each call, with its latest status: an index over the ledger, not evidence."""

    id = models.UUIDField(primary_key=True)
    at = models.DateTimeField()
    status = models.TextField()
    error = models.TextField(null=True)
    team = models.TextField(null=True)
    owner = models.TextField(null=True)
    agent = models.TextField(null=True)
    connector = models.TextField(null=True)
    operation = models.TextField(null=True)
    effect = models.TextField(null=True)
    trace_id = models.UUIDField(null=True)
    session_id = models.TextField(null=True)
    parent_id = models.UUIDField(null=True)
    purpose = models.TextField(null=True)
    ms = models.FloatField(null=True)
    terms = ArrayField(models.TextField())

    objects = Recorded.as_manager()

    class Meta:
        db_table = "reach_call"
        indexes = [
            models.Index("agent", "id", name="reach_call_agent"),
            models.Index("connector", "id", name="reach_call_connector"),
            models.Index("status", "id", name="reach_call_status", condition=~Q(status="succeeded")),
            models.Index("trace_id", name="reach_call_trace"),
            models.Index(
                "session_id", "id", name="reach_call_session", condition=Q(session_id__isnull=False)
            ),
            GinIndex(models.F("terms"), Facets(), name="reach_call_terms"),
        ]

    @property
    def arrived_at(self) -> datetime:
        """`at` is the time of its first entry, which comes later."""
        return arrival_of(self.id)


class ActionWriter(models.Model):
    """The running number of entries that actions write, one row for each concurrent transaction."""

    name = models.TextField(primary_key=True)
    last_number = models.BigIntegerField(default=0)
