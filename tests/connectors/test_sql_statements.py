"""What the sql driver makes of a statement or a URL before anything is sent."""

import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from connectors import Forbidden, HostAccess, InvalidArguments
from tests.support.contract import build, declared, prepare

URLS = {
    "postgres": "postgresql://u@db.test/shop",
    "mysql": "mysql://u@db.test/shop",
    "sqlite": "sqlite:////srv/shop.db",
}
REFUSED = (Forbidden, InvalidArguments)


def judged(sql, dialect="postgres", operation="sql.query", params=None, **limits):
    driver = build("sql", {"url": URLS[dialect], **limits})
    return prepare(driver, operation, {"sql": sql, "params": params or {}})


def tables(*arguments, **options):
    return " ".join(resource.removeprefix("table:") for resource in judged(*arguments, **options).resources)


@pytest.mark.parametrize(
    ("dialect", "spelling"),
    [
        *(
            ("postgres", s)
            for s in ("ORDERS", '"orders"', "Public . orders", 'shop."public".orders', "ONLY orders")
        ),
        *(("mysql", s) for s in ("Orders", "`orders`", "shop.orders", "`shop`/**/.`orders`", "(orders)")),
        *(("sqlite", s) for s in ("[ORDERS]", "`orders`", '"Orders"', "MAIN.orders", "orders INDEXED BY i")),
    ],
)
def test_a_table_has_one_spelling(dialect, spelling):
    assert judged(f"SELECT * FROM {spelling}", dialect).resources == ("table:orders",)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 1", ""),
        ("SELECT * FROM archive.orders, 订单", "archive.orders 订单"),
        ("SELECT (SELECT 1 FROM a) FROM b JOIN c USING (id) WHERE EXISTS (SELECT 1 FROM d)", "a b c d"),
        ("SELECT * FROM (a CROSS JOIN b), LATERAL (SELECT * FROM c) x UNION SELECT * FROM d", "a b c d"),
        ("SELECT date_trunc((SELECT u FROM a), now(), (SELECT z FROM b))", "a b"),
        ("SELECT ARRAY(SELECT 1 FROM a) ORDER BY (SELECT 1 FROM b) LIMIT (SELECT 1 FROM c)", "a b c"),
        ("SELECT extract(year FROM a), b IS DISTINCT FROM c FROM d", "d"),
        ("WITH x AS (SELECT * FROM a) SELECT * FROM x", "a"),
        ("WITH a AS (SELECT * FROM a) SELECT * FROM a", "a"),
        ("WITH a AS (SELECT 1) SELECT * FROM public.a", "a"),
        ('WITH "A" AS (SELECT 1) SELECT * FROM A', "a"),
        ("WITH x AS (SELECT * FROM a), a AS (SELECT 1) SELECT * FROM x", "a"),
        ("SELECT * FROM (WITH a AS (SELECT 1) SELECT * FROM a) x, a", "a"),
        ("WITH RECURSIVE x(n) AS (VALUES (1) UNION SELECT n FROM x, a) SELECT * FROM x", "a"),
        (r"SELECT '\', 1 FROM a --' FROM b", "a"),
        (r"SELECT E'\' FROM a', $x$ FROM b $$ $x$ FROM c", "c"),
        ("SELECT 1 -- note\rFROM a", "a"),
        ("\ufeffSELECT 1\r\nFROM a;\r\n", "a"),
    ],
)
def test_every_table_is_a_resource(sql, expected):
    assert tables(sql) == expected


@pytest.mark.parametrize(
    ("sql", "verb", "expected"),
    [
        ("INSERT INTO a (n) SELECT n FROM b RETURNING (SELECT 1 FROM c)", "insert", "a b c"),
        ("INSERT INTO a AS x (n) VALUES (1) ON CONFLICT (n) DO NOTHING", "insert", "a"),
        ("INSERT INTO a VALUES (1) ON CONFLICT (n) DO UPDATE SET n = (SELECT 1 FROM b)", "upsert", "a b"),
        ("UPDATE a SET n = (SELECT 1 FROM b) FROM c, d", "update", "a b c d"),
        ("/* UPDATE */ delete FROM a USING b, c", "delete", "a b c"),
        ("WITH a AS (SELECT 1) DELETE FROM a", "delete", "a"),
    ],
)
def test_a_write_shows_rules_its_verb_and_tables(sql, verb, expected):
    driver = build("sql", {"url": URLS["postgres"]})
    assert prepare(driver, "sql.execute", {"sql": sql, "verb": "insert"}).payload["verb"] == verb
    assert tables(sql, operation="sql.execute") == expected


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *(("postgres", f"SELECT {part}") for part in (
            "* FROM (TABLE a) x", r'* FROM U&"\0061"', "* FROM ONLY (a)", "1 FROM " + "a" * 64, "1from a",
            "E'a'\n'\\' FROM a --'", "1 /* /* */ */", "$1", "'open", "1\u00a0FROM a", "* FROM :a",
            "pg_read_file('x')", '"pg_sleep"(1)', "pg_catalog.pg_sleep(1)", "evil.lower('a')", "nextval('s')",
            "query_to_xml('SELECT 1', true, true, '')", "* FROM pg_ls_dir('.')",
            "* FROM a, LATERAL pg_sleep(1)", "pg_terminate_backend(1)", "* FROM pg_stats",
            "* FROM information_schema.columns", "insert INTO copy", "1," * 6000 + "1",
            "(" * 40 + "1" + ")" * 40, "NOT " * 5000 + "true",
        )),
        *(("mysql", f"SELECT {part}") for part in (
            "@a := 1", "@@datadir", "1 /*M! , 2 */", "load_file('x')", "SLEEP (1)", "get_lock('a', 1)",
            "1 INTO OUTFILE 'x'", "* FROM {OJ a}", "* FROM mysql.user", "NEXT VALUE FOR s",
        )),
        *(("sqlite", f"SELECT {part}") for part in (
            "1 WHERE 1 IN a", "* FROM 'a'", "a.'ssn' FROM a", "load_extension('x')", "* FROM sqlite_master",
            "* FROM pragma_table_info('a')", "* FROM pragma_database_list", "?",
            "* FROM 'pragma_table_info'('a')", "1 WHERE 1 IN 'a'", "1 WHERE 1 NOT IN main.a",
            "* FROM a, lateral b",
        )),
    ],
    ids=lambda value: value[:50],
)  # fmt: skip
def test_a_read_that_hides_what_it_does_is_refused(dialect, sql):
    with pytest.raises(REFUSED):
        judged(sql, dialect)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *(("postgres", sql) for sql in (
            "DROP TABLE a", "TRUNCATE a", "CREATE TABLE a (n int)", "GRANT ALL ON a TO b", "COPY a TO 'x'",
            "DO $$ BEGIN END $$", "CALL p()", "SET ROLE b", "SELECT 1", "UPDATE a SET n = pg_sleep(1)",
            "WITH x AS (DELETE FROM a RETURNING *) INSERT INTO b SELECT * FROM x",
            "UPDATE a SET (n, m) = (1, 2)",
            "WITH x AS (SELECT 1) MERGE INTO a USING x ON true WHEN MATCHED THEN DELETE",
        )),
        *(("mysql", sql) for sql in (
            "REPLACE INTO a VALUES (1)", "UPDATE a, b SET b.n = 1", "DELETE b FROM a JOIN b",
            "DELETE FROM x USING a x", "UPDATE LOW_PRIORITY a SET n = 1", "UPDATE a SET n = 1, m = n",
        )),
        *(("sqlite", sql) for sql in (
            "INSERT OR REPLACE INTO a VALUES (1)", "UPDATE OR REPLACE a SET n = 1", "VACUUM INTO 'x'",
            "WITH x AS (SELECT 1) REPLACE INTO a VALUES (1)", "ATTACH 'x' AS x",
        )),
    ],
)  # fmt: skip
def test_ddl_and_writes_that_cannot_be_shown_are_refused(dialect, sql):
    with pytest.raises(REFUSED):
        judged(sql, dialect, "sql.execute")


@pytest.mark.parametrize(
    ("dialect", "part"),
    [
        *(("postgres", part) for part in (
            "count(*) FILTER (WHERE n > 0), rank() OVER (PARTITION BY (a) ORDER BY b)", "DISTINCT ON (a) b",
            "percentile_cont(0.5) WITHIN GROUP (ORDER BY n)", "CAST(n AS numeric(8, 2)), n::varchar(3)",
            "doc ->> 'a', doc #> '{a}', doc ? 'k', tags[1:2], tags && ARRAY['a']", "pg_catalog.lower(a)",
            "now() - interval '1 day', at AT TIME ZONE 'UTC', date '2024-01-01'",
            "string_agg(a, ',' ORDER BY a)",
            "(SELECT 1 FROM LATERAL unnest(tags) t, LATERAL generate_series(1, 2) g, LATERAL (VALUES (1)) v)",
            "CASE WHEN (a) THEN (1) ELSE (2) END", "(SELECT n FROM generate_series(1, 3) AS g(n))",
            "(SELECT a FROM (VALUES (1), (2)) v(a)), trim(BOTH 'x' FROM a), substring(a FROM 2 FOR 3)",
            "(SELECT u FROM unnest(tags) WITH ORDINALITY AS u(tag, n)), a ILIKE ANY (ARRAY['x'])",
        )),
        *(("mysql", part) for part in (
            "DATE_FORMAT(a, '%Y'), DATE_SUB(NOW(), INTERVAL 1 DAY), TIMESTAMPDIFF(DAY, a, b)",
            "GROUP_CONCAT(DISTINCT a ORDER BY a SEPARATOR ','), IF(a, 1, 2), doc->>'$.a'",
            "(SELECT 1 FROM dual)",
            "MATCH (a) AGAINST ('x' IN BOOLEAN MODE), CONVERT(a USING utf8mb4), _utf8mb4'a'",
        )),
        ("sqlite", "strftime('%Y', a), iif(a, 1, 2), a GLOB 'x*', (SELECT value FROM json_each(doc))"),
    ],
)  # fmt: skip
def test_everyday_sql_is_accepted(dialect, part):
    assert tables(f"SELECT {part} FROM orders", dialect) == "orders"


def test_the_allow_lists_can_be_narrowed_and_extended():
    limits = {"tables": ["public.Orders", "report_*", "pg_indexes"], "functions": ["tax", "geo.distance"]}
    assert tables("SELECT tax(1), geo.distance(a) FROM orders, report_1, pg_indexes", **limits)
    for sql in ("SELECT (SELECT 1 FROM customers)", "SELECT 1 FROM archive.orders", "SELECT geo.tax(1)"):
        with pytest.raises(Forbidden):
            judged(sql, **limits)


@pytest.mark.parametrize(("params", "cause"), [({}, "no 'id'"), ({"id": 1, "limit": 1}, "no :limit")])
def test_parameters_must_match(params, cause):
    with pytest.raises(InvalidArguments, match=cause):
        judged("SELECT :id::int", params=params)


def test_a_statement_on_which_the_parser_would_backtrack_for_ever_is_refused():
    with pytest.raises(InvalidArguments, match="too intricate"):
        judged("SELECT 1 FROM t" + " JOIN t" * 60, "mysql")


def test_a_long_ordinary_statement_is_not():
    joins = "".join(
        f" LEFT JOIN t t{n} ON (t{n}.a = coalesce(t.a, (SELECT max(a) FROM t)))" for n in range(150)
    )
    assert tables("SELECT " + "round((" * 10 + "date(a)" + "))" * 10 + " FROM t" + joins) == "t"


@pytest.mark.parametrize(
    ("effect", "sql", "cause"),
    [
        ("read", "DELETE FROM a", "must be write"),
        ("read", "SELECT :typo", ":typo"),
        ("write", "DROP TABLE a", "starts with DROP"),
        ("write", "DELETE FROM a; DELETE FROM b", "one statement"),
    ],
)
def test_a_declared_statement_is_checked_when_saved(effect, sql, cause):
    with pytest.raises(ValueError, match=cause):
        build("sql", {"url": URLS["postgres"]}).check(declared("sql", "op", effect, {"sql": sql}))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql:///shop",
        "postgresql://u:hunter2@/shop",
        "postgresql://u:hunter2@db.test",
        "postgresql://db.test/shop",
        "postgresql://u:hunter2@a.test,b.test/shop",
        "postgresql://u:hunter2@db.test:port/shop",
        "postgresql://u@db.test/shop?host=@abstract",
        *(
            f"postgresql://u:hunter2@db.test/shop?{name}=x"
            for name in ("hostaddr", "dbname", "service", "passfile", "options")
        ),
        *(
            f"mysql://u:hunter2@db.test/shop?{name}=x"
            for name in ("read_default_file", "local_infile", "init_command")
        ),
        "sqlite://",
        "sqlite:///file:shop.db?uri=true",
        "oracle://u:hunter2@db.test/shop",
    ],
)
def test_a_url_that_leaves_anything_to_the_client_library_is_refused(url):
    with pytest.raises(ValidationError) as raised:
        build("sql", {"url": url})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "access"),
    [
        ("postgresql+psycopg://u@db.test/d?host=other.test", [("address", "other.test")]),
        ("postgres://u@%2Frun%2FPg/d", [("path", "/run/Pg/.s.PGSQL.5432")]),
        ("postgresql://u@db.test/d?sslkey=/etc/k", [("address", "db.test"), ("path", "/etc/k")]),
        ("mariadb://u@db.test/d?unix_socket=/run/m.sock", [("path", "/run/m.sock")]),
        ("sqlite:////srv/shop.db", [("path", "/srv/shop.db")]),
    ],
)
def test_settings_list_what_the_url_really_reaches(url, access):
    assert build("sql", {"url": url}).settings.host_access() == [HostAccess(*each) for each in access]


_TABLES = st.sampled_from(["a", "B", '"c"', "[a]", "main.b", "`C`"])
_GAPS = st.sampled_from([" ", "\n", "/* FROM a ' */", " -- FROM b '\n"])
_FORMS = [
    "SELECT n FROM {t} WHERE n IN ({q})",
    "SELECT x.n FROM ({q}) x JOIN {t} y ON x.n = y.n",
    "SELECT n || ({q}) || ' FROM c \\' AS n FROM {t}",
    "SELECT n FROM (WITH {c} AS (SELECT 1 n) SELECT n FROM {c} WHERE n IN ({q})) UNION SELECT n FROM {t}",
]
_QUERIES = st.recursive(
    st.builds("SELECT n FROM{}{}".format, _GAPS, _TABLES),
    lambda inner: st.builds(
        lambda form, q, t, c: form.format(q=q, t=t, c=c),
        st.sampled_from(_FORMS), inner, _TABLES, st.sampled_from("aBc"),
    ),
)  # fmt: skip


@settings(derandomize=True, max_examples=150, deadline=None)
@given(_QUERIES)
def test_resources_are_the_tables_that_the_database_opens(sql):
    opened = set()
    with sqlite3.connect(":memory:") as database:
        database.executescript("CREATE TABLE a (n); CREATE TABLE b (n); CREATE TABLE c (n)")
        database.set_authorizer(lambda action, table, column, *_: (column and opened.add(table)) or 0)
        database.execute(sql)
    assert tables(sql, "sqlite").split() == sorted(opened & set("abc"))


_PIECES = """SELECT FROM WITH AS ( ) , . * a "b" 'c' :d 1 JOIN ON WHERE IN UPDATE SET = DELETE
    USING INSERT INTO VALUES RETURNING LIMIT UNION LATERAL :: [ ] ; -- /* ' CAST ORDER BY"""


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(list(URLS)),
    st.sampled_from(["SELECT", "SELECT * FROM", "WITH a AS", "UPDATE a SET", "DELETE FROM", "INSERT INTO"]),
    st.lists(st.sampled_from(_PIECES.split()), max_size=8),
)
def test_any_text_is_understood_or_refused_with_a_reason(dialect, start, pieces):
    operation = "sql.query" if start[0] in "SW" else "sql.execute"
    try:
        request = judged(" ".join([start, *pieces]), dialect, operation, hidden_columns=["a.b"])
    except REFUSED as error:
        assert error.message.endswith(".")
    else:
        assert set(request.resources) >= ({"table:a"} if start == "UPDATE a SET" else set())
