"""An upstream that lists its own operations can change them at any time, so it is asked again."""

import logging

from reach_admin.errors import ActionError
from reach_admin.gateway.tasks import task
from reach_admin.people.actor import Actor
from reach_admin.registry.models import Connector

logger = logging.getLogger(__name__)


def check_sources() -> None:
    """A changed or dropped operation is withdrawn until an admin accepts it. An outage withdraws nothing."""
    from reach_admin.gateway.importing import can_discover, discover_operations  # Heavy, and seldom needed.

    in_use = Connector.objects.filter(paused=False, operations__definition__isnull=False)
    for name, kind in in_use.values_list("name", "kind").distinct():
        if can_discover(kind):
            try:
                discover_operations(Actor.system(), name)
            except ActionError as error:
                logger.warning("The operations of %s could not be checked: %s", name, error)


task("reach.check_sources")(check_sources)
