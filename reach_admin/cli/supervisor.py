"""Runs the parts as child processes: restarts one that dies, and drains them all on a signal."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

import click
import psycopg

from reach_admin.cli.installation import database
from reach_admin.errors import Unavailable

DRAIN_SECONDS = 35
_TICK = 0.1
_LONGEST_RESTART_DELAY = 10


class Child:
    def __init__(self, name: str, module: str, *arguments: str) -> None:
        self.name = name
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = self._restart_at = 0.0
        self._delay = _TICK

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            click.echo(
                f"The {self.name} process ended ({self._process.returncode}); restarting it.", err=True
            )
            self.kill()
            quick = now - self._started_at < _LONGEST_RESTART_DELAY
            self._delay = min(self._delay * 2, _LONGEST_RESTART_DELAY) if quick else _TICK
            self._restart_at = now + self._delay
        if self._process is None and now >= self._restart_at:
            # It reads the pipe on its input, and so notices if this process is killed outright.
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=2, process_group=0)
            self._started_at = now

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def wait(self, seconds: float) -> None:
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)

    def kill(self) -> None:
        """With its whole group: a web server's workers outlive it otherwise."""
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self._process = None


def parts(host: str, port: int, workers: int, only: str | None = None) -> list[Child]:
    arguments = {"web": [host, str(port), str(workers)], "worker": [], "scheduler": []}
    if only in (None, "web"):
        check_port(host, port)
    return [
        Child(name, "reach_admin.cli.parts", name, *given)
        for name, given in arguments.items()
        if only in (None, name)
    ]


def check_port(host: str, port: int) -> None:
    # Granian binds with SO_REUSEPORT, and would silently share the port with another server.
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise Unavailable(f"Cannot listen on {host}:{port}: {cause}. Choose another with --port.") from None


def is_ready(host: str, port: int) -> bool:
    connection = HTTPConnection({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port, timeout=2)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


class Supervisor:
    def __init__(self) -> None:
        self.stopping = False
        self._children: list[Child] = []
        self._postgres_retry_at = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """The embedded database runs for the whole block, and no child outlives it."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop_soon)
        with database() as self._postgres:
            try:
                yield
            finally:
                self._drain()

    def add(self, *children: Child) -> None:
        self._children += children

    def until(self, done: Callable[[], bool] = lambda: False) -> bool:
        """Keep everything running. Returns False if a signal came first."""
        while not self.stopping:
            self._keep_postgres_running()
            for child in self._children:
                child.keep_running()
            if done():
                return True
            time.sleep(_TICK)
        return False

    def _stop_soon(self, *_: object) -> None:
        self.stopping = True

    def _keep_postgres_running(self) -> None:
        if self._postgres and time.monotonic() >= self._postgres_retry_at:
            self._postgres_retry_at = time.monotonic() + 0.5
            try:
                self._postgres.ensure_running()
            except (Unavailable, psycopg.OperationalError) as error:
                click.echo(f"{error}; trying again.", err=True)

    def _drain(self) -> None:
        """In order, so that calls in flight still find the worker, and what was added last goes last."""
        for child in self._children:
            child.terminate()
            child.wait(DRAIN_SECONDS)
        for child in self._children:
            child.kill()
