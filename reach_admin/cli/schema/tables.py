"""Which tables are the gateway's, in a schema that may hold others."""

from typing import NamedTuple

import django.db
import psycopg

WITHOUT_TIMEOUTS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
"""For a transaction that copies them all."""
_RELATIONS = """
    WITH here AS (SELECT * FROM pg_class WHERE relnamespace = current_schema()::regnamespace),
    named AS (SELECT oid FROM here WHERE relname = ANY (%s) OR relname ~ '^(reach|django)_')
    SELECT relname, relkind = 'S', relispartition, relpersistence = 'p',
        EXISTS (SELECT FROM pg_trigger WHERE tgrelid = here.oid AND tgname = 'append_only')
    FROM here WHERE relkind IN ('r', 'p', 'S') AND (oid IN (TABLE named) OR relkind = 'S' AND EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = here.oid
            AND refclassid = classid AND refobjid IN (TABLE named)))
    ORDER BY relname"""
_FUNCTIONS = """
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = current_schema()::regnamespace AND proname ~ '^reach_'"""


class Relation(NamedTuple):
    name: str
    is_sequence: bool
    is_partition: bool
    is_logged: bool
    is_append_only: bool


def relations(database: psycopg.Connection, *also: str) -> list[Relation]:
    """Our tables and sequences. `also` names tables that only an earlier version had."""
    names = [*django.db.connection.introspection.django_table_names(), *also]
    return [Relation(*row) for row in database.execute(_RELATIONS, [names])]


def functions(database: psycopg.Connection) -> list[str]:
    """Signatures, as SQL."""
    return [signature for (signature,) in database.execute(_FUNCTIONS)]
