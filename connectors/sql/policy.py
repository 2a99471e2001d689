"""Which statements a connector accepts. The database's read-only transaction and grants stand behind it."""

from contextlib import suppress

from connectors.base import Effect
from connectors.errors import Forbidden, InvalidArguments
from connectors.sql.catalog import Catalog
from connectors.sql.change import parse_change
from connectors.sql.functions import ALLOWED
from connectors.sql.hidden import HiddenColumns
from connectors.sql.outline import outline
from connectors.sql.settings import SqlSettings
from connectors.sql.statement import Statement, Table, table_named
from connectors.sql.target import Target
from connectors.sql.tokens import Tokens, fold, tokenize
from connectors.wildcards import matches_any

_READS = ("select", "with", "values", "(")
_WRITES = ("insert", "update", "delete")
_DECLARED_ONLY = {"postgres": ("merge", "call"), "mysql": ("replace",), "sqlite": ("replace",)}
_INSERT_OPTIONS = ("or", "ignore", "abort", "fail", "rollback", "low_priority", "high_priority")
# These hold statistics, statements and pages, and so values from every other table.
_SYSTEM_TABLES = {
    "postgres": ("pg_*", "information_schema.*"),
    "mysql": ("mysql.*", "information_schema.*", "performance_schema.*", "sys.*"),
    "sqlite": ("sqlite_*", "pragma_*", "dbstat", "temp.*"),
}


class Policy:
    def __init__(self, settings: SqlSettings, target: Target) -> None:
        self.dialect = target.dialect
        schemas = {"postgres": settings.default_schema, "mysql": target.database, "sqlite": "main"}
        self.default_schema = schemas[target.dialect]
        self.hidden = HiddenColumns(settings.hidden_columns, self.default_schema)
        self._tables = [fold(name).removeprefix(f"{fold(self.default_schema)}.") for name in settings.tables]
        self._functions = ALLOWED | {*settings.functions, *map(fold, settings.functions)}

    def table(self, schema: str, name: str) -> Table:
        return table_named(schema, name, self.default_schema)

    def allows(self, table: Table) -> bool:
        if matches_any(_SYSTEM_TABLES[self.dialect], table.canonical):
            return table.canonical in self._tables
        return matches_any(self._tables, table.canonical)

    def require_allowed(self, table: Table) -> None:
        if not self.allows(table):
            raise Forbidden(
                f"The table {table.canonical} is not open to agents. sql.schema lists those that are.",
                table=table.canonical,
            )

    def agent_statement(self, sql: str, effect: Effect) -> Statement:
        tokens = self._tokens(sql, ())
        found = outline(tokens, self.dialect)
        statement = Statement(tokens, self.dialect, self.default_schema, found)
        if found.nested_write or found.verb == "merge":
            raise Forbidden(
                "A statement may not hold a write inside it. Send each write to sql.execute alone."
            )
        if effect == "read" and found.verb != "select":
            raise Forbidden("sql.query only reads. Send INSERT, UPDATE or DELETE to sql.execute.")
        if effect == "write":
            _check_write(statement, found.verb)
        for table in statement.tables.values():
            self.require_allowed(table)
        for name in statement.calls.values():
            if name not in self._functions:
                raise Forbidden(f"The function {name} is not on this connector's allow-list.", function=name)
        self.hidden.refuse_mentions(statement)
        return statement

    def declared_statement(self, sql: str, effect: Effect) -> Statement:
        """An admin wrote it, so it may use any table, function and syntax."""
        tokens, found = self._tokens(sql, _DECLARED_ONLY[self.dialect]), None
        if tokens[0].key not in ("call", "replace"):
            with suppress(InvalidArguments):
                found = outline(tokens, self.dialect)
        writes = tokens[0].key not in _READS or (found and (found.verb != "select" or found.nested_write))
        if writes and effect == "read":
            raise Forbidden("The statement writes, so the operation's effect must be write.")
        return Statement(tokens, self.dialect, self.default_schema, found)

    async def enforce(self, statement: Statement, catalog: Catalog) -> Statement:
        """The checks of an agent's statement that need the catalog. Returns what to send."""
        if self.dialect == "postgres" and statement.dotted_names:
            # PostgreSQL reads x.f as f(x) if x has no column f.
            for name in statement.dotted_names & await catalog.one_argument_functions() - self._functions:
                raise Forbidden(
                    f"After a dot, {name} could call the function of that name, which is not on this "
                    "connector's allow-list. If it is a column, write it without its table.",
                    function=name,
                )
        return await self.hidden.conceal(statement, catalog) if self.hidden.patterns else statement

    def _tokens(self, sql: str, more_verbs: tuple[str, ...]) -> Tokens:
        tokens = tokenize(sql, self.dialect)
        if tokens[0].key not in (*_READS, *_WRITES, *more_verbs):
            raise Forbidden(
                "Only SELECT, INSERT, UPDATE and DELETE statements are accepted, "
                f"and this one starts with {tokens[0].text[:30]}."
            )
        for index in range(len(tokens)):
            if tokens.keyword(index) == "into" and not _follows_write(tokens, index):
                raise Forbidden("SELECT INTO is not accepted.")
        return tokens


def _follows_write(tokens: Tokens, into: int) -> bool:
    verb = into - 1
    while tokens.keyword(verb) in _INSERT_OPTIONS:
        verb -= 1
    return tokens.keyword(verb) in ("insert", "replace", "merge")


def _check_write(statement: Statement, verb: str) -> None:
    if verb == "select":
        raise InvalidArguments("sql.execute takes INSERT, UPDATE or DELETE. Send SELECT to sql.query.")
    if statement.target is None:
        raise InvalidArguments("A write changes one table. Choose its rows with a subquery, not a join.")
    before_table = [token.key for token in statement.tokens[: statement.target.first] if token.depth == 0]
    if before_table[-2:] == ["or", "replace"] or before_table[-3:] == ["or", "replace", "into"]:
        raise Forbidden("OR REPLACE deletes rows unseen. Use ON CONFLICT ... DO UPDATE, or a DELETE.")
    if verb in ("update", "delete"):
        parse_change(statement)
