"""A process's one ledger writer. It commits entries, and the changes that go with them, in groups."""

import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import orjson

from connectors.jsontext import Json, JsonObject
from reach_admin.audit.entries import RECORD, Entry, encode
from reach_admin.batching import Batcher
from reach_admin.database import Connection, Link, call_each, is_lost

logger = logging.getLogger(__name__)


class NotCommitted(Exception):
    def __init__(self, *, perhaps_committed: bool) -> None:
        super().__init__("the ledger could not commit")
        self.perhaps_committed = perhaps_committed
        """The connection was lost after the commit was sent."""


@dataclass(slots=True)
class Change:
    """A call to a SQL function from json to json, and the entry, if any, that its answer calls for."""

    function: str
    argument: JsonObject
    entry_for: Callable[[Json], Entry | None]


class Writer:
    def __init__(self) -> None:
        self._link = Link()
        self._batcher: Batcher[Entry | Change, Json] = Batcher(self._commit_batch)
        self._start_numbering()

    async def commit(self, item: Entry | Change) -> Json:
        """Returns once it is durable, with a change's answer. Raises NotCommitted."""
        return await self._batcher.submit(item)

    async def close(self) -> None:
        await self._link.close()

    def _start_numbering(self) -> None:
        self._name = secrets.token_hex(8)
        self._last_number = 0

    async def _commit_batch(self, items: list[Entry | Change]) -> list[Json]:
        self._commit_sent = False
        try:
            async with self._link.use() as connection:
                return await self._write(connection, items)
        except Exception as error:
            # Numbers that may not have been committed would read as removed rows.
            self._start_numbering()
            lost = is_lost(error)
            if not lost and len(items) > 1:
                return [answer for item in items for answer in await self._commit_batch([item])]
            logger.error("The ledger could not commit %d entries: %s", len(items), type(error).__name__)
            if lost:
                self._batcher.fail_waiting(NotCommitted(perhaps_committed=False))
            return [NotCommitted(perhaps_committed=lost and self._commit_sent) for _ in items]

    async def _write(self, connection: Connection, items: list[Entry | Change]) -> list[Json]:
        changes = sorted((item for item in items if isinstance(item, Change)), key=_function)
        entries = [item for item in items if isinstance(item, Entry)]
        answers: dict[int, Json] = {}
        if not changes:
            self._commit_sent = True
            await self._insert(connection, entries)
            return [None] * len(items)
        async with connection.transaction():
            for function, alike in groupby(changes, _function):
                group = list(alike)
                answered = await call_each(connection, function, [change.argument for change in group])
                for change, answer in zip(group, answered, strict=True):
                    answers[id(change)] = answer
                    if entry := change.entry_for(answer):
                        entries.append(entry)
            await self._insert(connection, entries)
            self._commit_sent = True
        return [answers.get(id(item)) for item in items]

    async def _insert(self, connection: Connection, entries: Sequence[Entry]) -> None:
        rows = [encode(entry, self._name, n) for n, entry in enumerate(entries, self._last_number + 1)]
        await connection.execute(RECORD, [orjson.dumps(rows).decode()])
        self._last_number += len(rows)


def _function(change: Change) -> str:
    return change.function
