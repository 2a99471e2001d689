"""Celery's tasks. Each finds its own work in the database, so one that runs twice is harmless."""

import logging
import threading
from collections.abc import Callable

import django.db

from reach_admin.celery import app

logger = logging.getLogger(__name__)


def task(name: str) -> Callable[[Callable[[], None]], None]:
    """A task skips its turn while its last run goes on, so that a slow one cannot take every thread."""

    def register(work: Callable[[], None]) -> None:
        running = threading.Lock()

        def run() -> None:
            if not running.acquire(blocking=False):
                return
            try:
                work()
            except django.db.OperationalError:
                logger.warning("The task %s could not reach the database", name)
            except Exception:
                logger.exception("The task %s failed", name)
            finally:
                running.release()
                django.db.connection.close()

        app.task(name=name)(run)

    return register
