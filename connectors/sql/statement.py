"""One statement, and the query that it becomes once its parameters have values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from connectors.errors import InvalidArguments
from connectors.jsontext import Json, JsonObject
from connectors.sql.functions import SYNTAX
from connectors.sql.outline import Outline, Reference
from connectors.sql.session import Query, Value
from connectors.sql.target import Dialect
from connectors.sql.tokens import Tokens, fold

MAX_VALUES = 30_000

# PostgreSQL cannot infer the type of an argument to these.
_TAKES_ANY_TYPE = ("concat", "concat_ws", "format", "to_json", "to_jsonb")
_JSON_BUILDERS = ("json_build_", "jsonb_build_")


class Table(NamedTuple):
    schema: str
    name: str
    canonical: str
    """How rules and settings spell it: in lower case, with a schema only if that is not the default one."""


def table_named(schema: str, name: str, default_schema: str) -> Table:
    return Table(schema, name, fold(name if fold(schema) == fold(default_schema) else f"{schema}.{name}"))


@dataclass(frozen=True)
class Statement:
    tokens: Tokens
    dialect: Dialect
    default_schema: str
    outline: Outline | None
    """None for an admin's statement that the parser does not know."""
    edits: Mapping[int, str] = field(default_factory=dict)
    """What to send in place of some tokens."""

    @cached_property
    def tables(self) -> dict[Reference, Table]:
        found = {}
        for mention in self.outline.references if self.outline else ():
            if mention.cte is None:
                schema = self.default_schema if mention.schema is None else self.tokens[mention.schema].name
                found[mention] = table_named(schema, self.tokens[mention.name].name, self.default_schema)
        return found

    @cached_property
    def table_positions(self) -> frozenset[int]:
        """The tokens that name a table, or give it an alias."""
        names = (index for mention in self.tables for index in range(mention.first, mention.name + 1))
        return frozenset(names) | {mention.alias for mention in self.tables if mention.alias}

    @cached_property
    def resources(self) -> tuple[str, ...]:
        return tuple(sorted({f"table:{table.canonical}" for table in self.tables.values()}))

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(token.text[1:] for token in self.tokens if token.kind == "parameter")

    @cached_property
    def calls(self) -> dict[int, str]:
        """The functions that it calls, by position, with their schema if one is written."""
        tokens, found = self.tokens, {}
        not_calls = self.table_positions | (self.outline.aliases if self.outline else set())
        for index, token in enumerate(tokens):
            if token.name and tokens.at(index + 1).key == "(":
                if index in not_calls or tokens.keyword(index) in SYNTAX:
                    continue
                prefix = tokens.at(index - 2).name + "." if tokens.at(index - 1).key == "." else ""
                name = (prefix + token.name).removeprefix("pg_catalog." if self.dialect == "postgres" else "")
                found[index] = name if self.dialect == "postgres" else fold(name)
        return found

    @cached_property
    def dotted_names(self) -> frozenset[str]:
        """What follows a dot, apart from tables."""
        after_dot = {index + 1 for index, token in enumerate(self.tokens) if token.key == "."}
        return frozenset(self.tokens.at(i).name for i in after_dot - self.table_positions - self.calls.keys())

    @property
    def target(self) -> Reference | None:
        return self.outline.target if self.outline else None

    def label(self, mention: Reference) -> str:
        """What the rest of the statement calls a table."""
        return self.tokens[mention.name if mention.alias is None else mention.alias].text

    def query(self, params: JsonObject, span: Sequence[int] | None = None) -> Query:
        """The statement or a part of it, with the values kept apart from the text."""
        query: list[str | Value] = []
        for piece in self._pieces if span is None else self._split(span):
            if isinstance(piece, str):
                query.append(piece)
            else:
                query.extend(self._bind(piece, params[self.tokens[piece].text[1:]]))
        if len(query) > 2 * MAX_VALUES:
            raise InvalidArguments(f"A statement takes at most {MAX_VALUES} values.")
        return query

    @cached_property
    def _pieces(self) -> list[str | int]:
        return list(self._split(range(len(self.tokens))))

    @cached_property
    def _renamed(self) -> dict[int, str]:
        """WITH queries get names that no table has, so a reference taken for one cannot reach a table."""
        if self.outline is None:
            return {}
        renamed = {index: f"reach_with_{index}" for index in self.outline.ctes}
        for mention in self.outline.references:
            if mention.cte is not None:
                alias = f" AS {self.label(mention)}" if mention.alias is None else ""
                renamed[mention.name] = renamed[mention.cte] + alias
        return renamed

    def _split(self, span: Sequence[int]) -> Iterator[str | int]:
        text: list[str] = []
        for index in span:
            token = self.tokens[index]
            if token.kind == "parameter":
                yield "".join(text) + " "
                yield index
                text = [" "]
            elif (edit := self.edits.get(index, self._renamed.get(index))) is not None:
                text.append(f" {edit} ")
            else:
                text.append(" " * token.spaced + token.text)
        yield "".join(text)

    def _bind(self, index: int, value: Json) -> Query:
        before, after = self.tokens.at(index - 1).key, self.tokens.at(index + 1).key
        if before == "in":
            return ["(", *self._members(index, value if isinstance(value, list) else [value]), ")"]
        if not isinstance(value, list):
            return [Value(value, "text" if after == "is" or index in self._untyped else "inferred")]
        opener = self.tokens.at(index - 2).key if (before, after) == ("(", ")") else ""
        if opener == "in":
            return self._members(index, value)
        cast_to_array = after in ("::", "as") and "[" in (t.key for t in self.tokens[index + 3 : index + 5])
        return [Value(value, "array" if opener in ("any", "all") or cast_to_array else "inferred")]

    def _members(self, index: int, values: list[Json]) -> Query:
        if not values:
            raise InvalidArguments(f"The list for {self.tokens[index].text} is empty, and IN needs a value.")
        return [piece for value in values for piece in (", ", Value(value))][1:]

    @cached_property
    def _untyped(self) -> set[int]:
        """Parameters that are a whole argument of a function that takes any type."""
        found, enclosing = set(), {}
        for index, token in enumerate(self.tokens):
            if token.key in ("(", "["):
                enclosing[token.depth + 1] = self.tokens.at(index - 1).key
            elif token.kind == "parameter":
                function = enclosing.get(token.depth, "")
                alone = {self.tokens.at(index - 1).key, self.tokens.at(index + 1).key} <= {"(", ",", ")"}
                if alone and (function in _TAKES_ANY_TYPE or function.startswith(_JSON_BUILDERS)):
                    found.add(index)
        return found
