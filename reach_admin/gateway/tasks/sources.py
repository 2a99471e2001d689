"""An upstream that lists its own operations can change them at any time, so it is asked again."""

import logging
from urllib.parse import quote

from reach_admin.errors import ActionError
from reach_admin.gateway.monitoring.notifications import outbox
from reach_admin.gateway.tasks import task
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.imports import Proposal, proposals
from reach_admin.registry.models import Connector

logger = logging.getLogger(__name__)


def check_sources() -> None:
    """A changed or dropped operation is withdrawn until an admin accepts it. An outage withdraws nothing."""
    from reach_admin.gateway.importing import can_discover, discover_operations  # Heavy, and seldom needed.

    in_use = Connector.objects.filter(paused=False, operations__definition__isnull=False)
    for row in in_use.select_related("team").distinct():
        if can_discover(row.kind):
            known = _withdrawn(proposals(row))
            try:
                report = discover_operations(Actor.system(), row.name)
            except ActionError as error:
                logger.warning("The operations of %s could not be checked: %s", row.name, error)
            else:
                _tell_admins(row, sorted(_withdrawn(report.waiting) - known))


def _withdrawn(waiting: list[Proposal]) -> set[str]:
    return {one.name for one in waiting if one.change != "added"}


def _tell_admins(row: Connector, withdrawn: list[str]) -> None:
    if withdrawn:
        outbox.alert(
            "health",
            "connector.operations_withdrawn",
            f"Operations of {row.name} have changed upstream",
            "No agent is offered them until an admin accepts the change.",
            quote=", ".join(withdrawn),
            path=f"/connectors/{quote(row.name)}/source",
            teams=[row.team.name],
            data={"connection": row.name, "operations": withdrawn},
        )


task("reach.check_sources")(check_sources)
