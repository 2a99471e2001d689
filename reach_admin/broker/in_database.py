"""Kombu's PGMQ transport, connecting as the rest of the gateway does and needing no right to make tables."""

from kombu.transport import pgmq
from pgmq import PGMQueue
from psycopg_pool import ConnectionPool

from reach_admin import home


class Channel(pgmq.Channel):
    def _new_queue(self, queue: str, **_: object) -> None:
        """A migration made the queue, and only its owner could declare it again."""


class Transport(pgmq.Transport):
    Channel = Channel

    def _create_pgmq_client(self) -> PGMQueue:
        # PGMQ's own pool keeps just the address, user and password of a connection string, and so no sslmode.
        options = {**home.connection_options(home.database_url()), "autocommit": True}
        pool = ConnectionPool(kwargs=options, min_size=1, timeout=3, num_workers=1, open=True)
        client = PGMQueue(conn_string=None, pool=pool, init_extension=False)
        client._own_pool = True  # So that closing the client closes it.
        return client
