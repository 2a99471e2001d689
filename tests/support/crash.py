"""Mixed writes while processes are killed at seeded moments, judged by an upstream's own log."""

import asyncio
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx
import psutil
import psycopg

from reach_admin.jobs.states import OPEN
from tests.support.gateway import at_once, unique
from tests.support.servers import eventually
from tests.support.upstream import Upstream

SENDERS = 16
KINDS = ("plain", "deduplicated", "reconciled", "queued", "held")
NO_FAULTS = {"unrecorded": 0, "applied twice": 0, "lost": 0, "left running": 0, "misreported": 0}
# A proxy whose node has died answers with a page, which is not JSON.
NO_ANSWER = (httpx.TransportError, ValueError)
_JOBS = "SELECT id::text, state FROM reach_job WHERE connector = %s"
_LOCKS = """SELECT count(*) FROM reach_lock LEFT JOIN reach_job ON id = job_id
    WHERE id IS NULL OR connector = %s"""
_INPUT = {"type": "object", "properties": {"ref": {"type": "string"}, "account": {"type": "string"}}}


class Bank:
    """Applies each write that it is sent, unless it has seen its deduplication key. Some replies fail."""

    def __init__(self, upstream, seed):
        self.failing = 0.02
        self.applied, self.calls, self._keys, self._chance = Counter(), set(), set(), random.Random(seed)
        upstream.on("POST", self._write)
        upstream.on("GET", lambda seen: {"applied": seen.query["ref"] in self.applied})

    async def _write(self, seen):
        self.calls.add(seen.headers["X-Reach-Call-Id"])
        key = seen.headers.get("Idempotency-Key")
        if key is None or key not in self._keys:
            self._keys.add(key)
            self.applied[seen.json["ref"]] += 1
        await asyncio.sleep(self._chance.uniform(0, 0.03))
        roll = self._chance.random()
        return seen.reset() if roll < self.failing / 2 else 502 if roll < self.failing else {}


def bank_connector(url):
    write = {"risk": "low", "binding": {"method": "POST", "path": "/transfers"}, "input": _INPUT}
    write["resource"] = "account:{account}"
    reconcile = {"operation": "look", "payload": {"ref": "{ref}"}, "when": "result.applied", "settle": 2}
    operations = {
        "look": {"effect": "read", "binding": {"method": "GET", "path": "/transfers"}, "input": _INPUT},
        "plain": write,
        "deduplicated": write | {"idempotency_header": "Idempotency-Key"},
        "reconciled": write | {"reconcile": reconcile},
        "queued": write | {"route": "queue"},
        "held": write | {"risk": "high"},
    }
    resilience = {"backoff": 0.05, "breaker_failures": 1000}
    return {"kind": "http", "settings": {"url": url}, "resilience": resilience, "operations": operations}


class Writes:
    """Sends numbered writes to a bank, approves those that are held, and judges what became of them."""

    def __init__(self, gateway, upstream, seed, urls=()):
        self.gateway, self.seed, self.urls = gateway, seed, urls or [gateway.url]
        self.bank, self.replies = Bank(upstream, seed), {}
        self.name = gateway.connector(bank_connector(upstream.url), unique("bank"))
        self.agent, self.approver = gateway.agent({"allow": f"{self.name}.*"}), gateway.approver

    def send(self, client, number):
        self.replies[str(number)] = self._send(client, number)

    def faults(self):
        """The four counts that must be zero, and a fifth: outcomes that the upstream's log contradicts."""
        with suppress(AssertionError):
            eventually(self._approve_and_see_if_finished, seconds=150)
        return self._counts()

    def _send(self, client, number):
        """As a careful agent does: it repeats a call only under an idempotency key, or if told it may."""
        chance = random.Random(f"{self.seed} {number}")
        kind = chance.choices(KINDS, (6, 4, 4, 5, 1))[0]
        body = {
            "tool": f"{self.name}.{kind}",
            "payload": {"ref": str(number), "account": str(chance.randrange(200))},
        }
        keyed = chance.random() < 0.7
        headers = {"Authorization": f"Bearer {self.agent.token}"}
        headers |= {"Idempotency-Key": f"write-{number}"} if keyed else {}
        for _ in range(600):
            try:
                reply = client.post(f"{chance.choice(self.urls)}/api/call", json=body, headers=headers).json()
                if reply["code"] != 503 or not (keyed or reply["error"]["retryable"]):
                    if kind == "held" and reply["code"] == 202:
                        self._approve(reply["meta"]["call_id"])
                    return reply
            except NO_ANSWER as error:
                if not keyed and not isinstance(error, httpx.ConnectError):
                    return None
            time.sleep(0.2)
        raise AssertionError("the gateway did not come back")

    def _approve(self, call_id):
        with suppress(*NO_ANSWER):
            self.approver.approve(call_id)

    def _approve_and_see_if_finished(self):
        with suppress(psycopg.OperationalError):
            open_jobs = self.gateway.sql(f"{_JOBS} AND state = ANY (%s)", self.name, list(OPEN))
            for call_id, state in open_jobs:
                if state == "pending_approval":
                    self._approve(call_id)
            time.sleep(0.3)
            return not open_jobs
        return False

    def _counts(self):
        self.states = states = dict(self.gateway.sql(_JOBS, self.name))
        intents = {
            one
            for (one,) in self.gateway.sql(
                "SELECT call_id::text FROM reach_ledger WHERE event = 'call.intent'"
            )
        }
        accepted = {
            ref: one["meta"]["call_id"]
            for ref, one in self.replies.items()
            if one and one["code"] in (0, 202)
        }
        told = {
            ref: states.get(accepted.get(ref)) or one["status"] for ref, one in self.replies.items() if one
        }
        [(locks,)] = self.gateway.sql(_LOCKS, self.name)
        return {
            "unrecorded": len(self.bank.calls - intents),
            "applied twice": sum(times > 1 for times in self.bank.applied.values()),
            "lost": sum(states.get(one) in (None, "queued", "pending_approval") for one in accepted.values()),
            "left running": list(states.values()).count("running") + locks,
            "misreported": sum(
                (status == "succeeded") != (ref in self.bank.applied)
                for ref, status in told.items()
                if status != "unknown"
            ),
        }


class CrashTest:
    def __init__(self, gateway, writes, kills, seed, others=()):
        """`others` are more nodes of the same installation. Calls are spread over those that serve them."""
        self.gateway, self.writes, self.kills, self.seed = gateway, writes, kills, seed
        self.nodes = [gateway, *others]
        self.killed = Counter()
        self._numbers = count()

    def run(self):
        with Upstream() as upstream:
            urls = [node.url for node in self.nodes if node.processes("web")]
            self._sent = sent = Writes(self.gateway, upstream, self.seed, urls)
            killer = threading.Thread(target=self._kill)
            killer.start()
            at_once(SENDERS, self._send_all)
            killer.join()
            faults = sent.faults()
            self.bank, self.states = sent.bank, sent.states
            return faults

    def _send_all(self, _):
        with httpx.Client(timeout=60) as client:
            while (number := next(self._numbers)) < self.writes:
                self._sent.send(client, number)

    def _kill(self):
        chance = random.Random(self.seed)
        moments = sorted(chance.sample(range(self.writes // 20, self.writes * 9 // 10), self.kills))
        victims = [("web", "worker", "postgres")[index % 3] for index in range(self.kills)]
        for moment, part in zip(moments, chance.sample(victims, len(victims)), strict=True):
            eventually(lambda moment=moment: len(self._sent.replies) >= moment, seconds=600)
            running = eventually(
                lambda part=part: [one for node in self.nodes for one in node.processes(part)], 120
            )
            with suppress(psutil.Error):
                target = chance.choice(running)
                for process in [target, *target.children()]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                self.killed[part] += 1
