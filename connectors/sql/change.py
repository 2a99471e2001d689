"""Takes an UPDATE or DELETE apart into the clauses from which a preview is built."""

from dataclasses import dataclass
from itertools import pairwise

from connectors.errors import InvalidArguments
from connectors.sql.outline import Reference
from connectors.sql.statement import Statement
from connectors.sql.tokens import Tokens, fold

_CLAUSES = {
    "update": ("set", "from", "where", "returning", "order", "limit"),
    "delete": ("using", "where", "returning", "order", "limit"),
}


@dataclass(frozen=True)
class Change:
    """Each range is a run of the statement's tokens, without the clause's keyword."""

    target: Reference
    deletes: bool
    prelude: range
    """The WITH clause."""
    table: range
    assignments: dict[str, range]
    sources: range
    condition: range
    ending: range
    """ORDER BY and LIMIT, with their keywords."""
    filtered_until: int
    """Where the WHERE clause ends, or would."""


def parse_change(statement: Statement) -> Change:
    tokens, target = statement.tokens, statement.target
    verb = statement.outline.verb if statement.outline else ""
    if target is None or verb not in _CLAUSES:
        raise InvalidArguments("Only an UPDATE or DELETE of one table has a preview.")
    starts = _clause_starts(tokens, target.name + 1, _CLAUSES[verb])
    ends = dict(pairwise([*starts.values(), len(tokens)]))
    bodies = {word: range(start + 1, ends[start]) for word, start in starts.items()}
    nothing = range(0)

    def first_of(*words: str) -> int:
        return min((starts[word] for word in words if word in starts), default=len(tokens))

    return Change(
        target=target,
        deletes=verb == "delete",
        prelude=range(next(i for i, token in enumerate(tokens) if token.depth == 0 and token.key == verb)),
        table=range(target.first - (tokens.keyword(target.first - 1) == "only"), first_of(*starts)),
        assignments=_assignments(statement, bodies["set"]) if "set" in bodies else {},
        sources=bodies.get("from", bodies.get("using", nothing)),
        condition=bodies.get("where", nothing),
        ending=range(first_of("order", "limit"), len(tokens)),
        filtered_until=first_of("returning", "order", "limit"),
    )


def _clause_starts(tokens: Tokens, start: int, expected: tuple[str, ...]) -> dict[str, int]:
    starts = {}
    for index in range(start, len(tokens)):
        word = tokens.keyword(index)
        if tokens[index].depth == 0 and word in expected and tokens.keyword(index - 1) != "distinct":
            starts[word] = index
            expected = expected[expected.index(word) + 1 :]
    return starts


def _assignments(statement: Statement, span: range) -> dict[str, range]:
    tokens = statement.tokens
    commas = [index for index in span if tokens[index].key == "," and tokens[index].depth == 0]
    found: dict[str, range] = {}
    for before, end in pairwise([span.start - 1, *commas, span.stop]):
        qualified = statement.dialect == "mysql" and tokens.at(before + 2).key == "."
        name = before + (3 if qualified else 1)
        if not tokens.at(name).name or tokens.at(name + 1).key != "=":
            raise InvalidArguments("Write each assignment as column = value, so that it can be previewed.")
        value = range(name + 2, end)
        if statement.dialect == "mysql" and any(fold(tokens[index].name) in found for index in value):
            raise InvalidArguments(
                "MySQL would give a later assignment the new value of an earlier one, which a preview "
                "cannot show. Assign each column after the last use of its old value."
            )
        found[tokens[name].name if statement.dialect == "postgres" else fold(tokens[name].name)] = value
    return found
