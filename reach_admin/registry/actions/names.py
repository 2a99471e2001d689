"""A connector's records are kept under its name and outlive it, and a role on that name opens them."""

from reach_admin.audit import history
from reach_admin.errors import Conflict
from reach_admin.people.actor import Actor


def check_reuse(actor: Actor, name: str, team: str) -> None:
    """Taking a removed connector's name is like moving it, which needs an admin of both teams."""
    if actor.has("admin"):
        return
    for earlier in history.teams_that_removed("connector", name) - {team}:
        if not actor.has("admin", team=earlier):
            raise Conflict(f"Another team's records are kept under the name '{name}'. Choose another.")
