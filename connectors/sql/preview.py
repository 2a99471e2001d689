"""The rows that an UPDATE or DELETE would change, found with a SELECT, and a write held to those rows."""

import re
from bisect import insort
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from connectors.base import Context
from connectors.errors import Rejected
from connectors.jsontext import Json, JsonObject, as_text, dumps
from connectors.sql.catalog import Column
from connectors.sql.change import Change
from connectors.sql.functions import CHANGING, CLOCK_BY_DEFAULT, REPEATABLE
from connectors.sql.session import Query
from connectors.sql.statement import Statement
from connectors.sql.tokens import fold, quote

SHOWN_ROWS = 50
SHOWN_CHARACTERS = 2000

# With these, two runs over the same data may choose different rows.
_ARBITRARY = {"limit", "fetch", "offset", "over", "distinct", "tablesample", "any_value", "group"}
_ROW_IDENTITY = {
    "postgres": ("encode(sha256(convert_to(ROW({})::text, 'UTF8')), 'hex')", "{}", ", "),
    "mysql": ("sha2(concat_ws(',', {}), 256)", "quote({})", ", "),
    "sqlite": ("hex({})", "quote({})", " || ',' || "),
}


class Preview:
    """Builds the SELECT, and is the sink for its rows. It keeps a few, and a fingerprint of them all."""

    limit: int | None = None

    def __init__(
        self,
        statement: Statement,
        change: Change,
        params: JsonObject,
        columns: list[Column],
        shown: list[Column],
    ) -> None:
        self._statement, self._change, self._params = statement, change, params
        self._columns, self._shown = columns, shown
        self._label = statement.label(change.target)
        self._computed: dict[int, range] = {}
        self._described: dict[int, str] = {}
        self._sort_assignments()
        self._key = [index for index, column in enumerate(shown) if column.in_primary_key] or [0][
            : len(shown)
        ]
        choosing = [*change.prelude, *change.sources, *change.condition, *change.ending]
        self._pins = self._changes_by_itself(choosing) or any(
            statement.tokens[i].key in _ARBITRARY for i in choosing
        )
        self._identities: list[str] = []
        self._sample: list[tuple[Any, bytes, Sequence[Json]]] = []
        self._sum = self.count = 0

    def select(self) -> Query:
        change = self._change
        items: list[Query] = [[self._name(column)] for column in self._shown]
        items += [self._new_value(self._shown[index], span) for index, span in self._computed.items()]
        items.append([self._identity() if self._pins else "''"])
        condition = self._part(change.condition) if change.condition else ["1 = 1"]
        if change.sources:
            condition = ["EXISTS (SELECT 1", *self._joined(), ")"]
        return [
            *self._part(change.prelude),
            " SELECT ",
            *[piece for item in items for piece in (", ", *item)][1:],
            *(" FROM ", *self._part(change.table), " WHERE ", *condition, " ", *self._part(change.ending)),
        ]

    def write(self) -> Query:
        """The statement itself, unable to touch a row that `select` did not find."""
        change = self._change
        if not self._pins:
            return self._statement.query(self._params)
        found = ", ".join(f"'{identity}'" for identity in self._identities) or "NULL"
        pin = f"{self._identity()} IN ({found}) "
        rest = self._part(range(change.filtered_until, len(self._statement.tokens)))
        if not change.condition:
            return [*self._part(range(change.filtered_until)), " WHERE ", pin, *rest]
        return [
            *self._part(range(change.condition.start)),
            " (",
            *self._part(change.condition),
            ") AND ",
            pin,
            *rest,
        ]

    def start(self, columns: list[str]) -> None:
        pass

    def add(self, row: Sequence[Json]) -> bool:
        *values, identity = row
        if self._pins:
            self._identities.append(identity)
        digest = sha256(dumps(values)).digest()
        # A sum, because the rows come in no fixed order.
        self._sum += int.from_bytes(digest)
        self.count += 1
        entry = ([_sortable(values[index]) for index in self._key], digest, values)
        if len(self._sample) < SHOWN_ROWS or entry[:2] < self._sample[-1][:2]:
            insort(self._sample, entry, key=lambda kept: kept[:2])
            del self._sample[SHOWN_ROWS:]
        return True

    def result(self) -> JsonObject:
        names = [column.name for column in self._shown]
        before, after = [], []
        for _, _, row in self._sample:
            values = [shortened(value) for value in row]
            before.append(dict(zip(names, values, strict=False)))
            new = {**dict(zip(self._computed, values[len(names) :], strict=True)), **self._described}
            after.append(before[-1] | {names[index]: value for index, value in new.items()})
        return {
            "table": self._statement.tables[self._change.target].canonical,
            "count": self.count,
            "columns": names,
            "before": before,
            "after": [] if self._change.deletes else after,
            "truncated": self.count > len(before),
            "fingerprint": sha256(f"{self.count} {self._sum}".encode()).hexdigest(),
        }

    def _sort_assignments(self) -> None:
        """A value such as now() would differ in every preview, so the approver sees its expression."""
        tokens, change = self._statement.tokens, self._change
        spelling = str if self._statement.dialect == "postgres" else fold
        existing = {spelling(column.name) for column in self._columns}
        positions = {spelling(column.name): index for index, column in enumerate(self._shown)}
        sources_change = self._changes_by_itself([*change.prelude, *change.sources])
        for name, span in change.assignments.items():
            if name not in existing:
                raise Rejected(f"The table {tokens[change.target.name].name} has no column {name}.")
            if name not in positions:
                continue
            if (
                self._changes_by_itself(span)
                or tokens[span.start].key == "default"
                or (sources_change and any(tokens[index].name for index in span))
            ):
                self._described[positions[name]] = tokens.source(span)
            else:
                self._computed[positions[name]] = span

    def _changes_by_itself(self, span: Sequence[int]) -> bool:
        tokens, calls = self._statement.tokens, self._statement.calls
        for index in span:
            token = tokens[index]
            if index in calls:
                close = index + (3 if calls[index] == "strftime" else 2)
                if calls[index] not in REPEATABLE or (
                    calls[index] in CLOCK_BY_DEFAULT and tokens.at(close).key == ")"
                ):
                    return True
            elif token.key in CHANGING and token.key.startswith(("current_", "local", "utc_")):
                return True
            value = self._params[token.text[1:]] if token.kind == "parameter" else token.text
            if token.kind in ("string", "parameter") and as_text(value).strip("' ").lower() == "now":
                return True
        return False

    def _new_value(self, column: Column, span: range) -> Query:
        value: Query = ["(", *self._part(span), ")"]
        if stored := _stored_type(column, self._statement.dialect):
            value = ["CAST(", *value, f" AS {stored})"]
        # PostgreSQL refuses this if the join offers a row several values, of which UPDATE would take any.
        return ["(SELECT DISTINCT ", *value, *self._joined(), ")"] if self._change.sources else value

    def _joined(self) -> Query:
        condition = [" WHERE ", *self._part(self._change.condition)] if self._change.condition else []
        return [" FROM ", *self._part(self._change.sources), *condition]

    def _identity(self) -> str:
        whole, each, separator = _ROW_IDENTITY[self._statement.dialect]
        key = [column for column in self._columns if column.in_primary_key] or self._columns
        return whole.format(separator.join(each.format(self._name(column)) for column in key))

    def _name(self, column: Column) -> str:
        return f"{self._label}.{quote(column.name, self._statement.dialect)}"

    def _part(self, span: range) -> Query:
        return self._statement.query(self._params, span)


def approved_fingerprint(context: Context) -> str | None:
    """None also if the approver saw the result of a read that the admin chose as the preview."""
    approved = context.approved_preview
    return approved.get("fingerprint") if isinstance(approved, dict) and "before" in approved else None


def _stored_type(column: Column, dialect: str) -> str | None:
    """The cast that rounds a value as storing it would."""
    if dialect == "postgres":
        if column.type == "json":  # It has no equality, which DISTINCT needs.
            return "jsonb"
        # A cast would cut a string that is too long, where the write fails.
        return re.sub(r"^character( varying)?\(\d+\)", "text", column.type)
    decimal = re.match(r"decimal\(\d+,\d+\)", column.type) if dialect == "mysql" else None
    return decimal[0] if decimal else None


def _sortable(value: Json) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("inf"), as_text(value))


def shortened(value: Json) -> Json:
    text = as_text(value)
    return (
        value if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}... ({len(text)} characters)"
    )
