"""The SQL for one vector table. Names come from the settings; everything an agent sends is a value."""

from collections.abc import Iterable, Iterator

from connectors.jsontext import Json, JsonObject, as_text, dumps
from connectors.sql.session import Query, Value
from connectors.sql.tokens import quote
from connectors.vector.builtins import COMPARISONS
from connectors.vector.settings import VectorSettings

# Each metric's distance operator, and a score that is higher for a closer item.
_METRICS = {
    "cosine": ("<=>", "1 - distance"),
    "l2": ("<->", "1 / (1 + distance)"),
    "inner_product": ("<#>", "-distance"),
}


class Queries:
    def __init__(self, settings: VectorSettings) -> None:
        self._table = ".".join(quote(part, "postgres") for part in settings.table.split("."))
        self._vector = quote(settings.vector_column, "postgres")
        self._operator, self._score = _METRICS[settings.metric]
        named = {"id": settings.id_column, "text": settings.text_column, "metadata": settings.metadata_column}
        self.fields = {field: quote(column, "postgres") for field, column in named.items() if column}
        self._shown = ", ".join(f"item.{column} AS {field}" for field, column in self.fields.items())

    def search(self, vector: list[float], top_k: int, conditions: JsonObject, *, exact: bool) -> Query:
        # Adding zero keeps the planner from using an approximate index.
        return [
            f"SELECT {self._score} AS score, {', '.join(self.fields)} FROM (",
            f"SELECT {self._shown}, (item.{self._vector} {self._operator} ",
            Value(vector),
            f"){' + 0' * exact} AS distance FROM {self._table} item WHERE item.{self._vector} IS NOT NULL",
            *(piece for test in self._tests(conditions) for piece in (" AND ", *test)),
            " ORDER BY distance LIMIT ",
            Value(top_k),
            ") nearest WHERE distance <> 'NaN' ORDER BY distance, id",
        ]

    def existing(self, ids: list[Json]) -> Query:
        return [f"SELECT {self._shown} FROM {self._table} item", *self._among(ids), " ORDER BY 1"]

    def delete(self, ids: list[Json]) -> Query:
        return [f"DELETE FROM {self._table} item", *self._among(ids)]

    def upsert(self, items: list[JsonObject]) -> Query:
        key, *others = columns = [*self.fields.values(), self._vector]
        rows = (["(", *_joined(", ", ([value] for value in self._values(item))), ")"] for item in items)
        updates = ", ".join(f"{column} = excluded.{column}" for column in others)
        return [
            f"INSERT INTO {self._table} ({', '.join(columns)}) VALUES ",
            *_joined(", ", rows),
            f" ON CONFLICT ({key}) DO UPDATE SET {updates}",
        ]

    def sample(self) -> Query:
        """Fails if a column is missing or of the wrong type; else gives a stored vector's size, if any."""
        size = f"array_length((item.{self._vector})::real[], 1)"
        distance = f"item.{self._vector} {self._operator} item.{self._vector}"
        return [f"SELECT {size}, {distance}, {self._shown} FROM {self._table} item LIMIT 1"]

    def _values(self, item: JsonObject) -> list[Value]:
        stored = {"id": as_text(item["id"]), "text": item.get("text"), "metadata": item.get("metadata", {})}
        return [*(Value(stored[field]) for field in self.fields), Value(item["vector"])]

    def _among(self, ids: list[Json]) -> Query:
        return [f" WHERE item.{self.fields['id']} = ANY (", Value(ids, "array"), ")"]

    def _tests(self, conditions: JsonObject) -> Iterator[Query]:
        for name, condition in conditions.items():
            for operator, value in (
                condition if isinstance(condition, dict) else {"in": [condition]}
            ).items():
                if operator == "in":
                    yield self._equals_any(name, value)
                elif operator == "ne":
                    yield [*self._equals_any(name, [value]), " IS NOT TRUE"]
                else:
                    field: Query = [f"(item.{self.fields['metadata']}::jsonb -> ", Value(name, "text"), ")"]
                    # jsonb orders values of different types too: every number is above every string.
                    yield [
                        "jsonb_typeof",
                        *field,
                        " = ",
                        Value("string" if isinstance(value, str) else "number"),
                    ]
                    yield [*field, f" {COMPARISONS[operator]} ", Value(dumps(value).decode()), "::jsonb"]

    def _equals_any(self, name: str, values: list[Json]) -> Query:
        """A field that holds a list matches if any of its members does."""
        documents = [{name: form} for value in values for form in (value, [value])]
        return [f"(item.{self.fields['metadata']}::jsonb @> ANY (", Value(documents, "array"), "::jsonb[]))"]


def _joined(separator: str, parts: Iterable[Query]) -> Query:
    return [piece for part in parts for piece in (separator, *part)][1:]
