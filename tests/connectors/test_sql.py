"""The sql driver on PostgreSQL, MariaDB and SQLite."""

import asyncio
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import pytest

from connectors import (
    Forbidden,
    Host,
    Interrupted,
    InvalidArguments,
    Misconfigured,
    Rejected,
    TargetChanged,
    Throttled,
    Unreachable,
    jsontext,
)
from tests.support import sql_servers
from tests.support.contract import Call, DriverContract, Target, call, connected, context, declared, prepare
from tests.support.relay import relaying
from tests.support.sql_servers import PASSWORD

SSN = "078-05-1120"
HIDING = {"hidden_columns": ["customers.ssn"]}
TABLES = """
CREATE TABLE customers (id integer PRIMARY KEY, name varchar(40) NOT NULL, ssn varchar(20),
    UNIQUE (name, ssn));
CREATE TABLE orders (
    id integer PRIMARY KEY, customer_id integer, status varchar(20), total integer, note varchar(60),
    FOREIGN KEY (customer_id) REFERENCES customers (id));
CREATE TABLE events (number integer);
"""
ROWS = f"""
DELETE FROM events; DELETE FROM orders; DELETE FROM customers;
INSERT INTO customers VALUES (1, '张三', '{SSN}'), (2, 'buyer', '219-09-9999');
INSERT INTO orders VALUES (1, 1, 'paid', 10, NULL), (2, 1, 'paid', 20, NULL), (3, 2, 'open', 30, NULL)
"""
DIGITS = "WITH RECURSIVE d(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM d WHERE n < 99) "
ENDLESS = DIGITS + "SELECT sum(a.n + b.n + c.n + e.n + f.n) FROM d a, d b, d c, d e, d f"


def only(*names):
    return pytest.mark.parametrize("shop", names, indirect=True)


@pytest.fixture(scope="module")
def postgres():
    with sql_servers.postgres() as server:
        server.run(TABLES)
        yield server


@pytest.fixture(scope="module")
def mariadb():
    with sql_servers.mariadb() as server:
        server.run(TABLES)
        yield server


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    server = sql_servers.Sqlite(tmp_path_factory.mktemp("sqlite") / "shop 店.db")
    server.run(TABLES)
    return server


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def shop(request):
    server = request.getfixturevalue(request.param)
    server.run(ROWS)
    return server


def opened(shop, *operations, host=None, **settings):
    return connected("sql", {"url": shop.url(), **settings}, operations, host or Host(local=True))


@pytest.fixture
async def db(shop):
    async with opened(shop, pool_size=1) as driver:
        yield driver


@pytest.fixture
async def hiding(shop):
    async with opened(shop, **HIDING) as driver:
        yield driver


async def query(driver, sql, **params):
    return (await call(driver, "sql.query", {"sql": sql, "params": params})).data["rows"]


async def execute(driver, sql, approved=None, **params):
    approved = jsontext.loads(jsontext.dumps(approved))
    return (await call(driver, "sql.execute", {"sql": sql, "params": params}, approved_preview=approved)).data


async def preview(driver, sql, **params):
    return await driver.preview(prepare(driver, "sql.execute", {"sql": sql, "params": params}), context())


def named(name, effect, sql, *arguments):
    schema = {"type": "object", "properties": {argument: {} for argument in arguments}}
    return declared("sql", name, effect, {"sql": sql}, schema)


def orders(shop):
    return shop.run("SELECT id, status, total FROM orders ORDER BY id")


class TestContract(DriverContract):
    kind = "sql"

    @pytest.fixture
    def target(self, shop):
        return Target(
            port=shop.port,
            settings=lambda port: {"url": shop.url(port)},
            secrets=[PASSWORD] if shop.port else [],
            read=Call("sql.query", {"sql": "SELECT * FROM orders ORDER BY id"}, ["table:orders"]),
            write=lambda n: Call(
                "sql.execute", {"sql": "INSERT INTO events VALUES (:n)", "params": {"n": n}}
            ),
            written=lambda: shop.run("SELECT count(*) FROM events")[0][0],
        )


class TestValues:
    async def test_a_query_gives_rows_and_their_count(self, db):
        payload = {"sql": "SELECT id, name FROM customers WHERE id = :id;", "params": {"id": 1}}
        result = await call(db, "sql.query", payload)
        rows = [{"id": 1, "name": "张三"}]
        assert result.data == {"rows": rows, "row_count": 1, "columns": ["id", "name"], "truncated": False}
        assert not result.partial

    async def test_zero_rows_keep_their_columns(self, db):
        result = await call(db, "sql.query", {"sql": "SELECT id FROM orders WHERE id < 0"})
        assert result.data == {"rows": [], "row_count": 0, "columns": ["id"], "truncated": False}

    async def test_columns_of_one_name_all_arrive(self, db):
        sql = "SELECT o.id, c.id, 9 AS id_2 FROM orders o, customers c WHERE c.id = 2 AND o.id = 3"
        assert await query(db, sql) == [{"id": 3, "id_3": 2, "id_2": 9}]

    @only("postgres")
    async def test_postgres_values_are_exact(self, db):
        uuid = "0b7e6f0a-5a43-4c0e-9d55-3f1f4c8f2a11"
        expected = {
            f"'{uuid}'::uuid": uuid,
            "12345678901234567890.1234567890::numeric": "12345678901234567890.1234567890",
            "'2024-02-29 12:00:00.000001+08'::timestamptz": "2024-02-29T04:00:00.000001+00:00",
            "'2024-02-29 12:00:00'::timestamp": "2024-02-29T12:00:00",
            "'infinity'::timestamp": "infinity",
            "date '2024-02-29'": "2024-02-29",
            "interval '1 month 2 hours'": "P1MT2H",
            r"'\x00ff'::bytea": "AP8=",
            "NULL::int": None,
            "''": "",
            "9223372036854775807": 9223372036854775807,
            "0.1::float8 + 0.2": 0.30000000000000004,
            "'NaN'::float8": "NaN",
            "false": False,
            """'{"id": 1234567890123456789012345}'::jsonb""": {"id": 1234567890123456789012345},
            "ARRAY[[1.50, NULL], [2, 3]]": [["1.50", None], ["2", "3"]],
            """ARRAY['a,"b', 'NULL']""": ['a,"b', "NULL"],
        }
        [row] = await query(db, "SELECT " + ", ".join(expected))
        assert list(row.values()) == list(expected.values())

    @only("mariadb")
    async def test_mysql_values_are_exact(self, db):
        expected = {
            "CAST('12345678901234567890.10' AS DECIMAL(30, 2))": "12345678901234567890.10",
            "CAST('2024-02-29 12:00:00.000001' AS DATETIME(6))": "2024-02-29T12:00:00.000001",
            "CAST('2024-02-29' AS DATE)": "2024-02-29",
            "CAST('-100:00:00' AS TIME)": "-100:00:00",
            "x'00ff'": "AP8=",
            "NULL": None,
            "18446744073709551615": 18446744073709551615,
            "1e-1": 0.1,
            "'😀'": "😀",
        }
        [row] = await query(db, "SELECT " + ", ".join(expected))
        assert list(row.values()) == list(expected.values())

    @only("mariadb")
    async def test_mysql_bits_are_numbers_and_an_upsert_works(self, shop, db):
        shop.run("CREATE TABLE flags (id int PRIMARY KEY, bits bit(9))")
        await execute(db, "INSERT IGNORE INTO flags VALUES (1, 1)")
        await execute(
            db, "INSERT INTO flags (id, bits) VALUES (1, 257) ON DUPLICATE KEY UPDATE bits = VALUES(bits)"
        )
        assert await query(db, "SELECT bits FROM flags") == [{"bits": 257}]
        shop.run("DROP TABLE flags")

    @only("sqlite")
    async def test_sqlite_values_are_exact(self, db):
        [row] = await query(db, "SELECT 9223372036854775807, x'00ff', NULL, 0.1, 1e999")
        assert list(row.values()) == [9223372036854775807, "AP8=", None, 0.1, "Infinity"]

    @pytest.mark.parametrize(
        "text", ["'; DELETE FROM orders; --", "\\' OR 1=1 #\n", "%s ? :id $1", "店😀", ""]
    )
    async def test_a_parameter_stays_text(self, db, text):
        await execute(db, "UPDATE orders SET note = :text WHERE id = 1", text=text)
        sql = "SELECT id, note, ':id %' AS kept FROM orders WHERE note = :text"
        assert await query(db, sql, text=text) == [{"id": 1, "note": text, "kept": ":id %"}]

    async def test_lists_nulls_and_numbers_as_parameters(self, db):
        sql = """SELECT id FROM orders WHERE id IN :ids AND status IN (:states) AND total * :rate > 16
            AND (:note IS NULL OR note = :note) AND :big > 9223372036854775806 AND :yes
            ORDER BY id LIMIT :most"""
        params = {"ids": [1, 2], "states": ["paid"], "rate": 1.5, "note": None, "big": 2**63 - 1, "most": 5}
        assert await query(db, sql, yes=True, **params) == [{"id": 2}]

    @only("postgres")
    async def test_arrays_json_and_dates_as_parameters(self, db):
        sql = """SELECT 2 = ANY(:ids) AS a, :tags::text[] AS b, :doc::jsonb -> 'k' AS c,
            :day > date '2024-01-01' AS d, concat(:day, '!') AS e"""
        rows = await query(db, sql, ids=[1, 2], tags=['x"\\', None], doc={"k": [1]}, day="2024-02-01")
        assert rows == [{"a": True, "b": ['x"\\', None], "c": [1], "d": True, "e": "2024-02-01!"}]

    @only("mariadb")
    async def test_two_minus_signs_never_become_a_comment(self, db):
        assert await query(db, "SELECT 1--:n AS n FROM orders WHERE id = 1", n=2) == [{"n": 3}]

    @only("mariadb")
    async def test_the_servers_quoting_mode_does_not_matter(self, shop):
        shop.run("SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
        try:
            async with opened(shop) as db:
                assert await query(db, r"""SELECT "name" AS a, 'it\'s' AS b""") == [
                    {"a": "name", "b": "it's"}
                ]
        finally:
            shop.run("SET GLOBAL sql_mode = DEFAULT")

    @only("postgres", "mariadb")
    async def test_with_queries_may_share_a_tables_name(self, db):
        sql = """WITH orders AS (SELECT id FROM orders WHERE id > 1),
                top AS (SELECT max(orders.id) AS n FROM orders)
            SELECT top.n, (SELECT count(*) FROM orders o) AS many FROM top"""
        assert await query(db, sql) == [{"n": 3, "many": 2}]


class TestReadsChangeNothing:
    @pytest.mark.parametrize(
        "sql",
        [
            "SELECT 1; DELETE FROM orders",
            "/* SELECT */ DELETE FROM orders",
            "-- SELECT\nDELETE FROM orders",
            "COMMIT; DELETE FROM orders",
            "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
            "SELECT * INTO copied FROM orders",
            "SELECT set_config('default_transaction_read_only', 'off', false)",
            "SELECT 1 /*!, sleep(1) */",
            "ATTACH 'other.db' AS other",
            "PRAGMA query_only = 0",
        ],
    )
    async def test_a_disguised_write_is_refused(self, shop, db, sql):
        before = orders(shop)
        with pytest.raises((Forbidden, InvalidArguments)):
            await query(db, sql)
        assert orders(shop) == before
        assert await query(db, "/* a comment */ SELECT count(*) AS n FROM orders -- more") == [{"n": 3}]

    @only("postgres", "mariadb")
    async def test_the_database_enforces_it_for_allowed_functions(self, shop):
        body = {
            "postgres": "LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'",
            "mysql": "BEGIN DELETE FROM orders; RETURN 1; END",
        }
        shop.run(f"CREATE OR REPLACE FUNCTION wipe() RETURNS integer {body[shop.dialect]}")
        async with opened(shop, functions=["wipe"], pool_size=1) as db:
            with pytest.raises(Rejected, match=r"(?i)read.only"):
                await query(db, "SELECT wipe()")
            with pytest.raises(Rejected, match=r"(?i)read.only"):
                await preview(db, "UPDATE customers SET name = 'x' WHERE wipe() = 1")
            assert len(await query(db, "SELECT id FROM orders")) == 3

    @only("sqlite")
    async def test_sqlite_enforces_it_for_a_statement_that_was_not_understood(self, shop):
        sneaky = named("sneaky", "read", "WITH one AS (SELECT 1) REPLACE INTO events VALUES (1)")
        async with opened(shop, sneaky) as db:
            with pytest.raises(Rejected, match="readonly"):
                await call(db, "sneaky", {})

    @only("postgres")
    async def test_a_setting_does_not_outlive_its_call(self, shop):
        async with opened(shop, functions=["set_config", "current_setting"], pool_size=1) as db:
            await query(db, "SELECT set_config('TimeZone', 'Asia/Tokyo', false)")
            assert await query(db, "SELECT current_setting('TimeZone') AS zone") == [{"zone": "UTC"}]

    @only("postgres")
    @pytest.mark.parametrize(
        "sql", ["SELECT g.pg_sleep FROM abs(0.0) g", "SELECT ('TimeZone'::text).current_setting"]
    )
    async def test_a_function_cannot_pose_as_a_column(self, db, sql):
        with pytest.raises(Forbidden, match="allow-list"):
            await query(db, sql)


class TestLimits:
    @pytest.mark.parametrize("ending", ["", " LIMIT 90000000"])
    async def test_the_row_cap_stops_a_huge_result(self, shop, ending):
        async with opened(shop, max_rows=3, pool_size=1) as db:
            result = await call(
                db, "sql.query", {"sql": DIGITS + "SELECT a.n FROM d a, d b, d c, d e" + ending}
            )
            assert (result.data["row_count"], result.data["truncated"], result.partial) == (3, True, True)
            assert not (await call(db, "sql.query", {"sql": "SELECT id FROM orders"})).partial

    async def test_the_size_cap_stops_wide_rows(self, db):
        result = await call(
            db, "sql.query", {"sql": DIGITS + "SELECT :t FROM d", "params": {"t": "x" * 100_000}}
        )
        assert (result.data["row_count"], result.partial) == (83, True)

    @only("postgres", "sqlite")
    async def test_one_huge_row_is_refused(self, shop, db):
        huge = {
            "postgres": "repeat('x', 9000000)",
            "sqlite": "replace(printf('%9999s', ''), ' ', printf('%9999s', ''))",
        }
        with pytest.raises(Rejected, match="too large"):
            await query(db, f"SELECT {huge[shop.dialect]} AS r")
        assert await query(db, "SELECT id AS r FROM orders ORDER BY id DESC") == [
            {"r": 3},
            {"r": 2},
            {"r": 1},
        ]

    async def test_a_slow_statement_is_stopped(self, shop):
        async with opened(shop, statement_timeout=0.2, pool_size=1) as db:
            with pytest.raises(Rejected, match="too long"):
                await query(db, ENDLESS)
            assert await query(db, "SELECT 1 AS n") == [{"n": 1}]

    async def test_a_slow_write_fails_as_not_applied_within_the_calls_timeout(self, shop, db):
        await query(db, "SELECT 1")
        with pytest.raises((Rejected, Unreachable), match="Nothing was changed"):
            await call(db, "sql.execute", {"sql": f"INSERT INTO events {ENDLESS}"}, timeout=0.5)
        assert shop.run("SELECT * FROM events") == []

    async def test_a_cancelled_call_frees_its_place(self, shop):
        async with opened(shop, statement_timeout=1, pool_size=1) as db:
            await query(db, "SELECT 1")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(query(db, ENDLESS), 0.1)
            assert db.pool() == (0, 1)
            assert await query(db, "SELECT 1 AS n") == [{"n": 1}]


class TestHiddenColumns:
    @pytest.mark.parametrize(
        "sql",
        [
            "SELECT * FROM customers WHERE id = 1",
            "SELECT c.* FROM customers AS c WHERE c.id = 1",
            "SELECT * FROM (SELECT customers.* FROM customers) x WHERE id = 1",
            "WITH everyone AS (SELECT * FROM customers) SELECT * FROM everyone WHERE id = 1",
            "SELECT c.* FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.id = 1",
        ],
    )
    async def test_a_star_leaves_them_out(self, hiding, sql):
        assert await query(hiding, sql) == [{"id": 1, "name": "张三"}]

    @only("postgres")
    @pytest.mark.parametrize(
        "sql",
        [
            "SELECT to_jsonb(c) FROM customers c",
            "SELECT customers::text FROM ONLY public.customers",
            "SELECT c.row_to_json FROM customers c",
            "SELECT (c).* FROM customers c",
            "SELECT json_agg(c.*) FROM orders, LATERAL (SELECT * FROM customers) c",
        ],
    )
    async def test_a_whole_row_leaves_them_out(self, hiding, sql):
        text = str(await query(hiding, sql))
        assert "张三" in text
        assert SSN not in text

    @pytest.mark.parametrize(
        "sql",
        [
            "SELECT ssn FROM customers",
            "SELECT id FROM customers c WHERE c.SSN LIKE '0%'",
            "SELECT id FROM customers ORDER BY ssn",
            "WITH c(a, b, third) AS (SELECT * FROM customers) SELECT third FROM c",
            "SELECT 1, 'a', 'b' UNION SELECT * FROM customers",
        ],
    )
    async def test_a_read_cannot_use_them(self, hiding, sql):
        with pytest.raises((Forbidden, Rejected)):
            await query(hiding, sql)

    @pytest.mark.parametrize("entry", ["customers.ssn", "*.ss*", "SSN"])
    @pytest.mark.parametrize(
        "sql",
        [
            "UPDATE customers SET name = ssn",
            "UPDATE customers SET ssn = 'x'",
            "UPDATE customers SET 'ssn' = 'x'",
            "DELETE FROM customers WHERE ssn LIKE '0%'",
            "UPDATE customers AS c SET name = c",
            "UPDATE customers SET name = to_json(customers.*)",
            "INSERT INTO customers VALUES (3, 'new', 'x')",
            "INSERT INTO customers (id, name, 'ssn') VALUES (3, 'new', 'x')",
        ],
    )
    @only("postgres", "sqlite")
    async def test_a_write_cannot_use_them(self, shop, entry, sql):
        before = shop.run("SELECT * FROM customers")
        async with opened(shop, hidden_columns=[entry]) as db:
            with pytest.raises((Forbidden, InvalidArguments, Rejected)):
                await execute(db, sql)
        assert shop.run("SELECT * FROM customers") == before

    @only("postgres")
    @pytest.mark.parametrize(
        "returned", ["customers.to_jsonb", "old", "to_jsonb(new.*)", "WITH (OLD AS o) o"]
    )
    async def test_returning_cannot_give_the_whole_row(self, hiding, returned):
        with pytest.raises((Forbidden, InvalidArguments)):
            await execute(hiding, f"UPDATE customers SET name = 'x' WHERE id = 1 RETURNING {returned}")

    async def test_returning_previews_and_the_schema_leave_them_out(self, hiding):
        inserted = await execute(hiding, "INSERT INTO customers (id, name) VALUES (3, 'new') RETURNING *")
        assert inserted["rows"] == [{"id": 3, "name": "new"}]
        shown = await preview(hiding, "UPDATE customers SET name = upper(customers.name) WHERE id = 2")
        assert shown["after"] == [{"id": 2, "name": "BUYER"}]
        assert "ssn" not in str(await call(hiding, "sql.schema", {}))

    async def test_an_error_does_not_quote_them(self, shop, hiding):
        shop.run(f"UPDATE customers SET ssn = '{SSN}'")
        for sql, cause in [("name = 'buyer'", "(?i)duplicate|unique"), ("name = NULL", "(?i)null")]:
            with pytest.raises(Rejected, match=cause) as raised:
                await execute(hiding, f"UPDATE customers SET {sql} WHERE id = 1")
            assert SSN not in f"{raised.value.message} {raised.value.details}"

    @only("postgres", "mariadb")
    async def test_a_functions_own_message_is_withheld(self, shop):
        body = {
            "postgres": "LANGUAGE plpgsql AS $$BEGIN RAISE 'no %', (SELECT min(ssn) FROM customers); END$$",
            "mysql": "BEGIN SET @m = (SELECT min(ssn) FROM customers);"
            "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = @m; RETURN 1; END",
        }
        shop.run(f"CREATE OR REPLACE FUNCTION blurt() RETURNS integer {body[shop.dialect]}")
        async with opened(shop, functions=["blurt"], **HIDING) as db:
            with pytest.raises(Rejected, match="withheld") as raised:
                await query(db, "SELECT blurt()")
        assert SSN not in raised.value.message

    async def test_an_admins_statement_may_use_them_but_does_not_return_them(self, shop):
        find = named("find", "read", "SELECT * FROM customers WHERE ssn = :ssn", "ssn")
        async with opened(shop, find, **HIDING) as db:
            assert (await call(db, "find", {"ssn": SSN})).data["rows"] == [{"id": 1, "name": "张三"}]

    async def test_probe_warns_of_a_misspelt_entry(self, shop):
        async with opened(shop, hidden_columns=["customers.ssn", "customer.ssn"]) as db:
            assert (await db.probe()).warnings == (
                "hidden_columns names customer.ssn, which matches no column.",
            )


class TestPreviews:
    async def test_an_update_shows_rows_before_and_after(self, shop, db):
        before = orders(shop)
        sql = "UPDATE orders SET status = :to, total = total + 1 WHERE status = 'paid'"
        shown = await preview(db, sql, to="refunded")
        assert (shown["count"], shown["columns"]) == (2, ["id", "customer_id", "status", "total", "note"])
        assert [(row["status"], row["total"]) for row in shown["before"]] == [("paid", 10), ("paid", 20)]
        assert orders(shop) == before
        assert (await execute(db, sql, shown, to="refunded"))["row_count"] == 2
        assert await query(db, "SELECT * FROM orders WHERE id < 3 ORDER BY id") == shown["after"]

    async def test_a_delete_shows_the_rows_that_go(self, shop, db):
        sql = "DELETE FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE name = :name)"
        shown = await preview(db, sql, name="buyer")
        assert (shown["count"], [row["id"] for row in shown["before"]], shown["after"]) == (1, [3], [])
        await execute(db, sql, shown, name="buyer")
        assert len(orders(shop)) == 2

    @pytest.mark.parametrize(
        "meanwhile",
        [
            "UPDATE orders SET status = 'paid' WHERE id = 3",
            "UPDATE orders SET status = CASE id WHEN 2 THEN 'open' ELSE 'paid' END",
            "UPDATE orders SET total = 99 WHERE id = 1",
        ],
    )
    async def test_other_rows_than_approved_are_not_touched(self, shop, db, meanwhile):
        sql = "DELETE FROM orders WHERE status = 'paid'"
        shown = await preview(db, sql)
        shop.run(meanwhile)
        with pytest.raises(TargetChanged):
            await execute(db, sql, shown)
        assert len(await query(db, "SELECT id FROM orders")) == 3

    @only("postgres")
    async def test_a_change_that_commits_during_the_write_rolls_it_back(self, shop, db):
        sql = "UPDATE orders SET total = 0 WHERE status = 'paid'"
        shown = await preview(db, sql)
        with shop.connect() as other, other.transaction():
            other.execute("UPDATE orders SET total = 99 WHERE id = 2")
            write = asyncio.create_task(execute(db, sql, shown))
            while not shop.run("SELECT 1 FROM pg_locks WHERE NOT granted") and not write.done():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        with pytest.raises(TargetChanged):
            await write
        assert [total for _, _, total in orders(shop)] == [10, 99, 30]

    async def test_rows_beyond_those_shown_count_too(self, shop, db):
        shop.run(f"INSERT INTO events {DIGITS} SELECT a.n * 100 + b.n FROM d a, d b WHERE a.n < 20")
        shown = await preview(db, "DELETE FROM events")
        assert (shown["count"], shown["truncated"]) == (2000, True)
        assert shown["before"] == [{"number": n} for n in range(50)]
        shop.run("UPDATE events SET number = 5000 WHERE number = 1999")
        with pytest.raises(TargetChanged):
            await execute(db, "DELETE FROM events", shown)

    async def test_a_changing_value_is_shown_as_its_expression(self, shop, db):
        value = "rand()" if shop.dialect == "mysql" else "random()"
        sql = f"UPDATE orders SET note = {value}, status = status WHERE id = 1"
        shown = await preview(db, sql)
        assert shown["after"][0]["note"] == value
        assert (await execute(db, sql, shown))["row_count"] == 1

    async def test_a_random_choice_touches_the_approved_row_or_none(self, shop, db):
        choice = f"SELECT id FROM orders ORDER BY {'rand' if shop.dialect == 'mysql' else 'random'}() LIMIT 1"
        sql = f"UPDATE orders SET note = 'won' WHERE id IN (SELECT id FROM ({choice}) x)"
        shown = await preview(db, sql)
        for _ in range(300):
            try:
                await execute(db, sql, shown)
                break
            except TargetChanged:
                assert shop.run("SELECT id FROM orders WHERE note = 'won'") == []
        assert shop.run("SELECT id FROM orders WHERE note = 'won'") == [(shown["before"][0]["id"],)]

    @only("postgres", "sqlite")
    async def test_an_update_with_a_join_counts_each_row_once(self, db):
        sql = """WITH paid AS (SELECT * FROM orders WHERE status = :status)
            UPDATE customers AS c SET name = paid.status FROM paid WHERE paid.customer_id = c.id
            RETURNING name"""
        shown = await preview(db, sql, status="paid")
        assert (shown["count"], shown["after"][0]["name"]) == (1, "paid")
        assert (await execute(db, sql, shown, status="paid"))["rows"] == [{"name": "paid"}]

    @only("mariadb")
    async def test_a_delete_with_a_limit(self, shop, db):
        sql = "DELETE FROM orders ORDER BY total DESC LIMIT 1"
        await execute(db, sql, await preview(db, sql))
        assert [row[0] for row in orders(shop)] == [1, 2]

    @only("postgres", "mariadb")
    async def test_new_values_are_rounded_as_they_will_be_stored(self, shop, db):
        shop.run("CREATE TABLE prices (amount decimal(8, 2)); INSERT INTO prices VALUES (9.99)")
        assert (await preview(db, "UPDATE prices SET amount = amount * :r", r=1.075))["after"] == [
            {"amount": "10.74"}
        ]
        shop.run("DROP TABLE prices")


class TestDeclaredOperations:
    async def test_a_read_and_a_write(self, shop):
        find = named(
            "find", "read", "SELECT id FROM orders WHERE :status IS NULL OR status = :status", "status"
        )
        close = named("close", "write", "UPDATE orders SET status = 'closed' WHERE id = :id", "id")
        async with opened(shop, find, close, tables=[]) as db:
            request = prepare(db, "close", {"id": 2})
            shown = await db.preview(request, context())
            assert (request.resources, shown["after"][0]["status"]) == (("table:orders",), "closed")
            assert (await db.execute(request, context(approved_preview=shown))).data["row_count"] == 1
            assert (await call(db, "find", {"status": "closed"})).data["rows"] == [{"id": 2}]
            assert (await call(db, "find", {})).data["row_count"] == 3

    @only("postgres")
    async def test_a_procedure(self, shop):
        shop.run("CREATE PROCEDURE note(n int) LANGUAGE sql AS 'INSERT INTO events VALUES (n)'")
        async with opened(shop, named("note", "write", "CALL note(:n)", "n")) as db:
            await call(db, "note", {"n": 7})
        assert shop.run("SELECT * FROM events") == [(7,)]


class TestSchema:
    async def test_it_lists_allowed_tables_with_their_keys(self, shop):
        async with opened(shop, tables=["orders", "Customers"]) as db:
            tables = (await call(db, "sql.schema", {})).data["tables"]
            assert [table["name"] for table in tables] == ["customers", "orders"]
            key, customer = tables[1]["columns"][:2]
            assert (key["name"], key["primary_key"], key["nullable"]) == ("id", True, False)
            assert (customer["references"], customer["type"][:3]) == ("customers.id", "int")
            assert (await call(db, "sql.schema", {"table": "ORDERS"})).data["tables"] == tables[1:]
            with pytest.raises(Forbidden):
                await call(db, "sql.schema", {"table": "events"})

    @only("postgres")
    async def test_the_roles_search_path_cannot_change_what_a_name_means(self, shop):
        shop.run("CREATE SCHEMA shop; CREATE TABLE shop.orders AS SELECT 99 AS id")
        try:
            async with opened(shop) as public, opened(shop, default_schema="shop") as own:
                assert await query(public, "SELECT max(id) AS id FROM orders") == [{"id": 3}]
                assert await query(own, "SELECT id FROM orders") == [{"id": 99}]
        finally:
            shop.run("DROP SCHEMA shop CASCADE")


class TestFailures:
    async def test_an_sql_error_names_its_cause_and_spares_the_connection(self, shop, db):
        with pytest.raises(Rejected, match="totl"):
            await query(db, "SELECT totl FROM orders")
        with pytest.raises(Rejected, match=r"(?i)duplicate|unique"):
            await execute(db, "INSERT INTO orders (id) VALUES (8), (1)")
        assert (await execute(db, "INSERT INTO orders (id) VALUES (9)"))["row_count"] == 1
        assert [row[0] for row in orders(shop)] == [1, 2, 3, 9]

    @only("postgres", "sqlite")
    async def test_a_refused_commit_is_known_not_applied(self, shop, db):
        shop.run("CREATE TABLE late (id integer REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
        with pytest.raises(Rejected, match=r"(?i)foreign key"):
            await execute(db, "INSERT INTO late VALUES (404)")
        assert await query(db, "SELECT * FROM late") == []
        shop.run("DROP TABLE late")

    @only("postgres", "mariadb")
    @pytest.mark.parametrize(
        ("last_sent", "error", "rows"), [(b"INSERT", Unreachable, 0), (b"COMMIT", Interrupted, 1)]
    )
    async def test_only_a_loss_during_commit_is_in_doubt(self, shop, last_sent, error, rows):
        async with (
            relaying(shop.port) as relay,
            opened(shop, url=shop.url(relay.port) + "?sslmode=disable") as db,
        ):
            await query(db, "SELECT 1")
            relay.sent.clear()

            async def was_sent():
                return last_sent in relay.sent

            relay.cut_when = was_sent
            with pytest.raises(error):
                await execute(db, "INSERT INTO events VALUES (1)")
        assert len(shop.run("SELECT * FROM events")) == rows

    @only("postgres", "mariadb")
    async def test_probe_judges_the_credential_and_the_role(self, shop):
        async with opened(shop) as db:
            probe = await db.probe()
            assert (probe.credential, probe.warnings) == ("accepted", ())
        async with opened(
            shop, url=shop.url(user="postgres" if shop.dialect == "postgres" else "boss")
        ) as db:
            assert "privileged" in (await db.probe()).warnings[0]
        async with opened(shop, url=shop.url(password="wrong")) as db:
            assert (await db.probe()).credential == "refused"

    @only("postgres", "mariadb")
    async def test_required_tls_never_falls_back(self, shop):
        async with opened(shop, url=shop.url() + "?sslmode=require") as db:
            with pytest.raises(Unreachable, match="TLS"):
                await query(db, "SELECT 1")

    async def test_tls_checks_the_authority_and_the_name_in_the_url(self):
        with sql_servers.mariadb(tls=True) as server:
            trusted = f"&sslrootcert={server.folder}/localhost.pem"
            for name, options, accepted in [
                ("127.0.0.1", "require", True),
                ("127.0.0.1", f"verify-ca{trusted}", True),
                ("localhost", f"verify-full{trusted}", True),
                ("127.0.0.1", f"verify-full{trusted}", False),
                ("localhost", "verify-full", False),
            ]:
                async with opened(
                    server, url=f"{server.url().replace('127.0.0.1', name)}?sslmode={options}"
                ) as db:
                    with nullcontext() if accepted else pytest.raises(Unreachable, match="TLS"):
                        assert await query(db, "SELECT 1 AS n") == [{"n": 1}]

    async def test_a_missing_sqlite_file_is_not_created(self, tmp_path):
        async with connected("sql", {"url": f"sqlite:///{tmp_path}/typo.db"}) as db:
            with pytest.raises(Misconfigured, match="missing"):
                await query(db, "SELECT 1")
        assert list(tmp_path.iterdir()) == []


class TestPool:
    @only("postgres", "mariadb")
    async def test_200_sessions_share_5_connections_and_none_starves(self, shop):
        finished = []

        async def session(db, number):
            for _ in range(4):
                assert await query(db, "SELECT :n AS n", n=number) == [{"n": number}]
                finished.append(number)

        async with relaying(shop.port) as relay, opened(shop, url=shop.url(relay.port), pool_size=5) as db:
            await asyncio.gather(*(session(db, number) for number in range(200)))
            assert (relay.connections, db.pool()) == (5, (0, 5))
        # Served in turn: the first 200 answers go to different sessions, bar any on a slow connection.
        assert len(set(finished[:200])) >= 195
        assert Counter(finished) == dict.fromkeys(range(200), 4)

    @only("postgres")
    async def test_overflow_is_given_back_and_old_connections_are_replaced(self, shop):
        async def backends(db, at_once):
            calls = (query(db, "SELECT pg_backend_pid() AS pid") for _ in range(at_once))
            return {rows[0]["pid"] for rows in await asyncio.gather(*calls)}

        async with opened(shop, functions=["pg_backend_pid"], pool_size=1, max_overflow=2) as db:
            first, second = await backends(db, 9), await backends(db, 9)
            assert (len(first), len(first & second)) == (3, 1)
        async with opened(shop, functions=["pg_backend_pid"], pool_recycle=1e-6) as db:
            assert await backends(db, 1) != await backends(db, 1)

    @only("postgres")
    async def test_pre_ping_replaces_a_dead_connection(self, shop):
        async with relaying(shop.port) as relay:
            url = shop.url(relay.port)
            async with (
                opened(shop, url=url) as pinging,
                opened(shop, url=url, pool_pre_ping=False) as trusting,
            ):
                await asyncio.gather(query(pinging, "SELECT 1"), query(trusting, "SELECT 1"))
                relay.drop_connections()
                await asyncio.sleep(1.05)
                assert await query(pinging, "SELECT 1 AS n") == [{"n": 1}]
                with pytest.raises(Unreachable):
                    await query(trusting, "SELECT 1")

    @only("sqlite")
    async def test_a_call_that_gets_no_turn_is_throttled(self, db):
        slow = asyncio.create_task(query(db, ENDLESS))
        await asyncio.sleep(0)
        with pytest.raises(Throttled):
            await call(db, "sql.query", {"sql": "SELECT 1"}, timeout=0.05)
        slow.cancel()


class TestTheGatewaysOwn:
    @only("postgres")
    @pytest.mark.parametrize(
        "place", ["127.0.0.1:{port}/shop", "localhost:{port}/%73hop", "/shop?host={folder}&port={port}"]
    )
    async def test_its_database_is_refused_under_any_spelling(self, shop, place):
        host = Host(local=True, own_database=("127.0.0.1", shop.port, "shop"))
        url = f"postgresql://shop:{PASSWORD}@" + place.format(port=shop.port, folder=shop.folder)
        async with opened(shop, url=url, host=host) as db:
            with pytest.raises(Forbidden, match="own database"):
                await query(db, "SELECT 1")
        async with opened(
            shop, url=url, host=replace(host, own_database=("127.0.0.1", shop.port, "reach"))
        ) as db:
            assert await query(db, "SELECT 1 AS n") == [{"n": 1}]

    @only("postgres")
    async def test_its_database_is_recognised_behind_a_proxy(self, shop, db):
        shop.run("CREATE TABLE reach_ledger (id integer)")
        try:
            with pytest.raises(Forbidden, match="own database"):
                await query(db, "SELECT 1")
        finally:
            shop.run("DROP TABLE reach_ledger")

    async def test_its_folder_is_refused_even_through_a_link(self, shop, tmp_path, monkeypatch):
        private = shop.file.parent if shop.dialect == "sqlite" else shop.folder
        (link := tmp_path / "link").symlink_to(private)
        urls = {
            "postgres": f"postgresql://shop@/shop?host={link}&port={shop.port}",
            "mysql": f"mysql://root@localhost/shop?unix_socket={link}/socket",
            "sqlite": f"sqlite:///{link}/shop 店.db",
        }
        monkeypatch.setenv("SHOP_URL", urls[shop.dialect])
        async with opened(shop, url={"env": "SHOP_URL"}) as db:
            assert await query(db, "SELECT 1 AS n") == [{"n": 1}]
        async with opened(
            shop, url={"env": "SHOP_URL"}, host=Host(local=True, private_paths=(private,))
        ) as db:
            with pytest.raises(Forbidden):
                await query(db, "SELECT 1")

    @only("postgres")
    async def test_its_environment_and_password_file_are_not_used(self, shop, tmp_path, monkeypatch):
        (tmp_path / ".pgpass").write_text(f"*:*:*:*:{PASSWORD}\n")
        (tmp_path / ".pgpass").chmod(0o600)
        (tmp_path / ".pg_service.conf").write_text(f"[own]\npassword={PASSWORD}\n")
        given = {
            "HOME": tmp_path,
            "PGPASSWORD": PASSWORD,
            "PGPASSFILE": tmp_path / ".pgpass",
            "PGSERVICE": "own",
        }
        for name, value in {**given, "PGOPTIONS": "-c no_such_setting=1", "PGSSLMODE": "require"}.items():
            monkeypatch.setenv(name, str(value))
        async with (
            opened(shop, url=f"postgresql://shop@127.0.0.1:{shop.port}/shop") as bare,
            opened(shop) as db,
        ):
            assert (await bare.probe()).credential == "refused"
            assert (await db.probe()).credential == "accepted"
