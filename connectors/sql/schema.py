"""The tables that agents may use, described for a model that is about to write SQL."""

from collections.abc import Iterator
from itertools import groupby

from connectors.base import Result
from connectors.errors import Rejected
from connectors.jsontext import JsonObject
from connectors.sql.catalog import Column
from connectors.sql.hidden import HiddenColumns
from connectors.sql.policy import Policy
from connectors.sql.statement import Table
from connectors.sql.tokens import fold

DESCRIBED_COLUMNS = 2000

_TITLES = {"postgres": "PostgreSQL", "mysql": "MySQL", "sqlite": "SQLite"}


def table_written(text: str, policy: Policy) -> Table:
    schema, _, name = text.rpartition(".")
    return policy.table(schema or policy.default_schema, name)


def describe(columns: list[Column], policy: Policy, only: str | None) -> Result:
    """Past a limit, tables are listed by name alone."""
    tables: list[JsonObject] = []
    room = DESCRIBED_COLUMNS
    for table, own in _tables(columns, policy):
        if policy.allows(table) and only in (None, table.canonical):
            in_default = table.canonical == fold(table.name)
            tables.append({"name": table.name if in_default else f"{table.schema}.{table.name}"})
            if room > 0:
                tables[-1]["columns"] = [_column(each, policy) for each in policy.hidden.visible(table, own)]
                room -= len(own)
    if only and not tables:
        raise Rejected(f"There is no table {only}. Leave out 'table' to list them all.")
    truncated = any("columns" not in table for table in tables)
    return Result({"dialect": _TITLES[policy.dialect], "tables": tables, "truncated": truncated}, truncated)


def unmatched_hidden_columns(entries: list[str], columns: list[Column], policy: Policy) -> Iterator[str]:
    """A misspelt entry hides nothing, and nobody would notice."""
    for entry in entries:
        hidden = HiddenColumns([entry], policy.default_schema)
        if all(hidden.visible(table, own) == own for table, own in _tables(columns, policy)):
            yield f"hidden_columns names {entry}, which matches no column."


def _tables(columns: list[Column], policy: Policy) -> Iterator[tuple[Table, list[Column]]]:
    for (schema, name), own in groupby(columns, lambda column: (column.schema, column.table)):
        yield policy.table(schema, name), list(own)


def _column(column: Column, policy: Policy) -> JsonObject:
    described: JsonObject = {"name": column.name, "type": column.type, "nullable": bool(column.nullable)}
    if column.in_primary_key:
        described["primary_key"] = True
    if column.parent_table:
        parent = table_written(column.parent_table, policy)
        if policy.allows(parent) and not policy.hidden.hides(parent, column.parent_column or ""):
            described["references"] = ".".join(filter(None, (column.parent_table, column.parent_column)))
    if column.comment:
        described["description"] = column.comment
    return described
