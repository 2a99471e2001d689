"""Handing events over for agents' callbacks."""

from reach_admin.gateway.events import pushing
from reach_admin.gateway.monitoring.models import Delivery
from tests.support.events import SECRET, Source
from tests.support.gateway import unique
from tests.support.servers import eventually


def subscribed(gateway, upstream, **fields):
    name = unique("agent")
    source = Source(gateway, {"deliver_to": {name: []}}, **fields)
    gateway.agent(source.rule, name=name, callback={"url": f"{upstream.url}/{name}", "secret": SECRET})
    return source, name


def test_one_subscription_that_cannot_work_holds_up_no_other(gateway, upstream):
    unusable = {"events.poll": {"result": {"mask": ["cursor"]}}}
    # Connectors take their turns in the order of their names.
    sources = sorted((subscribed(gateway, upstream) for _ in range(2)), key=lambda made: made[0].name)
    (broken, stuck), (sound, agent) = sources
    definition = gateway.admin.get(f"connectors/{broken.name}").json()["definition"]
    gateway.connector({**definition, "operations": unusable}, broken.name)
    broken.send("e1")
    sound.send("e2")
    eventually(lambda: [seen.path for seen in upstream.seen] == [f"/{agent}"])
    gateway.admin.delete(f"agents/{stuck}")


def test_events_stay_in_their_store_while_a_callback_is_behind(gateway, upstream):
    """A backlog of deliveries is given up after a day, but events are kept for a week."""
    upstream.on("POST", 500)
    (source, agent), (other, _) = subscribed(gateway, upstream), subscribed(gateway, upstream)
    waiting = Delivery.objects.filter(destination__name=agent)
    source.send("e1")
    eventually(waiting.exists)
    copied = waiting.values("destination_id", "type", "sealed").get()
    Delivery.objects.bulk_create(Delivery(**copied) for _ in range(pushing.MOST_UNDELIVERED - 1))

    source.send("e2")
    for number in range(2):
        other.send(f"turn-{number}")
        eventually(lambda: f"turn-{number}".encode() in b"".join(seen.body for seen in upstream.seen))  # noqa: B023
    assert waiting.count() == pushing.MOST_UNDELIVERED
    upstream.on("POST", {})
    waiting.delete()
    eventually(lambda: any(b'"e2"' in seen.body for seen in upstream.seen))
