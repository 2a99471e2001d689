"""One row by primary key from PostgreSQL, against psycopg outside any transaction."""

from contextlib import asynccontextmanager
from pathlib import Path

from psycopg import AsyncConnection
from psycopg.rows import dict_row

from tests.support.contract import connected, context
from tests.support.sql_servers import postgres


@asynccontextmanager
async def pair(folder: Path):
    payload = {"sql": "SELECT * FROM orders WHERE id = :id", "params": {"id": 10086}}
    with postgres() as server:
        server.run("""
            CREATE TABLE orders AS SELECT n AS id, 'paid' AS status, n * 0.25 AS total, now() AS placed
            FROM generate_series(1, 100000) n;
            ALTER TABLE orders ADD PRIMARY KEY (id); ANALYZE orders""")
        async with (
            connected("sql", {"url": server.url()}) as driver,
            await AsyncConnection.connect(server.url(), autocommit=True, row_factory=dict_row) as connection,
        ):
            operation, call = driver.operations["sql.query"], context()

            async def through_driver():
                return await driver.execute(driver.prepare(operation, payload), call)

            async def bare_library():
                cursor = await connection.execute("SELECT * FROM orders WHERE id = %(id)s", payload["params"])
                return await cursor.fetchall()

            yield through_driver, bare_library
