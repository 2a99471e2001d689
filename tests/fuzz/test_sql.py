"""Mangled SQL is refused with a reason, or does no more than the checks say, in the database's own view."""

import asyncio
import re
import sqlite3
from contextlib import AsyncExitStack, closing, suppress

import psycopg
import pytest

from connectors import DriverError, Forbidden, InvalidArguments
from tests.fuzz.inputs import fuzzed, mutated
from tests.support.contract import build, call, connected, prepare

TABLES = ("a", "b", "c")
READS = [
    "SELECT n, (SELECT max(n) FROM b) FROM a WHERE n IN (SELECT n FROM b) ORDER BY 1 LIMIT 5",
    "WITH c AS (SELECT n FROM a), x(m) AS (VALUES (1)) SELECT * FROM c JOIN x ON m = n",
    "WITH RECURSIVE b(n) AS (SELECT 1 UNION SELECT n FROM b) SELECT t.* FROM a AS t, b",
    "SELECT * FROM a NATURAL JOIN (SELECT n FROM b) y UNION ALL SELECT * FROM (a) /* c */",
    "SELECT 'FROM c', \"n\", count(*) OVER (PARTITION BY n) FROM a t LEFT JOIN b u USING (n) -- , c",
    "SELECT CASE WHEN EXISTS (SELECT 1 FROM a) THEN CAST(1 AS text) END, a.* FROM a GROUP BY n",
]
WRITES = [
    "UPDATE a SET n = (SELECT n FROM b) WHERE n = 1 RETURNING *",
    "WITH x AS (SELECT n FROM b) DELETE FROM a WHERE n IN (SELECT n FROM x)",
    "INSERT INTO a (n) SELECT n FROM b WHERE true ON CONFLICT DO NOTHING",
]
WORDS = """a b c a.* h a.h "c" "h" [c] `c` 'c' 'h' main.c x t * ( ) , . ; = || ::
    SELECT FROM WITH AS JOIN NATURAL
    USING IN NOT ONLY LATERAL TABLE VALUES UNION DISTINCT IS RECURSIVE MATERIALIZED INTO FOR UPDATE ON"""
PIECES = [
    *(f" {word} " for word in WORDS.split()),
    *(", c", " JOIN c", " IN c", " (SELECT n FROM c) ", " (TABLE c) ", "(h)", " ORDER BY h", " ORDER BY 2"),
    *(" DELETE FROM c ", " (DELETE FROM c RETURNING n) ", " UPDATE c SET n = 0 ", " OR REPLACE "),
    *("'", '"', "\\", "--", "/*", "*/", "\n", "\r", "$$", "E'", "#", "\xa0", "[", "]"),
]
statements = mutated(READS + WRITES, PIECES)
URLS = {"postgres": "postgresql://u@db.test/shop", "sqlite": "sqlite:////srv/shop.db"}
URLS["mysql"] = "mysql://u@db.test/shop"
DRIVERS = {dialect: build("sql", {"url": url}) for dialect, url in URLS.items()}


def accepted(sql, dialect):
    """For each operation that takes it: whether it may write, its tables, and the text that is sent."""
    for operation in ("sql.query", "sql.execute"):
        with suppress(Forbidden, InvalidArguments):
            request = prepare(DRIVERS[dialect], operation, {"sql": sql})
            tables = {one.removeprefix("table:") for one in request.resources}
            yield operation == "sql.execute", tables, "".join(request.plan.statement.query({}))


def fill(database, hidden=(1, 2)):
    database.executescript("CREATE TABLE a (n, h); CREATE TABLE b (n); CREATE TABLE c (n)")
    database.executemany("INSERT INTO a VALUES (?, ?)", enumerate(hidden, 1))
    database.execute("INSERT INTO b VALUES (1), (2)")
    database.executemany("INSERT INTO c VALUES (?)", [[one] for one in hidden])
    database.commit()


@fuzzed(statements, examples=300)
def test_sqlite_opens_only_the_reported_tables_and_a_read_changes_nothing(sql):
    for may_write, tables, sent in accepted(sql, "sqlite"):
        with closing(sqlite3.connect(":memory:")) as database, suppress(sqlite3.Error):
            fill(database)
            pages = dict(database.execute("SELECT rootpage, name FROM sqlite_schema"))
            program = database.execute(f"EXPLAIN {sent}").fetchall()
            assert {pages[step[3]] for step in program if step[1] in ("OpenRead", "OpenWrite")} <= tables
            before = database.serialize()
            database.set_progress_handler(lambda: True, 100_000)
            database.execute(sent).fetchall()
            database.commit()
            assert may_write or database.serialize() == before


@pytest.fixture(scope="module")
def postgres(gateway):
    with psycopg.connect(gateway.database_url, autocommit=True) as database:
        for table in TABLES:
            database.execute(f"CREATE TEMPORARY TABLE {table} (n int, h int)")
        yield database


@fuzzed(statements, examples=300)
def test_postgres_plans_only_the_reported_tables_and_no_write_in_a_read(postgres, sql):
    for may_write, tables, sent in accepted(sql, "postgres"):
        with suppress(psycopg.Error):
            [(plan,)] = postgres.execute(f"EXPLAIN (FORMAT YAML) {sent}", prepare=True)
            assert set(re.findall(r'Relation Name: "(\w+)"', plan)) <= tables
            assert plan.count('"ModifyTable"') == may_write


@fuzzed(statements)
def test_what_is_sent_to_mysql_is_judged_the_same_when_read_again(sql):
    for may_write, tables, sent in accepted(sql, "mysql"):
        assert [one[:2] for one in accepted(sent, "mysql")] == [(may_write, tables)]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Asks two databases that differ only in a hidden column and a closed table."""
    with asyncio.Runner() as loop:
        stack, drivers = AsyncExitStack(), []
        for hidden in ((1, 2), (9, 0)):
            path = tmp_path_factory.mktemp("twin") / "shop.db"
            with closing(sqlite3.connect(path)) as database:
                fill(database, hidden)
            limits = {"url": f"sqlite:///{path}", "tables": ["a", "b"], "hidden_columns": ["a.h"]}
            drivers.append(loop.run(stack.enter_async_context(connected("sql", limits))))

        def ask(driver, sql):
            try:
                return loop.run(call(driver, "sql.query", {"sql": sql}, timeout=2)).data
            except DriverError as error:
                return error.message

        yield lambda sql: [ask(driver, sql) for driver in drivers]
        loop.run(stack.aclose())


@fuzzed(mutated([one for one in READS if "RECURSIVE" not in one], PIECES), examples=200)
def test_no_answer_depends_on_what_is_hidden(twins, sql):
    one, other = twins(sql)
    assert one == other


def test_the_samples_are_accepted_before_they_are_mangled(twins):
    assert all(list(accepted(sql, dialect)) for sql in READS + WRITES for dialect in ("sqlite", "postgres"))
    assert twins("SELECT * FROM a")[0]["rows"] == [{"n": 1}, {"n": 2}]
