"""One team, and new things of that team's as they are asked for, for tests that change everything."""

import base64
import json
import secrets
from functools import cached_property

from tests.support.forms import fields
from tests.support.gateway import unique
from tests.support.mcp_on_upstream import serve_tools
from tests.support.orders import ORDER, REFUND, orders

SECRET = base64.b64encode(secrets.token_bytes(32)).decode()


class World:
    """Its team, first connector and first agent all bear `name`."""

    def __init__(self, gateway, upstream, mcp_upstream, client):
        """The client is of someone with every role."""
        self.gateway, self.upstream = gateway, upstream
        self._mcp_upstream, self.client = mcp_upstream, client
        self.team = self.name = name = unique("ours")
        upstream.on("POST /orders/lost/refunds", 502)
        upstream.on("GET /orders/dead", 500)
        resilience = {"retries": 0, "breaker_failures": 1000, "breaker_cooldown": 0.05}
        connector = orders(upstream.url, team=name, resilience=resilience)
        connector["operations"]["queued"] = {**connector["operations"]["get_order"], "route": "queue"}
        self.webhook = {"webhook": f"{upstream.url}/hook", "secret": SECRET}
        rules = [{"allow": f"{name}.*"}, {"hold": f"{name}.refund", "when": "payload.amount > 100"}]
        gateway.apply(
            connectors={name: connector},
            agents={
                name: {"team": name, "rules": rules, "callback": {"url": upstream.url, "secret": SECRET}}
            },
        )
        self.agent = gateway.key(name)

    def form(self, path, changes=None, **posted):
        """As the page has it, or the reply to a post. Each person sends their own CSRF token, in a header."""
        page = self.client.request("POST" if posted else "GET", path, **posted).raise_for_status().text
        return {name: one for name, one in fields(page, changes).items() if name != "csrfmiddlewaretoken"}

    def new(self, section, **definition):
        name = unique("thing")
        defaults = orders(self.upstream.url) if section == "connectors" and not definition else {}
        self.gateway.admin.put(
            f"{section}/{name}", team=self.team, **defaults, **definition
        ).raise_for_status()
        return name

    def call(self, state):
        operation, payload = {
            "succeeded": ("refund", REFUND),
            "pending_approval": ("refund", {**ORDER, "amount": 200}),
            "unknown": ("refund", {**REFUND, "order_id": "lost"}),
            "dead": ("queued", {"order_id": "dead"}),
        }[state]
        reply = self.agent.call(f"{self.name}.{operation}", payload, wait=30 * (state == "dead"))
        assert reply["status"] == state, reply
        return reply

    @cached_property
    def done(self):
        return self.call("succeeded")["meta"]

    def document(self, *operations):
        paths = {f"/{one}": {"get": {"operationId": one, "responses": {}}} for one in operations}
        info, servers = {"title": "Ours", "version": "1"}, [{"url": self.upstream.url}]
        return json.dumps({"openapi": "3.0.3", "info": info, "servers": servers, "paths": paths})

    def imported(self, *later):
        """A connector, on which the operations imported later wait to be accepted."""
        name = unique("thing")
        for operations in (("first",), ("first", *later)):
            body = {"document": self.document(*operations), "team": self.team}
            self.gateway.admin.post(f"connectors/{name}/openapi", **body).raise_for_status()
        return name

    def mcp(self):
        serve_tools(self._mcp_upstream, "look")
        return self.new("connectors", kind="mcp", settings={"url": f"{self._mcp_upstream.url}/mcp"})

    def member(self):
        return self.gateway.person("auditor", team=self.team)

    def with_second_factor(self):
        from allauth.mfa.models import Authenticator

        from reach_admin.people.models import User

        name = self.member().name
        Authenticator.objects.create(user=User.objects.get(username=name), type="totp", data={})
        return name

    def named_by_the_team(self):
        from reach_admin.people.models import User

        User.objects.filter(username=(name := self.member().name)).update(named_by_team=self.team)
        return name

    def invitation(self):
        return self.gateway.admin.post("invitations", **self.grant(name=unique("guest"))).json()["id"]

    def grant(self, **more):
        return {"role": "approver", "team": self.team, **more}

    def empty_team(self):
        return self.gateway.admin.post("teams", name=unique("team")).json()["name"]

    def provider_fields(self):
        issuer, groups = f"{self.upstream.url}/{unique('issuer')}", [{"group": "staff"}]
        return {"issuer": issuer, "client_id": "reach", "client_secret": "a-secret", "groups": groups}

    def provider(self):
        self.gateway.admin.put(
            f"providers/{(name := unique('sso'))}", **self.provider_fields()
        ).raise_for_status()
        return name

    def channel(self):
        self.gateway.apply(notifications={self.name: {**self.webhook, "topics": ["audit"]}})
        return self.name

    def key(self):
        return self.gateway.key(self.name).token[:12]

    def configuration(self):
        return json.dumps({"agents": {self.new("agents"): {"team": self.team, "description": "Changed"}}})
