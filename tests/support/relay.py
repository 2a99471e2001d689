"""A TCP relay on loopback that stands between a driver and its test server, and can lose a reply."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Relay:
    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        self.port = None
        self.connections = 0
        self.sent = bytearray()
        """Everything that clients sent."""
        self.cut_when = None
        """An async test, run before each piece of a reply. Once true, that reply and its connection go."""
        self.cuts = 0
        self._writers = set()

    def drop_connections(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, client_reader, client_writer):
        self.connections += 1
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.upstream_port)
        self._writers |= {client_writer, server_writer}
        await asyncio.gather(
            self._pump(client_reader, server_writer, self._note_request),
            self._pump(server_reader, client_writer, self._judge_reply),
        )
        self._writers -= {client_writer, server_writer}

    async def _note_request(self, piece):
        self.sent += piece
        return True

    async def _judge_reply(self, piece):
        if self.cut_when and await self.cut_when():
            self.cut_when = None
            self.cuts += 1
            return False
        return True

    async def _pump(self, reader, writer, passes):
        with suppress(OSError):
            while (piece := await reader.read(65536)) and await passes(piece):
                writer.write(piece)
                await writer.drain()
        writer.close()


@asynccontextmanager
async def relaying(upstream_port):
    relay = Relay(upstream_port)
    server = await asyncio.start_server(relay._serve, "127.0.0.1", 0)
    relay.port = server.sockets[0].getsockname()[1]
    try:
        yield relay
    finally:
        server.close()
        relay.drop_connections()
        await asyncio.sleep(0.01)
