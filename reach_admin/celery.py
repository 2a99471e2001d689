"""The Celery app. It imports no Django app, so the scheduler stays small and any layer can wake a task."""

import logging
import threading
import time

from celery import Celery

from reach_admin import broker

logger = logging.getLogger(__name__)

DRAIN = "reach.drain"
PERIODS = {
    "reach.sweep": 1,
    "reach.notify": 1,
    "reach.tend_flows": 1,
    "reach.push_events": 1,
    "reach.seal": 2,
    "reach.export_traces": 5,
    "reach.check_health": 10,
    "reach.audit_upkeep": 60,
    "reach.check_sources": 600,
    "reach.forget": 60,
    "reach.tidy": 60,
}
_BETWEEN_WAKE_UPS = 0.02

app = Celery("reach_admin", fixups=[])
app.conf.update(
    task_default_queue="reach",
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_pool_limit=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    # A tick that no worker took in time is dropped, since the next one does the same work.
    beat_schedule={
        name: {"task": name, "schedule": seconds, "options": {"expires": seconds * 5}}
        for name, seconds in PERIODS.items()
    },
    **broker.celery_settings(),
)


def broker_trouble() -> str | None:
    """Why the broker cannot be reached, if it cannot."""
    with app.connection_for_write() as connection:
        try:
            connection.ensure_connection(max_retries=0)
            app.amqp.queues[app.conf.task_default_queue].bind(connection.default_channel).declare()
        except Exception as error:
            return str(error).strip() or type(error).__name__
    return None


class _Waker:
    """Sends from a thread of its own, so that a broker that hangs holds up no call and no exit."""

    def __init__(self) -> None:
        self._wanted: set[str] = set()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def ask(self, task: str) -> None:
        with self._changed:
            self._wanted.add(task)
            self._changed.notify()
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._send, name="waker", daemon=True)
                self._thread.start()

    def _send(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted)
                tasks, self._wanted = self._wanted, set()
            for task in tasks:
                try:
                    app.send_task(task, expires=10)
                except Exception as error:
                    logger.warning("The broker did not take a wake-up for %s: %s", task, type(error).__name__)
            time.sleep(_BETWEEN_WAKE_UPS)


_waker = _Waker()


def wake(task: str = DRAIN) -> None:
    """Returns at once. The rows are the truth, and a sweep finds them if this message is lost."""
    _waker.ask(task)
