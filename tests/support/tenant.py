"""A team with one of everything, for tests that visit every page."""

import secrets
from functools import cached_property

from tests.support.gateway import call_id, unique
from tests.support.orders import orders

CHINESE = "华东大区上海浦东新区张江高科技园区旗舰店售后服务中心" * 3


class Tenant:
    """Its team, connector, agent, role and person all bear `name`. Whatever they say includes `words`."""

    def __init__(self, gateway, upstream):
        from reach_admin.audit.proof.sealing import seal

        name, words = self.name, self.words = unique("tenant"), unique("private").replace("-", "")
        text, self.gateway = f"{words} {CHINESE}", gateway
        upstream.on("GET", {"note": text, "items": [{"name": text, "price": 1}]})
        upstream.on("POST", 502)
        preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
        connector = orders(upstream.url, read={"description": text}, write={"preview": preview})
        rules = [{"allow": f"{name}.*"}, {"hold": f"{name}.refund", "when": "payload.amount > 100"}]
        gateway.apply(
            connectors={name: {**connector, "team": name, "description": text}},
            roles={name: {"team": name, "rules": rules}},
            agents={name: {"team": name, "roles": [name], "description": text}},
        )
        self.agent, self.person = (
            gateway.key(name, label=words),
            gateway.person("admin", team=name, name=name),
        )

        trace = {"traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"}
        fields = {"session_id": words, "reason": text, "headers": trace}

        def call(operation, **payload):
            return self.agent.call(f"{name}.{operation}", {"order_id": words, **payload}, **fields)

        self.read, self.invalid = call("get_order"), call("refund")
        self.held, self.unknown = call("refund", amount=120, note=text), call("refund", amount=5)
        assert (self.held["status"], self.unknown["status"]) == ("pending_approval", "unknown")
        invited = self.person.post("invitations", name=f"{name}-guest", role="auditor", team=name)
        self.invitation = invited.raise_for_status().json()["id"]
        [(self.entry_id,)] = gateway.sql("SELECT min(id) FROM reach_ledger WHERE connector = %s", name)
        self.replay = self.person.post(f"calls/{call_id(self.read)}/replay").json()["replay"]["call_id"]
        seal()

    @cached_property
    def parts(self):
        """Values for the parts of routes, which name this team's things."""
        return {
            "name": self.name,
            "operation": "refund",
            "prefix": self.agent.token[:12],
            "call_id": call_id(self.held),
            "trace_id": self.held["meta"]["trace_id"],
            "session_id": self.words,
            "invitation_id": self.invitation,
            "pk": self.invitation,
            "entry_id": self.entry_id,
            "position": 0,
            "size": 1,
            "run": 0,
            "kind": "http",
            "section": "sessions",
        }

    def urls(self, route):
        calls = (self.held, self.unknown, self.read) if "call_id" in route.parts else (self.held,)
        calls = (self.replay,) if "replays/" in route.pattern else calls
        return [route.url({**self.parts, "call_id": call_id(call)}) for call in calls]

    @property
    def traces(self):
        """Whatever would show that a page knows of this team."""
        calls = (self.read, self.invalid, self.held, self.unknown)
        return {self.name, self.words, self.parts["prefix"], *map(call_id, calls), self.parts["trace_id"]}


def failed_verification(problem):
    """Only the result, so that the shared ledger stays whole. Returns its id."""
    from django.utils import timezone

    from reach_admin.audit.proof.models import Verification

    counts = dict.fromkeys(("seconds", "entries", "erased", "archived"), 0)
    findings = [{"problem": problem, "entry_id": None, "damage": "none"}]
    return Verification.objects.create(
        finished_at=timezone.now(), problem=problem, findings=findings, **counts
    ).id
