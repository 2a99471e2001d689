"""Events for agents' callbacks. Each batch is a poll made as the agent, so rules and masks apply to it."""

import logging
import time
from functools import partial

from django.db import OperationalError, connection, transaction

from connectors import JsonObject
from connectors.events import POLL, EventSettings
from reach_admin.access.callers import Caller
from reach_admin.access.decision import offered
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.events.reading import NEWEST, stream_of
from reach_admin.gateway.models import Subscription
from reach_admin.gateway.monitoring.models import Delivery
from reach_admin.gateway.monitoring.notifications import outbox
from reach_admin.gateway.runtime import Runtime, on_runtime
from reach_admin.gateway.sessions import private_name
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.jobs.outcomes import Outcome
from reach_admin.registry.catalog import Listing

logger = logging.getLogger(__name__)

BATCH = 100
MOST_UNDELIVERED = 500
"""Past this, events wait in their store, which keeps them longer than a backlog of deliveries is kept."""
RESTS_FOR = 30
_resting_until: dict[tuple[str, str], float] = {}
"""After a refusal or a failure, so that one is not recorded every second. The events wait."""


def push(snapshot: Snapshot) -> None:
    for listing in snapshot.listings.values():
        if listing.row.kind == "events" and POLL in listing.tools and not listing.row.paused:
            assert isinstance(listing.settings, EventSettings)
            for name, types in listing.settings.deliver_to.items():
                caller = snapshot.callers.get(name)
                if caller and _can_be_sent(listing, caller):
                    _take_turn(listing, caller, types)


def _can_be_sent(listing: Listing, caller: Caller) -> bool:
    needs_approval = offered(listing.tools[POLL], caller.team, None, caller.rules)
    return bool(caller.spec.callback) and not caller.row.paused and needs_approval == "never"


def _take_turn(listing: Listing, caller: Caller, types: list[str]) -> None:
    """One team's mistake, such as a mask over the cursor, must not stop the subscriptions after it."""
    if time.monotonic() < _resting_until.get((listing.name, caller.name), 0):
        return
    try:
        if _push_to(listing, caller, types):
            return
    except OperationalError:
        raise
    except Exception:
        logger.exception("The events of %s could not be handed over for %s", listing.name, caller.name)
    _resting_until[listing.name, caller.name] = time.monotonic() + RESTS_FOR


def _push_to(listing: Listing, caller: Caller, types: list[str]) -> bool:
    """Returns False if the poll was refused."""
    key = {"stream": stream_of(listing), "agent": private_name(caller, "")}
    subscription, _ = Subscription.objects.get_or_create(**key, defaults={"cursor": 0})
    with connection.cursor() as query:
        query.execute(NEWEST, [key["stream"]])
        if query.fetchone()[0] <= subscription.cursor or _is_behind(caller):
            return True
    payload = {"cursor": subscription.cursor, "types": types, "limit": BATCH}
    outcome = on_runtime(partial(_poll, listing.name, caller.name, payload))
    if outcome.status != "succeeded":
        return False
    with transaction.atomic():
        # Whichever worker moves the cursor hands the events over, so each is handed over once.
        unmoved = Subscription.objects.filter(**key, cursor=subscription.cursor)
        if unmoved.update(cursor=outcome.data["cursor"]):
            for event in outcome.data["events"]:
                outbox.tell_agent(caller.name, "event.received", {"connection": listing.name, **event})
    return True


def _is_behind(caller: Caller) -> bool:
    waiting = Delivery.objects.filter(destination__kind="callback", destination__name=caller.name)
    return waiting.count() >= MOST_UNDELIVERED


async def _poll(connector: str, agent: str, payload: JsonObject, runtime: Runtime) -> Outcome:
    ask = Ask(connection=connector, operation=POLL, payload=payload)
    return await runtime.submit(Call(runtime, Origin("callback", agent=agent), ask, purpose="callback"))
