"""A worker that hears no ticks makes its own, so that a lost broker or scheduler stops no periodic task."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery.signals import task_prerun, worker_init, worker_shutdown

from reach_admin.celery import PERIODS, app

logger = logging.getLogger(__name__)

SILENCE = 5.0
_LOOKS_EVERY = 0.25


class StandIn:
    def __init__(self) -> None:
        self._heard_at = 0.0
        self._stopping = threading.Event()

    def start(self, **_: Any) -> None:
        self._heard_at = time.monotonic()
        threading.Thread(target=self._tick, name="ticks", daemon=True).start()

    def stop(self, **_: Any) -> None:
        self._stopping.set()

    def hear(self, task: Any, **_: Any) -> None:
        if task.name in PERIODS:
            self._heard_at = time.monotonic()

    def _tick(self) -> None:
        due: dict[str, float] = {}
        with ThreadPoolExecutor(len(PERIODS)) as threads:
            while not self._stopping.wait(_LOOKS_EVERY):
                now = time.monotonic()
                if now - self._heard_at < SILENCE:
                    due.clear()
                    continue
                if not due:
                    logger.warning("No ticks come from the scheduler, so this worker is making its own")
                for name, period in PERIODS.items():
                    if now >= due.get(name, now):
                        due[name] = now + period
                        threads.submit(app.tasks[name].run)


_stand_in = StandIn()
worker_init.connect(_stand_in.start)
worker_shutdown.connect(_stand_in.stop)
task_prerun.connect(_stand_in.hear)
