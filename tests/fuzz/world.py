"""An installation with one of everything, and fresh things for requests that use one up.

Schemathesis imports this too, so it uses only the standard library.
"""

import hmac
import json
import urllib.error
import urllib.request
from dataclasses import dataclass

from tests.support.orders import ORDER, REFUND, orders

SECRET = "c2lnbmluZyBzZWNyZXQgZm9yIHRlc3Rz"
SPOILS = ("apply_configuration", "pause_writes")
SPARES = ("save_", "delete_", "pause_", "set_breaker")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def document(*paths):
    operations = {f"/{path}": {"get": {"operationId": path, "responses": {}}} for path in paths}
    return {"openapi": "3.1.0", "info": {"title": "Stock", "version": "1"}, "paths": operations}


@dataclass
class World:
    url: str
    mock: str
    """The one address that the gateway is given."""
    tools: str
    """An MCP server."""
    token: str
    """An admin's, who may also approve."""
    seed: int
    key: str = ""

    def send(self, method, path, body=None, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": "application/json"}
        path = path if path.startswith("/") else f"/api/admin/{path}"
        request = urllib.request.Request(
            self.url + path, json.dumps(body or {}).encode(), headers, method=method
        )
        try:
            return json.loads(_DIRECT.open(request).read() or "{}")
        except urllib.error.HTTPError as refusal:
            return json.load(refusal)

    def configuration(self):
        preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
        listing = {
            "effect": "read",
            "binding": {"method": "GET", "path": "/all"},
            "result": {"max_tokens": 60},
        }
        notify = {"risk": "low", "binding": {"method": "POST", "path": "/throttled"}}
        shop = orders(
            self.mock,
            read={"save_as": "order", "tags": ["orders"]},
            write={"preview": preview},
            operations={
                "list": listing,
                "notify": {**notify, "route": "queue", "resilience": {"attempts": 1}},
            },
            resilience={"breaker_cooldown": 0.01},  # The failures that we ask for open it.
        )
        hold = {"hold": "shop.refund", "when": "payload.amount > 100"}
        callback = {"url": self.mock, "secret": SECRET}
        return {
            "defaults": {},
            "sessions": {"per_minute": 10**6},
            "health": {"probes": False},
            "notifications": {"shop": {"webhook": self.mock, "secret": SECRET, "topics": ["audit"]}},
            "connectors": {
                "shop": shop,
                "feed": {"kind": "events", "settings": {"secret": SECRET, "hmac": {"header": "X-Signature"}}}
                | {"builtins": ["events.poll"]},
                "tools": {"kind": "mcp", "settings": {"url": self.tools}},
            },
            "roles": {"shop": {"rules": [{"allow": "*.*"}, hold]}},
            "agents": {"shop": {"roles": ["shop"], "callback": callback, "max_held": 10**6}},
        }

    def furnish(self):
        assert "changes" in (applied := self.send("POST", "config", {"config": self.configuration()})), (
            applied
        )
        self.key = self.send("POST", "agents/shop/keys")["key"]

    def recover(self, operation):
        if operation in SPOILS:
            self.send("PUT", "writes/pause", {"paused": False})
            self.send("POST", "config", {"config": self.configuration()})

    def call(self, operation, payload, **fields):
        body = {"connection": "shop", "operation": operation, "payload": payload, "session_id": "shop"}
        return self.send("POST", "/api/call", body | fields, self.key)["meta"]

    def held(self):
        return self.call("refund", {**REFUND, "amount": 500})

    def unknown(self, chance):
        """The mock answers these with a 502. Each has its own order, since it keeps that one locked."""
        return self.call("refund", {**REFUND, "order_id": f"broken{chance.randrange(10**9)}"})

    def dead(self):
        return self.call("notify", {}, wait=30)

    def credential(self, operation, path, body, chance, *, wrong):
        if operation == "receive_event":
            try:
                sent = body if isinstance(body, bytes) else json.dumps(body).encode()
            except TypeError:
                return {}
            return {"X-Signature": hmac.new(SECRET.encode(), sent * (not wrong), "sha256").hexdigest()}
        right, other = self.key, self.token
        if path.startswith(("/api/admin/", "/metrics")):
            right, other = other, right
        bearer = chance.choice([None, other, "nonsense"]) if wrong else right
        return {"Authorization": f"Bearer {bearer}"} if bearer else {}

    def sparing_ourselves(self, parts):
        """Schemathesis reuses what it has seen in replies, which includes what this run depends on."""
        ours = ("shop", "feed", "tools", "admin", self.token[:12], self.key[:12])
        return {name: "nobody" if value in ours else value for name, value in parts.items()}

    def real_path(self, operation, path, parts, chance):
        makers = {
            "name": lambda: self._name(operation, path),
            "call_id": lambda: self._call(operation, path, chance)["call_id"],
            "trace_id": lambda: self.call("get_order", ORDER)["trace_id"],
            "session_id": lambda: self.call("get_order", ORDER) and "shop",
            "prefix": lambda: self.send("POST", "tokens" if "tokens" in path else "agents/shop/keys")[
                "prefix"
            ],
            "invitation_id": lambda: self.send("POST", "invitations", {"name": "guest"})["id"],
            "connector": lambda: "feed",
        }
        small = chance.choice([1, 2, None])
        return {name: makers[name]() if name in makers else small or value for name, value in parts.items()}

    def _call(self, operation, path, chance):
        if operation == "get_page":
            return self.call("list", {})
        if operation == "rerun_write":
            return self.call("refund", REFUND)
        if operation == "discard":
            return self.dead()
        if "attention" in path:
            return self.unknown(chance)
        if "approvals" in path or operation == "cancel_call":
            return self.held()
        others = [self.held, lambda: self.call("refund", {}), lambda: self.unknown(chance)]
        return chance.choice([lambda: self.call("get_order", ORDER)] * 3 + others)()

    def _name(self, operation, path):
        section = path.removeprefix("/api/admin/").partition("/")[0]
        if operation == "describe_tool":
            return "shop__get_order"
        if operation == "discover_operations":
            return "tools"
        if section == "people":
            self.send("PUT", "people/colleague/active", {"active": True})
            return "colleague"
        if "proposals" in path or operation == "import_openapi":
            self.send("DELETE", "connectors/stock")
            for paths in (["kept", "dropped"], ["kept", "added"]):
                body = {"document": document(*paths), "settings": {"url": self.mock}}
                self.send("POST", "connectors/stock/openapi", body)
            return "stock"
        if not operation.startswith(SPARES):
            return "shop"
        if section == "teams":
            self.send("POST", "teams", {"name": "spare"})
        else:
            self.send("PUT", f"{section}/spare", self._spare(section))
        return "spare"

    def _spare(self, section):
        provider = {"issuer": self.mock, "client_id": "a", "client_secret": "b", "groups": [{"group": "c"}]}
        return {"connectors": orders(self.mock), "providers": provider}.get(section, {})

    def real_query(self, operation, query):
        if operation == "get_evidence":
            return {"call_id": self.call("get_order", ORDER)["call_id"]}
        real = dict.fromkeys(("agent", "connection", "subject", "session_id"), "shop")
        return {
            name: real.get(name, value) for name, value in query.items() if name not in ("after", "cursor")
        }

    def real_body(self, operation, parts, body, chance):
        """The generated body, with real values for the names that it must get right."""
        if operation == "call":
            return self._real_call(body, chance)
        if operation in ("try_call", "explain_call") and isinstance(body.get("call"), dict):
            agent = {"agent": "shop"} if body.get("agent") else {}
            return {**body, **agent, "call": self._real_call(body["call"], chance)}
        if operation == "approve":
            return {**body, "digest": self.send("GET", f"approvals/{_id(parts)}").get("digest", "")}
        if operation == "decide_approvals":
            seen = self.send("GET", f"approvals/{self.held()['call_id']}")
            return {**body, "calls": [{name: seen[name] for name in ("call_id", "digest")}]}
        if operation == "import_openapi":
            source = {"document": document("other")} if "document" in body else {"document_url": self.mock}
            return {**{name: body[name] for name in body if not name.startswith("document")}, **source}
        if operation == "acknowledge_verification":
            return {"comment": f"Looked into. {body.get('comment')}"}
        if operation == "erase":
            return {**body, "subject": {"call_id": self.call("get_order", ORDER)["call_id"]}}
        real = {"team": "default", "connector": "shop", "connection": "shop", "revision": None}
        real |= {
            "email": "colleague@example.com",
            "operations": ["added"] if "proposals" in operation else {},
        }
        if operation == "save_connector":
            return {**orders(self.mock), **body, "settings": {}, "builtins": []}
        if operation == "save_provider":
            return {**body, "client_secret": SECRET, "groups": [{"group": "staff"}]}
        if operation in ("invite", "create_team"):
            real["name"] = f"name{chance.randrange(10**9)}"
        return {name: real.get(name, value) for name, value in body.items()}

    def _real_call(self, body, chance):
        operation, payload = chance.choice(
            [("get_order", ORDER), ("refund", REFUND), ("refund", {**REFUND, "amount": 500}), ("list", {})]
        )
        generated = body.get("payload")
        if generated and isinstance(generated, dict) and chance.random() < 0.5:
            payload = payload | dict(zip(("order_id", "amount", "note"), generated.values(), strict=False))
        kept = {name: value for name, value in body.items() if name not in ("tool", "on_behalf_of")}
        return {**kept, "connection": "shop", "operation": operation, "payload": payload}


def _id(parts):
    return "".join(one for one in str(parts.get("call_id")) if one in "0123456789abcdef-") or "0"
