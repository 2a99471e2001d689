"""The Celery app. It imports no Django app, so the scheduler stays small and any layer can wake a task."""

import logging
import os

from celery import Celery
from psycopg.conninfo import make_conninfo

from reach_admin import home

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

app = Celery("reach_admin", fixups=[])
app.conf.update(
    task_default_queue="reach",
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_pool_limit=2,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    # A tick that no worker took in time is dropped, since the next one does the same work.
    beat_schedule={
        name: {"task": name, "schedule": seconds, "options": {"expires": seconds * 5}}
        for name, seconds in PERIODS.items()
    },
)
if broker := os.environ.get("REACH_BROKER_URL"):
    app.conf.update(broker_url=broker)
else:
    app.conf.update(broker_url="pgmq://database")
    app.conf.broker_transport_options = {
        # As key=value, because the transport's own URL parsing loses the socket folder and sslmode.
        "conn_string": make_conninfo(home.database_url(), connect_timeout=3),
        "init_extension": False,
        "wait_time_seconds": 0,
        "polling_interval": 0.05,
        "visibility_timeout": 60,
        "pool_size": 1,
        "pool_timeout": 3,
    }


def wake(task: str = DRAIN) -> None:
    """A message only wakes a worker: the rows are the truth, and a sweep finds them if this is lost."""
    try:
        app.send_task(task, expires=10)
    except Exception as error:
        logger.warning("The broker did not take a wake-up for %s: %s", task, type(error).__name__)
