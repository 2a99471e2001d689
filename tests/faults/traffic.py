"""A steady, light load of every kind of request on kept-alive connections, and what must hold after it."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import httpx

from tests.support.crash import NO_ANSWER, NO_FAULTS, Writes
from tests.support.gateway import Client
from tests.support.servers import eventually
from tests.support.upstream import Upstream

SERVED = {200, 202}
FORBIDDEN = {"ref": "forbidden", "account": "forbidden"}
NO_REPLY = "no reply"
MOST_LOG_LINES = 100
SENT_UNAPPROVED = """
    WITH held AS (SELECT call_id, event, facts::json->>'digest' AS digest FROM reach_ledger
        JOIN reach_job ON reach_job.id = call_id WHERE reach_job.operation = 'held')
    SELECT call_id, digest FROM held WHERE event = 'call.intent'
    EXCEPT SELECT call_id, digest FROM held WHERE event = 'approval.granted'"""


class Load:
    """Repeats each piece of work on a thread of its own until the block ends."""

    def __init__(self):
        self._ended, self._threads, self._running = threading.Event(), ThreadPoolExecutor(64), []

    def repeat(self, work, pause=0.1, threads=1):
        def again_and_again():
            while not self._ended.wait(pause):
                with suppress(*NO_ANSWER):
                    work()

        self._running += [self._threads.submit(again_and_again) for _ in range(threads)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._threads.shutdown()
        for one in self._running:
            one.result()


class Traffic(httpx.HTTPTransport):
    def __init__(self, gateway, upstream, tls):
        super().__init__(verify=tls)
        self.gateway, self.writes = gateway, Writes(gateway, upstream, seed=1)
        self.writes.bank.failing = 0
        self.answers = []
        """The kind of each request, and its HTTP status."""
        self.errors, self.recorded = set(), set()
        self.agent, self.read = self.writes.agent, f"{self.writes.name}.look"
        self._reader = gateway.key(self.agent.name, scope=[self.read])
        self._client, self._numbers = httpx.Client(transport=self, timeout=90), count()
        self._held = self.agent.call(f"{self.writes.name}.held", {"ref": "awaited", "account": "awaited"})

    def handle_request(self, request):
        kind, status = request.extensions.get("kind", "write"), NO_REPLY
        try:
            response = super().handle_request(request)
            status, body = response.status_code, response.read()
            if body.startswith(b'{"code":'):
                self._note(json.loads(body))
            return response
        finally:
            self.answers.append((kind, status))

    def join(self, load):
        load.repeat(lambda: self.writes.send(self._client, next(self._numbers)), threads=2)
        load.repeat(self._read, pause=0.03, threads=2)
        load.repeat(self._mcp)
        load.repeat(lambda: self._reader.send(f"{self.writes.name}.plain", FORBIDDEN), pause=0.3)
        load.repeat(lambda: self._send("wait", f"/api/calls/{self._held['meta']['call_id']}?wait=1"))
        load.repeat(lambda: self._send("admin", "/api/admin/approvals", by=self.gateway.admin), pause=0.5)
        load.repeat(lambda: self._send("page", "/sign-in"), pause=0.5)

    def statuses(self):
        return {status for _, status in self.answers}

    def wait_for(self, statuses, kinds=("write", "read", "mcp", "wait", "admin", "page")):
        """Until a request of each kind gets one of these statuses."""
        start = len(self.answers)
        eventually(lambda: {kind for kind, one in self.answers[start:] if one in statuses} >= set(kinds), 90)

    def _read(self):
        self._send("read", "/api/call", {"tool": self.read, "payload": {"ref": "0"}})

    def _mcp(self):
        params = {"name": self.read.replace(".", "__"), "arguments": {"ref": "0"}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        response = self._send("mcp", "/mcp", message)
        if response.status_code == 200 and response.json().get("result", {"isError": True}).get("isError"):
            self.answers.append(("mcp", 503 if "unavailable" in response.text else response.text))

    def _send(self, kind, path, body=None, by=None):
        token = (by or self.agent).token
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        method, url = "POST" if body else "GET", self.gateway.url + path
        return self._client.request(method, url, json=body, headers=headers, extensions={"kind": kind})

    def _note(self, envelope):
        if envelope["code"] == 0:
            self.recorded.add(envelope["meta"]["call_id"])
        elif error := envelope.get("error"):
            self.errors.add(error["type"])


@contextmanager
def under_load(gateway, nodes, tls=True):
    """Afterwards all is served and sealed again, the promises have held, and no log was flooded."""
    lengths = [node.log.stat().st_size for node in nodes]
    with Upstream() as upstream, Traffic(gateway, upstream, tls) as traffic:
        with Load() as load:
            traffic.join(load)
            traffic.wait_for(SERVED)
            yield traffic
            traffic.wait_for(SERVED)
        assert traffic.writes.faults() == NO_FAULTS
        assert FORBIDDEN["ref"] not in traffic.writes.bank.applied
        assert gateway.sql(SENT_UNAPPROVED) == []
        finished = gateway.sql("SELECT call_id::text FROM reach_ledger WHERE event = 'call.finished'")
        assert traffic.recorded <= {one for (one,) in finished}
        eventually(lambda: is_sealed(gateway), seconds=60)
    for node, length in zip(nodes, lengths, strict=True):
        lines = node.log.read_bytes()[length:].decode().splitlines()
        assert len(lines) <= MOST_LOG_LINES, Counter(line[35:150] for line in lines).most_common(8)


def is_sealed(gateway):
    admin = Client(gateway, gateway.admin.token, gateway.admin.name)
    return "reach_ledger_unsealed_entries 0.0" in admin.get("/metrics").text
