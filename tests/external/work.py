"""What must work on every database and broker."""

import re
from copy import copy

from tests.support.gateway import call_id
from tests.support.orders import Shop
from tests.support.servers import eventually


def does_its_work(gateway, upstream):
    """A read, an approved write, a queued one, and the schedule's expiring and sealing. Returns the shop."""
    rules = [
        {"allow": "@.*"},
        {"hold": "@.refund", "when": "payload.amount == 500"},
        {"hold": "@.refund", "when": "payload.amount == 600", "approval": {"expires": 1}},
    ]
    made = Shop(gateway, upstream, rules=rules, write={"route": "queue"})
    assert made.get()["status"] == "succeeded"
    held, left, queued = made.refund(500), made.refund(600), made.refund(1)
    assert [one["status"] for one in (held, queued)] == ["pending_approval", "queued"]
    gateway.approver.approve(held).raise_for_status()
    ends = [made.agent.outcome(one)["status"] for one in (held, queued, left)]
    assert ends == ["succeeded", "succeeded", "expired"], gateway.log.read_text()[:3000]
    assert sorted(one.json["amount"] for one in upstream.requests("POST")) == [1, 500]
    assert [entry["status"] for entry in gateway.ledger(call_id(left))].count("expired") == 1
    eventually(lambda: not gateway.sql("SELECT 1 FROM reach_unsealed"))
    [(entries, leaves)] = gateway.sql("SELECT count(*), (SELECT size FROM reach_log) FROM reach_ledger")
    assert entries == leaves
    return made


def complaints(gateway):
    return [
        line
        for line in gateway.log.read_text().splitlines()
        if re.search('"warning"|"error"|ERROR|Traceback', line)
    ]


def with_variables(gateway, **variables):
    """The same installation, for commands."""
    other = copy(gateway)
    other.environment = {**gateway.environment, **variables}
    return other


def refusal(gateway, *command):
    done = gateway.run(*command, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr
