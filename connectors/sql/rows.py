"""Collects a result up to the caps on rows and size."""

from collections.abc import Callable, Sequence

from connectors.base import Result
from connectors.jsontext import Json, JsonObject, dumps

MAX_BYTES = 8 * 1024 * 1024


class Rows:
    def __init__(self, cap: int | None = None, hides: Callable[[str], bool] | None = None) -> None:
        """Without a cap nothing is cut, which suits only the driver's own queries."""
        self.limit = None if cap is None else cap + 1
        self.columns: list[str] = []
        self.values: list[Sequence[Json]] = []
        self.truncated = False
        self._cap, self._hides, self._size = cap, hides, 0
        self._kept: list[int] | None = None

    def start(self, columns: list[str]) -> None:
        if self._hides:
            self._kept = [index for index, name in enumerate(columns) if not self._hides(name)]
            columns = [columns[index] for index in self._kept]
        self.columns = _distinct(columns)

    def add(self, row: Sequence[Json]) -> bool:
        if self._kept is not None:
            row = [row[index] for index in self._kept]
        if self._cap is not None and not self.truncated:
            self._size += len(dumps(row))
            self.truncated = len(self.values) == self._cap or self._size > MAX_BYTES
        if not self.truncated:
            self.values.append(row)
        return not self.truncated

    def objects(self) -> list[JsonObject]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.values]

    def result(self, row_count: int | None = None) -> Result:
        data = {
            "rows": self.objects(),
            "row_count": len(self.values) if row_count is None else row_count,
            "columns": self.columns,
            "truncated": self.truncated,
        }
        return Result(data, partial=self.truncated)


def _distinct(names: list[str]) -> list[str]:
    """A second `id` becomes `id_2`, so that no value is lost."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    numbers: dict[str, int] = {}
    distinct = []
    for name in names:
        label = name
        while name in numbers and label in taken:
            numbers[name] += 1
            label = f"{name}_{numbers[name]}"
        numbers.setdefault(name, 1)
        taken.add(label)
        distinct.append(label)
    return distinct
