"""Events for agents' callbacks. Each batch is a poll made as the agent, so rules and masks apply to it."""

import time
from functools import partial

from django.db import connection, transaction

from connectors import JsonObject
from connectors.events import POLL, EventSettings
from reach_admin.access.callers import Caller
from reach_admin.access.decision import offered
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.events.reading import NEWEST, stream_of
from reach_admin.gateway.models import Subscription
from reach_admin.gateway.monitoring.notifications import outbox
from reach_admin.gateway.runtime import Runtime, on_runtime
from reach_admin.gateway.sessions import private_name
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.jobs.outcomes import Outcome
from reach_admin.registry.catalog import Listing

BATCH = 100
RESTS_FOR = 30
_resting_until: dict[str, float] = {}
"""After a refusal, so that one is not recorded every second. The events wait."""


def push(snapshot: Snapshot) -> None:
    for listing in snapshot.listings.values():
        if listing.row.kind == "events" and POLL in listing.tools and not listing.row.paused:
            assert isinstance(listing.settings, EventSettings)
            for name, types in listing.settings.deliver_to.items():
                caller = snapshot.callers.get(name)
                if caller and _can_be_sent(listing, caller):
                    _push_to(listing, caller, types)


def _can_be_sent(listing: Listing, caller: Caller) -> bool:
    needs_approval = offered(listing.tools[POLL], caller.team, None, caller.rules)
    return bool(caller.spec.callback) and not caller.row.paused and needs_approval == "never"


def _push_to(listing: Listing, caller: Caller, types: list[str]) -> None:
    key = {"stream": stream_of(listing), "agent": private_name(caller, "")}
    subscription, _ = Subscription.objects.get_or_create(**key, defaults={"cursor": 0})
    with connection.cursor() as query:
        query.execute(NEWEST, [key["stream"]])
        if query.fetchone()[0] <= subscription.cursor or _is_resting(key):
            return
    payload = {"cursor": subscription.cursor, "types": types, "limit": BATCH}
    outcome = on_runtime(partial(_poll, listing.name, caller.name, payload))
    if outcome.status != "succeeded":
        _resting_until[str(key)] = time.monotonic() + RESTS_FOR
        return
    with transaction.atomic():
        # Whichever worker moves the cursor hands the events over, so each is handed over once.
        if Subscription.objects.filter(**key, cursor=subscription.cursor).update(
            cursor=outcome.data["cursor"]
        ):
            for event in outcome.data["events"]:
                outbox.tell_agent(caller.name, "event.received", {"connection": listing.name, **event})


def _is_resting(key: dict[str, str]) -> bool:
    return time.monotonic() < _resting_until.get(str(key), 0)


async def _poll(connector: str, agent: str, payload: JsonObject, runtime: Runtime) -> Outcome:
    ask = Ask(connection=connector, operation=POLL, payload=payload)
    return await runtime.submit(Call(runtime, Origin("callback", agent=agent), ask, purpose="callback"))
