"""One web process: uvicorn, serving the ASGI application."""

import logging
import resource

import uvicorn

from reach_admin.cli.address import MOST_CONNECTIONS, listen
from reach_admin.cli.http_limits import BoundedProtocol

# Longer than the 60 s for which proxies keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75


class Server(uvicorn.Server):
    pass


def serve(host: str, port: int) -> None:
    # Each call in flight takes two sockets, and the usual soft limit is 1024.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * MOST_CONNECTIONS), hard))
    config = uvicorn.Config(
        "reach_admin.asgi:application",
        loop="uvloop",
        http=BoundedProtocol,
        ws="none",
        lifespan="on",
        backlog=MOST_CONNECTIONS,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=30,
        # The application believes only the proxies that an admin has listed.
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        # It warns of each malformed request, and any stranger can send those.
        log_level=logging.ERROR,
    )
    Server(config).run([listen(host, port, shared=True)])
