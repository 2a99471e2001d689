"""The three kinds of destination, and how each takes a batch of deliveries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar
from uuid import NAMESPACE_OID, uuid5

from django.utils import timezone

from connectors import Host, JsonObject, Secret
from reach_admin.access.models import Agent
from reach_admin.access.specs import Callback
from reach_admin.gateway.monitoring.models import Delivery
from reach_admin.gateway.monitoring.notifications import apprising, webhooks, wording
from reach_admin.gateway.monitoring.notifications.webhooks import Sent
from reach_admin.gateway.monitoring.notifications.wording import Message
from reach_admin.registry.actions.installation import current_settings
from reach_admin.registry.catalog import gateway_host
from reach_admin.registry.validation import validate

SENT_SINGLY = 3
"""More than this many at once go to a channel as a digest."""


@dataclass(frozen=True)
class Item:
    delivery: Delivery
    content: JsonObject
    """A message's fields for a channel, and the event's data for a callback."""

    @property
    def id(self) -> str:
        return str(self.delivery.id)

    def message(self) -> Message:
        return Message(**self.content)

    def event(self, data: JsonObject) -> JsonObject:
        return webhooks.event(self.delivery.type, self.delivery.created_at, data)


@dataclass(frozen=True)
class AppriseChannel:
    url: Secret
    host: Host
    batch: ClassVar[int] = 2000

    def send(self, items: Sequence[Item], *, singly: int = SENT_SINGLY) -> Sent:
        url, ids = self.url.reveal(self.host), [item.id for item in items]
        if len(items) <= singly:
            arrived, error = apprising.send(url, self.host, [item.message().for_people() for item in items])
            return Sent(ids[:arrived], {ids[arrived]: error} if error else {})
        first = [item.message() for item in items[: wording.LINES_IN_A_DIGEST]]
        digest = wording.digest([item.delivery.type for item in items], first)
        _, error = apprising.send(url, self.host, [digest])
        return Sent(failed=dict.fromkeys(ids, error)) if error else Sent(ids)


@dataclass(frozen=True)
class _Webhook:
    url: str
    secret: Secret
    host: Host

    def post(self, messages: Sequence[tuple[str, JsonObject]]) -> Sent:
        return webhooks.post_each(self.url, self.secret.reveal(self.host), self.host, messages)


class WebhookChannel(_Webhook):
    batch = 200

    def send(self, items: Sequence[Item]) -> Sent:
        events = {item.id: item.event(item.message().for_programs()) for item in items}
        if len(items) <= SENT_SINGLY:
            return self.post(list(events.items()))
        data = {"events": [{"id": id, **event} for id, event in events.items()]}
        digest_id = str(uuid5(NAMESPACE_OID, "".join(sorted(events))))
        failed = self.post([(digest_id, webhooks.event("digest", timezone.now(), data))]).failed
        return Sent(failed=dict.fromkeys(events, failed[digest_id])) if failed else Sent(list(events))


@dataclass(frozen=True)
class AgentCallback(_Webhook):
    agent_created_at: datetime
    batch: ClassVar[int] = 500

    def send(self, items: Sequence[Item]) -> Sent:
        return self.post([(item.id, item.event(item.content)) for item in items])


Receiver = AppriseChannel | WebhookChannel | AgentCallback


def channels() -> dict[str, Receiver]:
    # Only an admin of the whole installation can set a channel, so it may be on the gateway's machine.
    host, found = gateway_host(local=True), dict[str, Receiver]()
    for name, channel in current_settings().notifications.items():
        if channel.url:
            found[name] = AppriseChannel(channel.url, host)
        elif channel.webhook and channel.secret:
            found[name] = WebhookChannel(channel.webhook, channel.secret, host)
    return found


def callback(agent: Agent | None) -> AgentCallback | None:
    if agent is None or not (stored := agent.unsealed().get("callback")):
        return None
    spec = validate(Callback, stored)
    return AgentCallback(spec.url, spec.secret, gateway_host(local=agent.local), agent.created_at)
