"""A real installation, driven as its users drive it: by commands and over HTTP."""

import json
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.support import enrolling
from tests.support.servers import eventually, free_port

PASSWORD = "correct horse battery staple"
COMMAND = [sys.executable, "-m", "reach_admin.cli.main"]


def unique(stem):
    return f"{stem}-{secrets.token_hex(3)}"


def at_once(count, work):
    """`work(index)` on that many threads, with the results in order."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


class Client:
    """Whoever holds a bearer token."""

    def __init__(self, gateway, token, name, base=""):
        self.gateway, self.token, self.name, self._base = gateway, token, name, base

    def request(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        return self.gateway.http.request(
            method, f"{self.gateway.url}{self._base}{path}", headers=headers, **options
        )

    def get(self, path, **params):
        return self.request("GET", path, params=params or None)

    def post(self, path, **body):
        return self.request("POST", path, json=body)

    def put(self, path, **body):
        return self.request("PUT", path, json=body)

    def delete(self, path):
        return self.request("DELETE", path)


class Agent(Client):
    def send(self, target, payload=None, *, key=None, headers=None, **fields):
        connection, _, operation = target.partition(".")
        body = {"connection": connection, "operation": operation, "payload": payload or {}, **fields}
        headers = {**({"Idempotency-Key": key} if key else {}), **(headers or {})}
        return self.request("POST", "/api/call", headers=headers, json=body)

    def call(self, target, payload=None, **fields):
        """The envelope of a call to `connector.operation`."""
        return self.send(target, payload, **fields).json()

    def state(self, call):
        return self.get(f"/api/calls/{call_id(call)}").json()

    def outcome(self, call, wait=40):
        return self.get(f"/api/calls/{call_id(call)}", wait=wait).json()


class Person(Client):
    def __init__(self, gateway, token, name):
        super().__init__(gateway, token, name, "/api/admin/")

    def review(self, call):
        return self.get(f"approvals/{call_id(call)}").raise_for_status().json()

    def approve(self, call, **body):
        digest = body.pop("digest", None) or self.get(f"approvals/{call_id(call)}").json().get(
            "digest", "unseen"
        )
        return self.post(f"approvals/{call_id(call)}/approve", digest=digest, **body)


def call_id(call):
    return call if isinstance(call, str) else call["meta"]["call_id"]


class Gateway:
    def __init__(self, home, **environment):
        self.home = Path(home)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {**os.environ, "REACH_HOME": str(home), "REACH_PASSWORD": PASSWORD, **environment}
        self.environment.pop("DJANGO_ALLOW_ASYNC_UNSAFE", None)
        self.log = self.home.with_name(f"{self.home.name}.log")
        self.process = None
        # A new connection for each request, so that requests spread over the web workers.
        self.http = httpx.Client(
            timeout=90, limits=httpx.Limits(max_keepalive_connections=0), trust_env=False
        )

    def run(self, *arguments, check=True, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)], env=self.environment, capture_output=True, text=True, **options
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def launch(self, *arguments, workers=2, command="start"):
        arguments = [command, "--port", self.port, *(["--workers", workers] if workers else []), *arguments]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *map(str, arguments)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start(self, *arguments, workers=2, command="start"):
        self.launch(*arguments, workers=workers, command=command)
        eventually(lambda: self.process.poll() is not None or self.is_ready(), seconds=120)
        assert self.process.poll() is None, self.log.read_text()
        if workers:
            eventually(lambda: self.sql("SELECT count(*) FROM reach_process")[0][0] > workers, seconds=120)
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait(90)

    @contextmanager
    def running(self, *arguments, **options):
        try:
            yield self.start(*arguments, **options)
        finally:
            self.stop()
            self.log.unlink(missing_ok=True)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get(f"{self.url}/readyz").status_code == 200
        return False

    def processes(self, part):
        """The supervisor's own children of one kind: web, worker, scheduler or postgres."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if child.name().removeprefix("reach-") == part:
                    found.append(child)
        return found

    @cached_property
    def database_url(self):
        return self.run("db-url").stdout.strip()

    def sql(self, query, *parameters):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    def ledger(self, call):
        """A call's entries in order: their facts, with the body under "body"."""
        query = """SELECT facts::json, text::json FROM reach_ledger
            LEFT JOIN reach_ledger_body ON entry_id = id WHERE call_id = %s ORDER BY id"""
        return [{**facts, "body": body} for facts, body in self.sql(query, call_id(call))]

    def settle(self):
        """Wait until every process runs the latest configuration."""
        behind = """SELECT 1 FROM reach_process WHERE seen_at > now() - interval '6 s'
            AND version < (SELECT version FROM registry_installation)"""
        eventually(lambda: not self.sql(behind))

    @cached_property
    def admin(self):
        return self.person("admin")

    @cached_property
    def approver(self):
        return self.person("approver")

    @cached_property
    def auditor(self):
        return self.person("auditor")

    def person(self, *roles, team=None, connector=None, name=None, password=None):
        """Someone with these roles. On the shared gateway they can sign in only if given a password."""
        name = name or unique(roles[0] if roles else "person")
        if str(self.home) != os.environ.get("REACH_HOME"):
            command = [
                sys.executable,
                "-P",
                enrolling.__file__,
                json.dumps([name, PASSWORD, roles, team, connector]),
            ]
            return Person(
                self, subprocess.check_output(command, env=self.environment, text=True).strip(), name
            )
        return Person(self, enrolling.enrol(name, password, roles, team, connector), name)

    def apply(self, **sections):
        response = self.admin.post("config", config=sections)
        assert response.status_code == 200, response.text
        self.settle()
        return response.json()

    def switch(self, path, **body):
        self.admin.put(path, **body).raise_for_status()
        self.settle()

    def connector(self, definition, name=None):
        name = name or unique("orders")
        self.apply(connectors={name: definition})
        return name

    def agent(self, *rules, name=None, **fields):
        name = name or unique("agent")
        self.apply(agents={name: {"rules": list(rules), **fields}})
        return self.key(name)

    def key(self, agent, **fields):
        return Agent(
            self, self.admin.post(f"agents/{agent}/keys", **fields).raise_for_status().json()["key"], agent
        )
