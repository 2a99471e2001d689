"""Stores what a release writes, for later versions to open.

    python -m tests.upgrades.making CHECKOUT_OF_THE_RELEASE tests/upgrades/releases/VERSION

The keys and passwords in those folders were made for this, and guard nothing.
"""

import base64
import gzip
import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from standardwebhooks import Webhook

from tests.support.accounts import Visitor, totp
from tests.support.forms import fields
from tests.support.gateway import PASSWORD, Gateway, call_id
from tests.support.orders import orders
from tests.support.postgres import debian_postgres, postgres_program
from tests.support.upstream import Upstream

UPSTREAM_TOKEN = "the-upstream-token"
HOOK_SECRET = base64.b64encode(b"a secret of thirty-two bytes....").decode()
# An approval covers the connector's address. A proxy from the environment lets the upstream change its port.
PROXY = "ORDERS_PROXY"


def configuration(url):
    settings = {"auth": {"type": "bearer", "token": UPSTREAM_TOKEN}, "proxy": {"env": PROXY}}
    steps = {
        "order": {"call": "orders.get_order", "payload": {"order_id": "flow"}},
        "refund": {"call": "orders.refund", "payload": {"order_id": "flow", "amount": 300}},
    }
    flow = {"effect": "write", "risk": "low", "input": {"type": "object"}, "binding": {"steps": steps}}
    rules = [
        {"allow": "orders.*"},
        {"hold": "orders.refund", "when": "payload.amount > 100"},
        {"hold": "orders.refund", "when": "payload.amount > 1000", "approval": {"quorum": 2}},
        {"deny": "orders.refund", "resources": ["order:closed"]},
    ]
    preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
    return {
        "health": {"probes": False},
        "connectors": {
            "orders": orders(url, settings=settings, write={"preview": preview, "sensitive": ["note"]}),
            "desk": {"kind": "flow", "operations": {"look_and_refund": flow}},
            "hooks": {"kind": "events", "settings": {"secret": HOOK_SECRET}, "builtins": ["events.poll"]},
        },
        "roles": {"refunds": {"rules": rules}},
        "agents": {"support": {"roles": ["refunds"], "rules": [{"allow": "desk.*"}, {"allow": "hooks.*"}]}},
    }


def make_calls(gateway, agent, upstream):
    def refund(order_id, amount, **more):
        return agent.call("orders.refund", {"order_id": order_id, "amount": amount, "note": "退款"}, **more)

    upstream.on("POST /orders/lost/refunds", lambda seen: seen.reset())
    calls = {
        "erased": agent.call("orders.get_order", {"order_id": "private"}),
        "done": refund("done", 1, key="once"),
        "denied": refund("closed", 1),
        "unknown": refund("lost", 1),
        "approved": refund("approved", 200),
        "rejected": refund("rejected", 200),
        "held": refund("held", 200),
        "half approved": refund("large", 2000),
        "flow": agent.call("desk.look_and_refund"),
    }
    for name in ("approved", "half approved"):
        gateway.approver.approve(calls[name]).raise_for_status()
    gateway.approver.post(f"approvals/{call_id(calls['rejected'])}/reject", comment="No").raise_for_status()
    assert agent.outcome(calls["approved"])["status"] == "succeeded"
    gateway.admin.post("audit/erase", subject={"call_id": call_id(calls["erased"])}).raise_for_status()
    states = {name: agent.state(call) for name, call in calls.items()}
    return {
        name: {"id": call_id(one), "status": one["status"], "data": one["data"]}
        for name, one in states.items()
    }


def send_event(gateway, event_id):
    body, at = '{"type": "order.paid"}', datetime.now(UTC)
    headers = {
        "webhook-id": event_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(HOOK_SECRET).sign(event_id, at, body),
    }
    gateway.http.post(f"{gateway.url}/api/hooks/hooks", content=body, headers=headers).raise_for_status()


def add_authenticator(gateway, name):
    visitor, page = Visitor(gateway), "/settings/account/app"
    assert visitor.sign_in(name).is_redirect
    if again := visitor.get(page).headers.get("location"):
        visitor.submit(again, password=PASSWORD)
    key = re.search(r'id="key">(\w+)', form := visitor.get(page).text)[1]
    assert visitor.post(page, data=fields(form, {"code": totp(key)})).is_redirect
    return key


def use(gateway, upstream):
    """Returns what a later version must find."""
    gateway.admin = gateway.person("admin", name="admin")
    gateway.approver = gateway.person("approver", name="approver")
    second = gateway.person("approver", name="second-approver")
    gateway.apply(**configuration(upstream.url))
    agent, revoked = gateway.key("support"), gateway.key("support")
    gateway.admin.delete(f"keys/{revoked.token[:12]}").raise_for_status()
    authenticator = add_authenticator(gateway, "approver")
    send_event(gateway, "before")
    gateway.run("audit", "rotate-key")
    return {
        "calls": make_calls(gateway, agent, upstream),
        "configuration": gateway.run("export").stdout,
        "tokens": {one.name: one.token for one in (gateway.admin, gateway.approver, second)},
        "key": agent.token,
        "revoked key": revoked.token,
        "authenticator": authenticator,
        "checkpoint": gateway.run("audit", "checkpoint").stdout,
    }


def main(release, folder):
    folder.mkdir(parents=True)
    os.chdir(release)
    with debian_postgres() as server, Upstream() as upstream, TemporaryDirectory() as scratch:
        url = server.database()
        variables = {"REACH_DATABASE_URL": url, "PYTHONPATH": str(release), PROXY: upstream.url}
        with Gateway(Path(scratch, "home"), **variables).running(workers=1) as gateway:
            expected = use(gateway, upstream)
        gateway.run("backup", folder / "reach.backup")
        # Without the broker's schema, which is PGMQ's own code and holds only wake-ups.
        dump = ["--format=custom", "--compress=0", "--exclude-schema=pgmq"]
        dumped = subprocess.check_output([postgres_program("pg_dump"), *dump, url])
    (folder / "database.dump.gz").write_bytes(gzip.compress(dumped))
    (folder / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
