"""What the rest of the driver needs from one connection, whatever the database."""

import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from connectors.errors import Rejected, Unreachable
from connectors.jsontext import Json

WITHHELD = "Its message is withheld, because it may quote a hidden column."


class Value(NamedTuple):
    value: Json
    type: Literal["inferred", "text", "array"] = "inferred"
    """How PostgreSQL is to take a string or a list."""


type Query = Sequence[str | Value]


class Sink(Protocol):
    """Takes rows as they arrive, so that a large result is never held whole."""

    limit: int | None
    """The most rows worth fetching."""

    def start(self, columns: list[str]) -> None: ...

    def add(self, row: Sequence[Json]) -> bool:
        """Whether more rows are wanted."""


@dataclass(frozen=True)
class SessionOptions:
    schema: str | None = None
    """PostgreSQL's whole search path; None keeps the role's own."""
    discreet: bool = False
    """Whether error messages must not quote stored values."""


class ConnectionLost(Unreachable):
    def __init__(self) -> None:
        super().__init__("The connection to the database was lost. Nothing was changed.")


class Conflict(Unreachable):
    def __init__(self) -> None:
        super().__init__("Another transaction was using the same rows. Nothing was changed; try again.")


class TimedOut(Rejected):
    def __init__(self) -> None:
        super().__init__("The statement ran too long and was stopped. Nothing was changed. Narrow it down.")


class TooLarge(Rejected):
    def __init__(self) -> None:
        super().__init__("One row of the result is too large. Select fewer columns, or parts of them.")


class Session(ABC):
    COLUMNS: ClassVar[str]
    """Lists schema, table, column, type, nullable, in primary key, table and column referred to, and comment,
    for :schema and :table, or for everything if those are null."""
    IDENTITY: ClassVar[str]
    """Gives the server's version, then a warning or null for each risk that it looks for."""

    usable = True
    """False once the connection is broken or in an unknown state."""

    @abstractmethod
    async def read(self, query: Query, sink: Sink, timeout: float) -> None:
        """Run a query in a read-only transaction of its own, and roll that back."""

    @abstractmethod
    async def begin(self, timeout: float, *, isolated: bool) -> None:
        """Start writing. If `isolated`, rows that are read stay as they are, or the write fails."""

    @abstractmethod
    async def run(self, query: Query, sink: Sink) -> int:
        """Run a statement to its end in the open transaction, and count the rows that it matched."""

    @abstractmethod
    async def command(self, sql: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def plain(value: Any) -> Json:
    """Bytes as base64, and the numbers that JSON lacks as text."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
