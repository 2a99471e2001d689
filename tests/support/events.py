import base64
import json
from datetime import UTC, datetime, timedelta

from standardwebhooks import Webhook

from tests.support.gateway import unique

SECRET = "whsec_" + base64.b64encode(b"a secret of thirty-two bytes....").decode()


class Source:
    """A connector that receives webhooks, and their sender."""

    def __init__(self, gateway, settings=None, **fields):
        self.gateway = gateway
        settings = {"secret": SECRET, **(settings or {})}
        definition = {"kind": "events", "settings": settings, "builtins": ["events.poll"], **fields}
        self.name = gateway.connector(definition, unique("hooks"))
        self.rule = {"allow": f"{self.name}.events.poll"}

    def post(self, body, headers):
        return self.gateway.http.post(
            f"{self.gateway.url}/api/hooks/{self.name}", content=body, headers=headers
        )

    def send(self, event_id, kind="order.paid", *, body=None, secret=SECRET, age=0, **data):
        body, at = body or json.dumps({"type": kind, **data}), datetime.now(UTC) - timedelta(seconds=age)
        headers = {"webhook-id": event_id, "webhook-timestamp": str(int(at.timestamp()))}
        return self.post(body, {**headers, "webhook-signature": Webhook(secret).sign(event_id, at, body)})

    def poll(self, agent, **query):
        return agent.get(f"/api/events/{self.name}", **query).json()

    def recorded(self):
        query = "SELECT event FROM reach_ledger WHERE connector = %s AND event LIKE 'event.%%' ORDER BY id"
        return [event for (event,) in self.gateway.sql(query, self.name)]
