from connectors import JsonObject
from reach_admin.access.models import Agent, Role
from reach_admin.people.actor import READERS, Actor
from reach_admin.registry.models import Connector, Installation


def export(actor: Actor) -> JsonObject:
    """All that the actor may see, as a document that applies without a change. It holds no secret."""
    connectors = Connector.objects.visible_to(actor).whole()
    return {
        **(Installation.objects.get().definition if actor.has(*READERS) else {}),
        "connectors": {row.name: row.document() for row in connectors},
        "roles": {row.name: row.document() for row in Role.objects.visible_to(actor)},
        "agents": {
            row.name: row.document() for row in Agent.objects.visible_to(actor).select_related("team")
        },
    }
