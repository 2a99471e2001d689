"""What every configuration action has in common: a difference, a version and a ledger entry."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from connectors import Json, JsonObject
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict
from reach_admin.people.actor import Actor
from reach_admin.people.models import DEFAULT_TEAM, Provider, Team
from reach_admin.registry.models import Owned


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    before: JsonObject | None
    after: JsonObject | None
    secrets_changed: bool = False
    addresses: tuple[str, str] = ("", "")
    """Before and after. A URL with a password is a secret, so the documents cannot show that it moved."""

    @property
    def verb(self) -> str:
        return "created" if self.before is None else "deleted" if self.after is None else "changed"

    def differences(self) -> list[JsonObject]:
        """Each changed place with `before` and `after`; one is missing for what was added or removed."""
        found = list(differences(self.before or {}, self.after or {}))
        before, after = self.addresses
        if self.verb == "changed" and self.secrets_changed and before != after:
            found.append({"place": "address", "before": before, "after": after})
        return found

    def record(self, actor: Actor, version: int, **facts: Json) -> None:
        body = {"changes": self.differences(), "secrets_changed": self.secrets_changed}
        record(actor, f"{self.kind}.{self.verb}", body, subject=self.name, config=version, **facts)


def differences(before: JsonObject, after: JsonObject, place: str = "") -> Iterator[JsonObject]:
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new, f"{place}{name}.")
        elif old != new or (name in before) != (name in after):
            sides = {side: one[name] for side, one in (("before", before), ("after", after)) if name in one}
            yield {"place": f"{place}{name}", **sides}


def team_named(actor: Actor, name: str | None) -> Team:
    """The team, which an admin of the whole installation creates by naming it."""
    team = Team.objects.filter(name=name or DEFAULT_TEAM).first()
    if team is None:
        actor.require("admin")
        team = Team.objects.create(name=name or DEFAULT_TEAM)
        record(actor, "team.created", subject=team.name, team=team.name)
    return team


def check_unmapped(kind: Literal["team", "connector"], name: str) -> None:
    """Before deleting it, or the groups would hold their roles on the next one to take the name."""
    if Provider.objects.filter(definition__groups__contains=[{kind: name}]).exists():
        raise Conflict(f"A sign-in provider still gives roles on {name}. Take it out of its groups first.")


def check_revision(current: int | None, expected: int | None) -> None:
    """`expected` is the revision that an editor started from, or 0 for something that should be new."""
    if expected is not None and expected != (current or 0):
        raise Conflict(
            "Someone else has changed this since you opened it." if expected else "That name is taken."
        )


def adopt(row: Owned, team: Team, definition: JsonObject) -> None:
    """Saving can pause but never resumes, so that an old file cannot undo an emergency stop."""
    row.team = team
    mode = definition.get("mode")
    row.paused = row.paused or mode == "paused"
    mode = row.definition.get("mode") if mode == "paused" else mode
    row.definition = {name: value for name, value in definition.items() if name not in ("team", "mode")}
    if mode == "dry_run":
        row.definition["mode"] = mode
