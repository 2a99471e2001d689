"""Keeps the parts and the embedded Postgres running, and drains them all on a signal."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

import click
import psycopg

from reach_admin.cli.children import DRAIN_SECONDS, STOP_SIGNALS, Child
from reach_admin.cli.installation import database
from reach_admin.errors import Unavailable

_TICK = 0.1


class Supervisor:
    def __init__(self) -> None:
        self.stopping = False
        self._children: list[Child] = []
        self._postgres_retry_at = 0.0
        self._postgres_failing = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """The embedded database runs for the whole block, and no child outlives it."""
        for number in STOP_SIGNALS:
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
                self._postgres_failing = False
            except (Unavailable, psycopg.OperationalError) as error:
                if not self._postgres_failing:
                    click.echo(f"{error}; trying again.", err=True)
                self._postgres_failing = True

    def _drain(self) -> None:
        """A kind at a time and in order, so that calls in flight still find the worker."""
        for _, group in groupby(self._children, attrgetter("name")):
            alike, deadline = list(group), time.monotonic() + DRAIN_SECONDS
            for child in alike:
                child.terminate()
            for child in alike:
                child.wait(max(deadline - time.monotonic(), 0))
        for child in self._children:
            child.kill()
