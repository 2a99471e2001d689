"""What the driver needs of a place that keeps files. Every path is canonical."""

from collections.abc import AsyncGenerator
from typing import NamedTuple, Protocol

from connectors import Probe, Rejected, TargetChanged

ABSENT = "absent"
"""The version of a file that does not exist."""


class Entry(NamedTuple):
    path: str
    """A folder's ends in a slash."""
    size: int | None = None
    modified: str | None = None


class Piece(NamedTuple):
    data: bytes
    size: int
    """Of the whole file."""
    version: str
    """Differs whenever the file's content does."""


class Store(Protocol):
    def walk(self, folder: str, recursive: bool, after: str) -> AsyncGenerator[Entry]:
        """The entries after the path `after`, in order: files alone if recursive, else folders too."""

    async def read(self, path: str, offset: int, length: int) -> Piece | None:
        """None if there is no such file."""

    async def write(self, path: str, data: bytes, expected: str | None) -> None:
        """Replace the whole file at once. With `expected`, raise TargetChanged unless that is its version."""

    async def delete(self, path: str, expected: str | None) -> bool:
        """Whether there was a file to delete."""

    async def probe(self) -> Probe: ...

    async def close(self) -> None: ...


def changed(path: str) -> TargetChanged:
    return TargetChanged(f"The file {path} has changed since it was previewed.")


def not_found(path: str) -> Rejected:
    return Rejected(f"There is no file {path}. Use file.list to see what there is.")
