"""One web process: uvicorn, serving the ASGI application."""

import asyncio
import logging
import resource
import select
import socket
import sys

import uvicorn

from reach_admin import packets
from reach_admin.cli.address import MOST_CONNECTIONS, listen
from reach_admin.cli.http_protocol import BoundedProtocol

# Longer than the 60 s for which proxies keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75
# Longer than the `keepalive_timeout` in deploy/nginx.conf, for the same reason.
LINGER_SECONDS = 3
_ARRIVAL_CHECKS, _BETWEEN_ARRIVAL_CHECKS = 10, 0.2


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        from reach_admin.gateway.runtime import Runtime

        runtime = Runtime.in_background()
        runtime.leaving = True
        if runtime.watcher.snapshot.settings.trusted_proxies:
            await self._linger()
            await self._take_last_arrivals(sockets or [])
        # uvicorn waits for requests in flight, and a long poll would outlast its patience.
        runtime.jobs.stop_waiting()
        await super().shutdown(sockets)

    async def _linger(self) -> None:
        """Serve on with `Connection: close`, until the proxy holds no connection that it could reuse.

        If one were closed just as it sent a write, it could not tell whether the write had arrived.
        """
        self.server_state.lame_duck = True
        for connection in list(self.server_state.connections):
            connection.retire(within=0)
        await asyncio.sleep(LINGER_SECONDS)

    async def _take_last_arrivals(self, listeners: list[socket.socket]) -> None:
        """Closing a listener resets the connections in its backlog, whose requests may already be sent.

        So new ones are first ignored. They try again, are refused, and go to another node.
        """
        if sys.platform == "linux":
            for listener in listeners:
                packets.attach_filter(listener, packets.NO_NEW_CONNECTIONS)
        for _ in range(_ARRIVAL_CHECKS):
            await asyncio.sleep(_BETWEEN_ARRIVAL_CHECKS)
            unheard = any(getattr(one, "cycle", True) is None for one in self.server_state.connections)
            if not (unheard or any(map(_has_backlog, listeners))):
                return


def _has_backlog(listener: socket.socket) -> bool:
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(0))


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
