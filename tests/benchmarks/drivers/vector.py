"""The five nearest of 2,000 indexed vectors of 384 dimensions, against psycopg."""

import random
from contextlib import asynccontextmanager
from pathlib import Path

from psycopg import AsyncConnection
from psycopg.rows import dict_row

from tests.support.contract import connected, context
from tests.support.sql_servers import pgvector

SEARCH = "SELECT id, content, metadata, embedding <=> %s AS distance FROM docs ORDER BY distance LIMIT 5"


@asynccontextmanager
async def pair(folder: Path):
    numbers = random.Random(1)
    vector = [numbers.random() for _ in range(384)]
    with pgvector() as server:
        server.run("""
            CREATE TABLE docs AS SELECT n AS id, 'text ' || n AS content, '{"lang": "en"}'::jsonb AS metadata,
                ARRAY(SELECT random() FROM generate_series(n, n + 383))::vector(384) AS embedding
            FROM generate_series(1, 2000) n;
            CREATE INDEX ON docs USING hnsw (embedding vector_cosine_ops); ANALYZE docs""")
        async with (
            connected("vector", {"url": server.url(), "table": "docs"}) as driver,
            await AsyncConnection.connect(server.url(), autocommit=True, row_factory=dict_row) as connection,
        ):
            operation, call = driver.operations["vector.search"], context()

            async def through_driver():
                return await driver.execute(driver.prepare(operation, {"vector": vector}), call)

            async def bare_library():
                return await (await connection.execute(SEARCH, [str(vector)])).fetchall()

            yield through_driver, bare_library
