"""What the database says about its own tables and functions."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from time import monotonic

from connectors.errors import Rejected
from connectors.sql.rows import Rows
from connectors.sql.session import Query, Sink
from connectors.sql.statement import Statement, Table
from connectors.sql.target import Dialect
from connectors.sql.tokens import tokenize

type Fetch = Callable[[Query, Sink], Awaitable[object]]

_FRESH_SECONDS = 5

# Immutable functions written in C only compute, and some share a name with common columns: name, path, width.
_ONE_ARGUMENT_FUNCTIONS = """
    SELECT DISTINCT proname FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE pronargs >= 1 AND pronargs - pronargdefaults <= 1 AND pg_function_is_visible(p.oid)
        AND NOT (provolatile = 'i' AND lanname IN ('c', 'internal'))"""


@dataclass(frozen=True)
class Column:
    schema: str
    table: str
    name: str
    type: str
    nullable: bool
    in_primary_key: bool
    parent_table: str | None
    parent_column: str | None
    comment: str | None


@cache
def _own_statement(sql: str, dialect: Dialect) -> Statement:
    return Statement(tokenize(sql, dialect), dialect, "", None)


class Catalog:
    """Reads through one connection. `memory` carries recent answers from call to call."""

    def __init__(self, fetch: Fetch, columns_sql: str, dialect: Dialect, memory: Memory) -> None:
        self._fetch, self._memory = fetch, memory
        self._columns = _own_statement(columns_sql, dialect)

    async def all_columns(self) -> list[Column]:
        return await self._list(None, None)

    async def columns(self, table: Table) -> list[Column]:
        if table not in self._memory.columns:
            found = await self._list(table.schema, table.name)
            # MySQL may also list a table whose name differs only in case.
            found = [column for column in found if column.table == table.name] or found
            if not found:
                raise Rejected(f"There is no table {table.name}. sql.schema lists the tables.")
            self._memory.columns[table] = found
        return self._memory.columns[table]

    async def one_argument_functions(self) -> frozenset[str]:
        if self._memory.functions is None:
            await self._fetch([_ONE_ARGUMENT_FUNCTIONS], rows := Rows())
            self._memory.functions = frozenset(name for (name,) in rows.values)
        return self._memory.functions

    async def _list(self, schema: str | None, table: str | None) -> list[Column]:
        await self._fetch(self._columns.query({"schema": schema, "table": table}), rows := Rows())
        return [Column(*row) for row in rows.values]


class Memory:
    def __init__(self) -> None:
        self.columns: dict[Table, list[Column]] = {}
        self.functions: frozenset[str] | None = None
        self._expires = monotonic() + _FRESH_SECONDS

    def if_fresh(self) -> Memory:
        return self if monotonic() < self._expires else Memory()
