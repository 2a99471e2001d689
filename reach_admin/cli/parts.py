"""The processes that `start` supervises: `python -m reach_admin.cli.parts web|worker|scheduler`."""

import os
import signal
import sys
import threading
import warnings

from reach_admin.cli.installation import close_django, database, set_up_django
from reach_admin.discovery import modules_in

MOST_CONNECTIONS = 8192


def stop_with_parent() -> None:
    """The supervisor holds the other end of our input, which closes however it dies."""

    def watch() -> None:
        while os.read(0, 1024):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def web(host: str, port: str, workers: str) -> None:
    import resource

    from granian import Granian
    from granian.constants import HTTPModes, Interfaces, Loops
    from granian.log import LogLevels

    # Each call in flight takes two sockets, and the usual soft limit is 1024.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * MOST_CONNECTIONS), hard))
    Granian(
        "reach_admin.asgi:application",
        address=host,
        port=int(port),
        interface=Interfaces.ASGI,
        workers=int(workers),
        loop=Loops.uvloop,
        http=HTTPModes.http1,
        websockets=False,
        backlog=MOST_CONNECTIONS,
        backpressure=MOST_CONNECTIONS,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=30,
        log_level=LogLevels.warning,
    ).serve()


def worker() -> None:
    set_up_django()
    from celery.exceptions import SecurityWarning
    from celery.signals import setup_logging

    from reach_admin.celery import app
    from reach_admin.gateway.runtime import Runtime

    modules_in("reach_admin.gateway.tasks")
    setup_logging.connect(_keep_our_logging)
    # It warns of root because a pickled message could run code, and ours are JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    Runtime.in_background("worker")
    try:
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(["--quiet", "worker", "--pool=threads", "--concurrency=8", *alone])
    finally:
        close_django()


def scheduler() -> None:
    from reach_admin.celery import app

    # The schedule is static, so there is nothing to keep in a file.
    app.start(
        ["--quiet", "beat", "--scheduler=celery.beat:Scheduler", "--max-interval=1", "--loglevel=ERROR"]
    )


def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone if anything listens for this signal."""


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    stop_with_parent()
    # As a user of the embedded database, so that the last part out stops it if the supervisor was killed.
    with database():
        if name == "web":
            web(*arguments)
        else:
            {"worker": worker, "scheduler": scheduler}[name]()
