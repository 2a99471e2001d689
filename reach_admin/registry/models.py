from typing import Self

from django.db import connection, models

from connectors import JsonObject
from reach_admin import keyring
from reach_admin.people.actor import READERS, Actor
from reach_admin.people.models import DEFAULT_TEAM, ROLE_PERMISSIONS, Team
from reach_admin.registry.fields import DocumentField

CHANGES_CHANNEL = "reach_configuration"


class Sealed(models.Model):
    """A row that holds a part of the configuration file, and apart from it that part's secrets."""

    definition = DocumentField(default=dict)
    sealed = models.BinaryField(null=True)

    class Meta:
        abstract = True

    def unsealed(self) -> JsonObject:
        return keyring.decrypt(self.sealed) if self.sealed else {}


class Installation(Sealed):
    """The one row whose lock orders all configuration changes, and whose version counts them."""

    version = models.BigIntegerField(default=0)
    revision = models.BigIntegerField(default=0)
    """The version at which this row's own settings last changed."""
    writes_paused = models.BooleanField(default=False)

    @classmethod
    def locked(cls) -> Self:
        return cls.objects.select_for_update().get()

    @classmethod
    def next_version(cls) -> int:
        """Every process is told when the transaction commits."""
        with connection.cursor() as cursor:
            cursor.execute(
                f"UPDATE {cls._meta.db_table} SET version = version + 1 RETURNING version, pg_notify(%s, '')",
                [CHANGES_CHANNEL],
            )
            return int(cursor.fetchone()[0])


class Owned(Sealed):
    """A connector or an agent: it belongs to a team and can be paused."""

    name = models.CharField(primary_key=True, max_length=64)
    team = models.ForeignKey(Team, models.PROTECT)
    paused = models.BooleanField(default=False)
    revision = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    @property
    def mode(self) -> str:
        return "paused" if self.paused else str(self.definition.get("mode", "live"))

    @property
    def configured(self) -> tuple[object, ...]:
        """What saving may change. In `document`, a pause hides a dry run."""
        return self.team_id, self.paused, self.definition

    def belongs_to(self, team: str) -> bool:
        return self.team_id is not None and self.team.name == team

    def document(self) -> JsonObject:
        """As the configuration file has it."""
        team = {} if self.team.name == DEFAULT_TEAM else {"team": self.team.name}
        return {**self.definition, **team, **({"mode": "paused"} if self.paused else {})}


class Connectors(models.QuerySet["Connector"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.scope(*READERS, teams=("team__name",), connector="name"))

    def administered_by(self, actor: Actor) -> Self:
        return self.filter(actor.scope("admin", teams=("team__name",), connector="name"))

    def whole(self) -> Self:
        return self.select_related("team").prefetch_related("operations")

    def reachable_by(self, team: str) -> Self:
        return self.filter(models.Q(team__name=team) | models.Q(shared_with__name=team)).distinct()


class Connector(Owned):
    """`definition` has everything but the operations; `sealed` has the settings and events in full."""

    kind = models.CharField(max_length=64)
    address = models.TextField(default="")
    shared_with = models.ManyToManyField(Team, related_name="+")
    local = models.BooleanField(default=False)
    """An admin of the whole installation let it use the gateway's own machine."""
    secrets_changed_at = models.DateTimeField(null=True)
    breaker_forced = models.BooleanField(default=False)
    breaker_resets = models.IntegerField(default=0)

    objects = Connectors.as_manager()

    class Meta:
        ordering = ["name"]
        default_permissions = ()
        permissions = ROLE_PERMISSIONS

    def document(self) -> JsonObject:
        operations = {row.name: row.definition for row in self.operations.all() if row.definition is not None}
        return {**super().document(), **({"operations": operations} if operations else {})}


class Operation(models.Model):
    connector = models.ForeignKey(Connector, models.CASCADE, related_name="operations")
    name = models.CharField(max_length=128)
    definition = DocumentField(null=True)
    """Null for one that an import has proposed and nobody has accepted."""
    imported = DocumentField(null=True)
    """What its source last said, as accepted. Where `definition` differs, an admin edited it."""
    proposal = DocumentField(null=True)
    """What its source says now, if that differs; empty if the source has dropped it. While there is one,
    the operation is offered to no agent."""

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint("connector", "name", name="one_operation_of_a_name")]
