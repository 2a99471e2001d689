"""A relay in front of Postgres whose connections can go silent, as they do when a host or a route is lost."""

import selectors
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass

from reach_admin.packets import DROP, attach_filter


@dataclass(eq=False)
class Connection:
    client: socket.socket
    server: socket.socket
    backend_port: int
    listens: bool = False
    silent: bool = False


class Network:
    def __init__(self, postgres_port):
        self.swallows_listeners = False
        """While true, a connection that says LISTEN is heard no more, though its packets are acknowledged."""
        self._target = ("127.0.0.1", postgres_port)
        self._door = socket.create_server(("127.0.0.1", 0))
        self.port = self._door.getsockname()[1]
        self._connections = set()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._door, selectors.EVENT_READ)
        self._open, self._thread = True, threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def listeners(self):
        return [one for one in list(self._connections) if one.listens and not one.silent]

    def swallow_listeners(self):
        self.swallows_listeners = True
        for connection in self.listeners():
            connection.silent = True

    def drop_packets(self):
        """Neither end of any present connection gets another packet. Returns their ports at Postgres."""
        connections = list(self._connections)
        for connection in connections:
            connection.silent = True
            for end in (connection.client, connection.server):
                with suppress(OSError):
                    attach_filter(end, [DROP])
        return [one.backend_port for one in connections]

    def close(self):
        self._open = False
        self._thread.join()
        for key in self._selector.get_map().values():
            key.fileobj.close()

    def _relay(self):
        while self._open:
            for key, _ in self._selector.select(0.1):
                if key.data is None:
                    self._accept()
                elif key.data in self._connections:
                    self._pass_on(key.data, key.fileobj)

    def _accept(self):
        client, _ = self._door.accept()
        try:
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
            return
        self._connections.add(connection := Connection(client, server, server.getsockname()[1]))
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(end, selectors.EVENT_READ, connection)

    def _pass_on(self, connection, source):
        with suppress(OSError):
            if piece := source.recv(1 << 16):
                if source is connection.client and b"LISTEN " in piece:
                    connection.listens = True
                    connection.silent |= self.swallows_listeners
                if not connection.silent:
                    (connection.server if source is connection.client else connection.client).sendall(piece)
                return
        self._connections.remove(connection)
        for end in (connection.client, connection.server):
            self._selector.unregister(end)
            end.close()
