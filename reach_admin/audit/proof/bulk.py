"""Django's connection without Django's cursor, whose text protocol costs more than the hashing does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.db import connection

Cursor = psycopg.Cursor[tuple[Any, ...]]


@contextmanager
def cursor() -> Iterator[Cursor]:
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection) as opened:
        opened.format = psycopg.pq.Format.BINARY
        yield opened


def fetch(query: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with cursor() as opened:
        return opened.execute(query, parameters).fetchall()
