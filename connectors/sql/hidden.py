"""Keeps hidden columns out of agents' reach.

A table that is read is replaced by a subquery of its visible columns, so the database itself knows no others.
The table that a write changes cannot be replaced: there, every mention of it is checked.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from connectors.errors import Forbidden
from connectors.sql.catalog import Catalog, Column
from connectors.sql.outline import Reference
from connectors.sql.statement import Statement, Table
from connectors.sql.tokens import fold, quote
from connectors.unicode import normalised
from connectors.wildcards import matches, matches_any

# Each is another name for an integer primary key.
_KEY_ALIASES = ("rowid", "oid", "_rowid_", "_rowid")
_ROW_ALIASES = {"postgres": ("excluded", "old", "new"), "mysql": (), "sqlite": ("excluded",)}


def _loosely(name: str) -> str:
    """MySQL may ignore accents as well as case in a column's name."""
    if name.isascii():
        return name.lower()
    letters = normalised("NFKD", name.upper().casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class HiddenColumns:
    def __init__(self, entries: Iterable[str], default_schema: str) -> None:
        self.patterns: dict[str, tuple[str, str]] = {}
        for entry in entries:
            table, _, column = entry.rpartition(".")
            self.patterns[entry] = (
                fold(table or "*").removeprefix(f"{fold(default_schema)}."),
                _loosely(column),
            )

    def of(self, table: Table | None) -> list[str]:
        """Patterns for the hidden columns of one table, or of any."""
        pairs = self.patterns.values()
        return [column for owner, column in pairs if table is None or matches(owner, table.canonical)]

    def hides(self, table: Table | None, column: str) -> bool:
        return matches_any(self.of(table), _loosely(column))

    def visible(self, table: Table, columns: list[Column]) -> list[Column]:
        return [column for column in columns if not self.hides(table, column.name)]

    def refuse_mentions(self, statement: Statement) -> None:
        """Says why, where the database would only say that there is no such column."""
        tokens = statement.tokens
        labels = {fold(tokens[each.alias or each.name].name): t for each, t in statement.tables.items()}
        tables = {table for table in statement.tables.values() if self.of(table)}
        for index, token in enumerate(tokens if tables else ()):
            if not token.name or index in statement.table_positions or index in statement.calls:
                continue
            owner = labels.get(fold(tokens.at(index - 2).name)) if tokens.at(index - 1).key == "." else None
            for table in [owner] if owner else tables:
                # A wildcard could match a keyword, so only the catalog can apply one.
                if _loosely(token.name) in self.of(table):
                    raise _hidden(token.name, table)

    async def conceal(self, statement: Statement, catalog: Catalog) -> Statement:
        edits: dict[int, str] = {}
        for mention, table in statement.tables.items():
            if not self.of(table):
                continue
            columns = await catalog.columns(table)
            visible = self.visible(table, columns)
            if len(visible) == len(columns):
                continue
            if mention is statement.target:
                self._check_target(statement, mention, columns)
            else:
                edits |= _replaced(statement, mention, visible)
        return replace(statement, edits=edits) if edits else statement

    def _check_target(self, statement: Statement, target: Reference, columns: list[Column]) -> None:
        tokens, table = statement.tokens, statement.tables[target]
        visible = {_loosely(column.name) for column in self.visible(table, columns)}
        hidden = {_loosely(column.name) for column in columns} - visible
        if any(column.in_primary_key and _loosely(column.name) in hidden for column in columns):
            hidden.update(_KEY_ALIASES)
        label = _loosely(tokens[target.alias or target.name].name)
        rows = {label, _loosely(table.name), *_ROW_ALIASES[statement.dialect]}
        for index, token in enumerate(tokens):
            if not token.name or index in statement.table_positions:
                continue
            name = _loosely(token.name)
            if name in hidden:
                raise _hidden(token.name, table)
            is_qualifier = tokens.at(index + 1).key == "."
            # PostgreSQL prefers a column to a row of the same name only if the spelling is exact.
            used = tokens.at(index + 2 * is_qualifier).name
            is_column = used in (c.name for c in columns) if statement.dialect == "postgres" else bool(used)
            if (name in rows and not is_column) or (token.key, tokens.at(index + 1).key) == (
                "returning",
                "with",
            ):
                raise Forbidden(
                    f"{table.canonical} has hidden columns, so name its columns, not its whole row."
                )
        if statement.outline and statement.outline.verb in ("insert", "upsert"):
            _require_column_list(statement, target)


def _require_column_list(statement: Statement, target: Reference) -> None:
    tokens, index = statement.tokens, (target.alias or target.name) + 1
    if tokens.at(index).key == "(":
        while tokens.at(index + 1).name and tokens.at(index + 2).key == ",":
            index += 2
        if tokens.at(index + 1).name and tokens.at(index + 2).key == ")":
            return
    raise Forbidden(
        f"{statement.tables[target].canonical} has hidden columns, so list the columns to insert."
    )


def _replaced(statement: Statement, mention: Reference, visible: list[Column]) -> dict[int, str]:
    first = mention.first - (statement.tokens.keyword(mention.first - 1) == "only")
    span = range(first, mention.name + 1)
    # Qualified, because a column dropped a moment ago must not resolve to one of an outer query.
    names = ", ".join(
        f"shown.{quote(c.name, statement.dialect)} AS {quote(c.name, statement.dialect)}" for c in visible
    )
    alias = f" AS {statement.label(mention)}" if mention.alias is None else ""
    subquery = f"(SELECT {names or 'NULL'} FROM {statement.tokens.source(span)} AS shown){alias}"
    return {**dict.fromkeys(span, ""), mention.name: subquery}


def _hidden(column: str, table: Table) -> Forbidden:
    return Forbidden(f"The column {column} of {table.canonical} is hidden. Leave it out.", column=column)
