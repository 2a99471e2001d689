"""Finds which tokens of a statement name tables. sqlglot only parses: it writes none of our SQL."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from connectors.errors import InvalidArguments
from connectors.sql.target import Dialect
from connectors.sql.tokens import Token, Tokens, fold, quote

_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
# The parser could take one of these for a table, and the real table for its alias.
_MODIFIERS = ("delayed", "high_priority", "ignore", "lateral", "low_priority", "only", "quick")
_LARGEST_CACHED = 500
_STEPS_PER_TOKEN = 4
_SPARE_STEPS = 10_000
_TOO_INTRICATE = "The SQL is too intricate to check. Simplify it, and give each JOIN an ON clause."
_MASKS = {"string": "'$'", "parameter": "'$'", "number": "1"}


@dataclass(frozen=True)
class Reference:
    """A mention of a table, as positions among the tokens."""

    first: int
    schema: int | None
    name: int
    alias: int | None
    cte: int | None
    """Where the WITH query that it means is named; None for a real table."""


@dataclass(frozen=True)
class Outline:
    verb: str
    """select, insert, upsert, update, delete or merge."""
    references: tuple[Reference, ...]
    target: Reference | None
    """The table that a write changes; None if the statement joins several as its target."""
    aliases: frozenset[int]
    ctes: frozenset[int]
    nested_write: bool


def outline(tokens: Tokens, dialect: Dialect) -> Outline:
    """Statements that differ only in their values share one parse."""
    shape = Tokens(
        Token(token.kind, _MASKS[token.kind], True, token.depth) if token.kind in _MASKS else token
        for token in tokens
    )
    return (_cached_outline if len(shape) <= _LARGEST_CACHED else _outline)(shape, dialect)


def _outline(tokens: Tokens, dialect: Dialect) -> Outline:
    text, positions = _masked(tokens, dialect)
    return _Reader(tokens, dialect, positions).read(_parse(text, len(tokens), dialect))


_cached_outline = lru_cache(maxsize=512)(_outline)


def _masked(tokens: Tokens, dialect: Dialect) -> tuple[str, dict[int, int]]:
    """The statement with nothing in it that sqlglot's own lexer could split differently."""
    pieces, positions, offset = [], {}, 0
    for index, token in enumerate(tokens):
        text = token.text
        if token.kind == "quoted" or (token.name and not (text.isascii() and text.isidentifier())):
            text = quote("name", dialect)
        elif token.kind == "parameter" and tokens.keyword(index - 1) == "in":
            text = f"({text})"
        positions[offset + token.spaced] = index
        pieces.append(" " * token.spaced + text)
        offset += len(pieces[-1])
    return "".join(pieces), positions


@cache
def _parser_class(dialect: Dialect) -> Any:
    base: Any = sqlglot.Dialect.get_or_raise(dialect).parser_class

    class Parser(base):  # type: ignore[misc]
        # Its builders of known functions drop or rewrite arguments, which may hold subqueries.
        FUNCTIONS: dict[str, Any] = {}
        steps_left = 0

        def _advance(self, times: int = 1) -> None:
            # Backtracking takes exponential time on some short statements.
            self.steps_left -= 1
            if self.steps_left < 0:
                raise InvalidArguments(_TOO_INTRICATE)
            super()._advance(times)

    return Parser


def _parse(text: str, size: int, dialect: Dialect) -> exp.Expr:
    grammar = sqlglot.Dialect.get_or_raise(dialect)
    parser = _parser_class(dialect)(dialect=grammar)
    parser.steps_left = _STEPS_PER_TOKEN * size + _SPARE_STEPS
    try:
        tree: exp.Expr = parser.parse(grammar.tokenize(text), text)[0]
    except RecursionError:
        raise InvalidArguments(_TOO_INTRICATE) from None
    except (SqlglotError, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        found = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        near = f" near '{found['start_context'][-30:]}{found['highlight']}'" if found else ""
        raise InvalidArguments(
            f"The SQL has a syntax error{near}, or syntax that cannot be checked."
        ) from None
    return tree


class _Reader:
    def __init__(self, tokens: Tokens, dialect: Dialect, positions: dict[int, int]) -> None:
        self.tokens, self.dialect, self.positions = tokens, dialect, positions
        self._defined: dict[int, dict[str, tuple[int, int]]] = {}

    def read(self, tree: exp.Expr) -> Outline:
        nodes = list(tree.walk())
        self._require_every_query(tree, nodes)
        written = tree.this if isinstance(tree, _WRITES) else None
        if isinstance(written, exp.Schema):
            written = written.this
        references, target = [], None
        for table in nodes:
            if isinstance(table, exp.Table) and self._is_named(table):
                references.append(self._reference(table))
                if table is written and not self._joins_targets(tree, table):
                    target = references[-1]
        named = [node for node in nodes if isinstance(node, exp.TableAlias) and _is_written(node.this)]
        return Outline(
            verb=_verb(tree),
            references=tuple(references),
            target=target,
            aliases=frozenset(self._index(node.this) for node in named),
            ctes=frozenset(self._index(node.this) for node in named if isinstance(node.parent, exp.CTE)),
            nested_write=any(isinstance(node, _WRITES) and node is not tree for node in nodes),
        )

    def _require_every_query(self, tree: exp.Expr, nodes: list[exp.Expr]) -> None:
        """A subquery that the parser passed over would be a table that no rule sees."""
        words = [self.tokens.keyword(index) for index in range(len(self.tokens))]
        selects = [node for node in nodes if isinstance(node, exp.Select) and not _wraps_values(node)]
        if (
            not isinstance(tree, (exp.Query, exp.Values, *_WRITES))
            or "table" in words
            or any(select.args.get("into") for select in selects)
            or words.count("select") != len(selects)
            or _count_from_clauses(self.tokens) != sum(bool(select.args.get("from_")) for select in selects)
            or any(map(_names_table_oddly, nodes))
        ):
            raise InvalidArguments("The SQL cannot be checked. Write each query as a plain SELECT ... FROM.")

    def _joins_targets(self, tree: exp.Expr, table: exp.Table) -> bool:
        joined = table.args.get("joins") or tree.args.get("tables")
        return bool(joined or (self.dialect == "mysql" and tree.args.get("using")))

    def _is_named(self, table: exp.Table) -> bool:
        if table.this is None or isinstance(table.this, exp.Func) or isinstance(table.parent, exp.Lock):
            return False
        if table.arg_key == "indexed":
            return False
        return self.dialect != "mysql" or self.tokens.keyword(self._index(table.this)) != "dual"

    def _reference(self, table: exp.Table) -> Reference:
        *prefix, name = (self._index(part) for part in table.parts)
        if (word := self.tokens.keyword(name)) in _MODIFIERS:
            raise InvalidArguments(f"Leave out {word.upper()}, or quote it if it is the table's name.")
        owner = table.parent.parent if isinstance(table.parent, exp.Schema) else table.parent
        is_target = isinstance(owner, _WRITES) and table.arg_key == "this"
        alias = table.args.get("alias")
        return Reference(
            first=prefix[0] if prefix else name,
            schema=prefix[-1] if prefix else None,
            name=name,
            alias=self._index(alias.this) if alias and alias.this else None,
            cte=None if prefix or is_target else self._cte(table, name),
        )

    def _cte(self, table: exp.Table, name: int) -> int | None:
        node: exp.Expr = table
        while parent := node.parent:
            clause = parent if isinstance(parent, exp.With) else parent.args.get("with_")
            if (
                clause
                and clause is not node
                and (found := self._definitions(clause).get(self._spelling(name)))
            ):
                place, defined = found
                # Inside a WITH clause, a query sees only those before it.
                recursive = clause.args.get("recursive") or self.dialect == "sqlite"
                if clause is not parent or recursive or place < (node.index or 0):
                    return defined
            node = parent
        return None

    def _definitions(self, clause: exp.Expr) -> dict[str, tuple[int, int]]:
        """By name, each query's place in a WITH clause and among the tokens."""
        if id(clause) not in self._defined:
            names = [self._index(cte.args["alias"].this) for cte in clause.expressions]
            self._defined[id(clause)] = {self._spelling(at): (place, at) for place, at in enumerate(names)}
        return self._defined[id(clause)]

    def _spelling(self, index: int) -> str:
        return self.tokens[index].name if self.dialect == "postgres" else fold(self.tokens[index].name)

    def _index(self, identifier: exp.Expr | None) -> int:
        index = self.positions.get(identifier.meta.get("start", -1)) if identifier else None
        if index is None or not self.tokens[index].name:
            raise InvalidArguments(
                "A table's name or alias must be an identifier, not a string or a parameter."
            )
        return index


def _names_table_oddly(node: exp.Expr) -> bool:
    """SQLite reads a table in `x IN name`, and in `FROM lateral name`."""
    if isinstance(node, exp.Lateral):
        return not node.find(exp.Func, exp.Query, exp.Values)
    return isinstance(node, exp.In) and bool(node.args.get("field"))


def _count_from_clauses(tokens: Tokens) -> int:
    count, selecting = 0, set()
    for index, token in enumerate(tokens):
        word = tokens.keyword(index)
        if word == "select":
            selecting.add(token.depth)
        elif word == ")":
            selecting.discard(token.depth + 1)
        elif word == "from" and token.depth in selecting and tokens.keyword(index - 1) != "distinct":
            count += 1
    return count


def _wraps_values(select: exp.Select) -> bool:
    """sqlglot puts a SELECT of its own around a VALUES list in a WITH query or a UNION."""
    source = select.args.get("from_")
    alias = source.this.args.get("alias") if source and isinstance(source.this, exp.Values) else None
    return bool(alias and alias.this and not _is_written(alias.this))


def _is_written(identifier: exp.Expr | None) -> bool:
    return identifier is not None and "start" in identifier.meta


def _verb(tree: exp.Expr) -> str:
    conflict = tree.args.get("conflict")
    if conflict and conflict.expressions:
        return "upsert"
    return tree.key if isinstance(tree, _WRITES) else "select"
