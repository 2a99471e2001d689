"""The supervisor's children. They are forks, and so share the memory of the code that it has loaded."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import click

from reach_admin.cli.installation import database

DRAIN_SECONDS = 35
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FORKING = multiprocessing.get_context("fork")
_TICK = 0.1
_SHORTEST_RESTART_DELAY, _LONGEST_RESTART_DELAY = 0.1, 10


class Child:
    def __init__(self, name: str, run: Callable[[], None]) -> None:
        self.name, self._run = name, run
        self._process: BaseProcess | None = None
        self._started_at = self._restart_at = 0.0
        self._delay = _SHORTEST_RESTART_DELAY

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and (code := self._process.exitcode) is not None:
            click.echo(f"The {self.name} process ended ({code}); restarting it.", err=True)
            self.kill()
            quick = now - self._started_at < _LONGEST_RESTART_DELAY
            self._delay = min(self._delay * 2, _LONGEST_RESTART_DELAY) if quick else _SHORTEST_RESTART_DELAY
            self._restart_at = now + self._delay
        if self._process is None and now >= self._restart_at:
            self._process = _FORKING.Process(target=self._live, args=[os.getpid()])
            self._process.start()
            self._started_at = now

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def wait(self, seconds: float) -> None:
        if self._process:
            self._process.join(seconds)

    def kill(self) -> None:
        """With its whole group, so that nothing that it started outlives it."""
        if self._process and self._process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            self._process = None

    def _live(self, parent: int) -> None:
        _leave_home(self.name, parent)
        # Standard output is the supervisor's. Celery would write its farewell there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        # As a user of the embedded database, so that the last part out stops it if the supervisor was killed.
        with database():
            self._run()


def apart[Answer](work: Callable[[], Answer], interrupted: Callable[[], bool]) -> Answer:
    """Run it in a fork, so that no later fork inherits the connections and threads that it opened."""
    with ProcessPoolExecutor(1, _FORKING, _leave_home, ("setup", os.getpid())) as pool:
        pid, answer = pool.submit(os.getpid).result(), pool.submit(work)
        while not wait([answer], _TICK).done:
            if interrupted():
                os.kill(pid, signal.SIGTERM)
                raise click.Abort
        return answer.result()


def _leave_home(name: str, parent: int) -> None:
    # A group of its own, so that Ctrl-C reaches only the supervisor, which then stops all in good order.
    os.setpgid(0, 0)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit())
    if sys.platform == "linux":
        Path("/proc/self/comm").write_text(f"reach-{name}")
    threading.Thread(target=_stop_with, args=[parent], daemon=True).start()


def _stop_with(parent: int) -> None:
    """Does what the supervisor would have done, if that is killed outright."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(DRAIN_SECONDS)
    os.killpg(0, signal.SIGKILL)
