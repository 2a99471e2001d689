"""An owner that makes the tables, and a runtime role that can use them but cannot alter the ledger."""

from collections.abc import Iterator
from contextlib import contextmanager

import django.db
import psycopg
from django.conf import settings
from psycopg import sql

from reach_admin import home
from reach_admin.cli.schema import server, tables
from reach_admin.errors import Unavailable

RUN_INIT = "Run `agent-reach init` with REACH_DATABASE_OWNER_URL set to the owner's URL."
_READ, _APPEND, _CHANGE = ("SELECT",), ("SELECT", "INSERT"), ("SELECT", "INSERT", "UPDATE", "DELETE")
_PLACE = "SELECT current_database(), pg_postmaster_start_time()"
_IS_OWNER = """
    SELECT coalesce(
        (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass('django_migrations')),
        has_schema_privilege(current_schema(), 'CREATE'), false)"""
_LACKING = """
    SELECT DISTINCT name FROM unnest(%s::text[], %s::text[]) AS needed (name, privilege)
    WHERE NOT has_table_privilege(quote_ident(name), privilege) ORDER BY name"""
# Whoever can make a function or a schema that the owner's search path finds can run code as the owner.
_POWERS = """
    WITH hats AS (SELECT * FROM pg_roles WHERE pg_has_role(%(role)s::name, oid, 'MEMBER')),
    ledger AS (SELECT oid, relowner, relnamespace FROM pg_class WHERE oid = ANY (%(ledger)s::regclass[]))
    SELECT power FROM (VALUES
        ('it is a superuser', EXISTS (SELECT FROM hats WHERE rolsuper)),
        ('it owns the ledger', EXISTS (SELECT FROM hats, ledger WHERE relowner = hats.oid)),
        ('it owns the database or the schema', EXISTS (SELECT FROM hats, pg_database, pg_namespace
            WHERE datname = current_database() AND nspname = current_schema()
                AND hats.oid IN (datdba, nspowner))),
        ('it has CREATE on the database or the schema', EXISTS (SELECT FROM hats
            WHERE has_database_privilege(oid, current_database(), 'CREATE')
                OR has_schema_privilege(oid, current_schema(), 'CREATE'))),
        ('it has CREATEROLE, which lets it join any role', EXISTS (SELECT FROM hats
            WHERE rolcreaterole AND current_setting('server_version_num')::int < 160000)),
        ('it may write the server''s files', EXISTS (SELECT FROM hats
            WHERE rolname IN ('pg_write_server_files', 'pg_execute_server_program'))),
        ('it has UPDATE, DELETE, TRUNCATE or TRIGGER on the ledger', EXISTS (SELECT FROM hats, ledger
            WHERE has_table_privilege(hats.oid, ledger.oid, 'DELETE, TRUNCATE, TRIGGER')
                OR has_any_column_privilege(hats.oid, ledger.oid, 'UPDATE'))),
        ('ALTER DEFAULT PRIVILEGES lets it change each new partition', EXISTS (
            SELECT FROM ledger, pg_default_acl, aclexplode(defaclacl)
            WHERE defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
                AND (grantee = 0 OR grantee IN (SELECT oid FROM hats))
                AND privilege_type IN ('UPDATE', 'DELETE', 'TRUNCATE', 'TRIGGER')))
    ) AS powers (power, held) WHERE held"""


def name(database: psycopg.Connection) -> str:
    [(role,)] = database.execute("SELECT current_user")
    return str(role)


def is_owner(database: psycopg.Connection) -> bool:
    """Of our tables, or able to become it in a database that has none."""
    return database.execute(_IS_OWNER).fetchone() == (True,)


@contextmanager
def as_owner(purpose: str) -> Iterator[psycopg.Connection]:
    """The ORM connects as the owner for the block, and so does the connection that this yields."""
    url = home.owner_url()
    with server.connected(url or home.database_url()) as owner:
        if url:
            with server.connected(home.database_url()) as runtime:
                if runtime.execute(_PLACE).fetchall() != owner.execute(_PLACE).fetchall():
                    raise Unavailable("REACH_DATABASE_OWNER_URL and REACH_DATABASE_URL name two databases.")
        if not is_owner(owner):
            raise Unavailable(
                f"{purpose} needs the role that owns the database's tables, and {name(owner)} does not. "
                "Set REACH_DATABASE_OWNER_URL to the owner's URL."
            )
        with _orm_at(url or home.database_url()):
            yield owner


def grant(owner: psycopg.Connection, role: str) -> None:
    """Leaves the role with what it needs and no more, or changes nothing and says why it is unfit."""
    [(schema,)] = owner.execute("SELECT current_schema()")
    names = {"role": sql.Identifier(role), "schema": sql.Identifier(schema)}
    statements = [
        "GRANT USAGE ON SCHEMA {schema}, pgmq TO {role}",
        "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgmq TO {role}",
        "GRANT SELECT ON pgmq.meta, pgmq.q_reach_msg_id_seq TO {role}",
        "GRANT SELECT, INSERT, UPDATE, DELETE ON pgmq.q_reach TO {role}",
        # It runs as the owner, so the caller's temporary tables must not come first on its path.
        "ALTER FUNCTION reach_ledger_make_partitions() SET search_path = {schema}, pg_temp",
        "GRANT EXECUTE ON FUNCTION {functions} TO {role}",
    ]
    functions = sql.SQL(", ".join(tables.functions(owner)))
    with owner.transaction():
        for statement in statements:
            owner.execute(sql.SQL(statement).format(functions=functions, **names))
        for relation in tables.relations(owner):
            table = sql.Identifier(relation.name)
            owner.execute(sql.SQL("REVOKE ALL ON {} FROM {role}").format(table, **names))
            if rights := [*_rights(relation), *(["USAGE"] if relation.is_sequence else [])]:
                listed = sql.SQL(", ".join(rights))
                owner.execute(sql.SQL("GRANT {} ON {} TO {role}").format(listed, table, **names))
        if power := power_over_ledger(owner, role):
            raise Unavailable(f"The role {role} of REACH_DATABASE_URL could alter the ledger: {power}.")


def lacking(database: psycopg.Connection) -> list[str]:
    """The tables and sequences on which this connection's role is short of a right that it needs."""
    needed = [(one.name, right) for one in tables.relations(database) for right in _rights(one)]
    columns = [[table for table, _ in needed], [right for _, right in needed]]
    return [table for (table,) in database.execute(_LACKING, columns)]


def power_over_ledger(database: psycopg.Connection, role: str) -> str | None:
    """The gravest reason why this role could change or remove ledger rows."""
    ledger = [one.name for one in tables.relations(database) if one.is_append_only]
    found = database.execute(_POWERS, {"role": role, "ledger": ledger}).fetchone()
    return found[0] if found else None


def _rights(relation: tables.Relation) -> tuple[str, ...]:
    if relation.is_partition:
        return ()  # Its rows are reached through its parent.
    if relation.is_sequence or relation.name == "django_migrations":
        return _READ
    return _APPEND if relation.is_append_only else _CHANGE


@contextmanager
def _orm_at(url: str) -> Iterator[None]:
    def use(options: dict[str, object]) -> None:
        django.db.connection.close()
        django.db.connection.close_pool()  # type: ignore[attr-defined]
        database["OPTIONS"] = options

    database = settings.DATABASES["default"]
    usual = database["OPTIONS"]
    # A restore's COPY may go unread for longer than the usual limit, behind a checkpoint or a slow disk.
    use({**home.connection_options(url), "tcp_user_timeout": 0, "pool": usual["pool"]})
    try:
        yield
    finally:
        use(usual)
