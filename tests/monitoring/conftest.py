import base64
import os
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook

from reach_admin.people.actor import Actor
from reach_admin.registry.actions.installation import save_settings
from reach_admin.registry.models import Installation
from tests.support.gateway import unique
from tests.support.servers import free_port
from tests.support.upstream import Upstream


class Hook(Upstream):
    """Receives webhooks, and believes only those whose signature the reference library accepts."""

    def __init__(self):
        super().__init__()
        self.secret = f"whsec_{base64.b64encode(os.urandom(32)).decode()}"

    def documents(self):
        return [Webhook(self.secret).verify(seen.body, dict(seen.headers)) for seen in self.seen]

    def events(self, type=None):
        unfolded = [one for sent in self.documents() for one in sent["data"].get("events", [sent])]
        return [one for one in unfolded if type in (None, one["type"])]

    def channel(self, **fields):
        return {"webhook": f"{self.url}/hook", "secret": self.secret, **fields}

    def callback(self):
        return {"url": f"{self.url}/hook", "secret": self.secret}


@pytest.fixture
def hook():
    with Hook() as running:
        yield running


@pytest.fixture
def other_hook():
    with Hook() as running:
        yield running


@pytest.fixture
def mailbox():
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    server.start()
    url = f"mailto://127.0.0.1:{server.port}?from=reach@example.com&to=approvers@example.com"
    yield SimpleNamespace(url=url, mails=mails)
    server.stop()


@pytest.fixture
def team():
    return unique("team")


@pytest.fixture
def channel(gateway, team):
    """Adds a channel, for the test's own team unless it names another, until the test ends."""
    names = []

    def add(definition):
        names.append(unique("channel"))
        gateway.apply(notifications={names[-1]: {"team": team, **definition}})
        return names[-1]

    yield add
    settings = Installation.objects.get().unsealed()
    for name in names:
        settings["notifications"].pop(name, None)
    save_settings(Actor.command_line(), settings, prune=True)


@pytest.fixture
def team_shop(shop, team):
    return lambda agent=None, **fields: shop(team=team, agent={"team": team, **(agent or {})}, **fields)
