"""Walking the tree from its first leaf, and checking each entry against all that vouches for it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from connectors import JsonObject
from reach_admin.audit.proof import bulk, merkle
from reach_admin.audit.proof.models import LOWEST_STORED_HEIGHT
from reach_admin.audit.proof.removals import Removals
from reach_admin.audit.proof.vouching import Voucher

CHUNK = 4096
_NEAR = 16
_COLUMNS = ("at", "call_id", "event", "actor", "status", "team", "owner", "connector")
_FACTS = ("call", *_COLUMNS[2:])
_LEAVES = """
    SELECT position, entry_id, hash, tie FROM reach_leaf
    WHERE position >= %s AND position < %s ORDER BY position"""
# A time that Python cannot hold must read as a changed column, not stop the query.
_ENTRIES = """
    SELECT id, convert_to(facts, 'UTF8'), mac, least(greatest(at, '1000-01-01Z'), '9000-01-01Z'),
        call_id::text, event, actor, status, team, owner, connector
    FROM reach_ledger WHERE id BETWEEN %s AND %s"""
# Hashed in the database, so that memory does not depend on the size of bodies.
_BODIES = """
    SELECT entry_id, sha256(convert_to(text, 'UTF8')) FROM reach_ledger_body
    WHERE entry_id BETWEEN %s AND %s"""
_NODES = """
    SELECT height, number, hash FROM unnest(%s::smallint[], %s::bigint[]) AS wanted (height, number),
    LATERAL (SELECT hash FROM reach_node WHERE (height, number) = (wanted.height, wanted.number)
        LIMIT 1) node"""
Row = tuple[Any, ...]


class Tampered(Exception):
    def __init__(self, problem: str, entry_id: int | None = None, position: int | None = None) -> None:
        place = "" if position is None else f" (position {position})"
        super().__init__(problem if entry_id is None else f"Entry {entry_id}{place} {problem}.")
        self.entry_id = entry_id


class Scan:
    """Each chunk is read by itself, so a long scan holds no lock and keeps nothing from being vacuumed."""

    def __init__(self) -> None:
        self.edge = merkle.Edge()
        self.erased = self.archived = 0
        self._voucher, self._removals = Voucher(), Removals()
        self._writers: dict[str, tuple[int, int]] = {}
        """Each writer's last running number, and that entry's id."""

    def advance(self, end: int) -> None:
        """Checks the leaves up to `end`. Raises Tampered at the first that is wrong."""
        start = self.edge.size
        leaves = bulk.fetch(_LEAVES, start, end)
        entries, digests = _read(sorted(leaf[1] for leaf in leaves))
        for expected, (position, entry_id, leaf, tie) in enumerate(leaves, start):
            if position != expected:
                raise Tampered(f"The entry at position {expected} was removed, with its leaf.")
            if row := entries.get(entry_id):
                self._check(position, leaf, tie, row, digests.get(entry_id))
            elif self._removals.excuses_entry(position):
                self.archived += 1
            else:
                raise Tampered("was removed", entry_id, position)
        if len(leaves) < end - start:
            raise Tampered(f"The entry at position {start + len(leaves)} was removed, with its leaf.")
        _check_nodes(self.edge.extend([leaf[2] for leaf in leaves]))

    def _check(self, position: int, leaf: bytes, tie: bytes, row: Row, digest: bytes | None) -> None:
        entry_id, stored = row[0], row[1]
        facts = self._voucher.authentic(stored, row[2])
        if facts is None:
            problem = self._voucher.objection(stored)
        elif merkle.leaf_hash(stored) != leaf:
            problem = "is not the entry that was sealed in this place"
        elif self._voucher.tie(facts["key"], position, entry_id, leaf) != tie:
            problem = "was moved from the place where it was sealed"
        elif row[3:] != (datetime.fromisoformat(facts["at"]), *map(facts.get, _FACTS)):
            problem = f"was changed: its column `{_changed_column(row, facts)}` differs from its facts"
        elif digest is not None and digest.hex() != facts["body"]:
            problem = "was changed: its body is not the one that was recorded"
        elif digest is None and not self._removals.excuses_body(position):
            problem = "has lost its body, and no erasure was recorded"
        else:
            self.erased += digest is None
            return self._check_number(facts, entry_id, position)
        raise Tampered(problem, entry_id, position)

    def _check_number(self, facts: JsonObject, entry_id: int, position: int) -> None:
        writer, number = facts["writer"], facts["n"]
        last, last_id = self._writers.get(writer, (0, 0))
        if number <= last or entry_id <= last_id:
            problem = f"is a copy or out of order: its writer's number {number} comes after number {last}"
            raise Tampered(problem, entry_id, position)
        if number > last + 1 and number > self._removals.writers.get(writer, 0) + 1:
            problem = f"follows a gap: its writer's number {number - 1} was removed or changed before sealing"
            raise Tampered(problem, entry_id, position)
        self._writers[writer] = number, entry_id


def _read(ids: list[int]) -> tuple[dict[int, Row], dict[int, bytes]]:
    entries: dict[int, Row] = {}
    digests: dict[int, bytes] = {}
    for run in _runs(ids):
        for row in bulk.fetch(_ENTRIES, *run):
            if entries.setdefault(row[0], row) is not row:
                raise Tampered("was inserted a second time under the same id", row[0])
        digests.update(bulk.fetch(_BODIES, *run))
    return entries, digests


def _runs(ids: list[int]) -> Iterator[tuple[int, int]]:
    """Ids are sealed nearly in order, so a range or two reads them all, however many partitions there are."""
    first = 0
    for index, entry_id in enumerate(ids, 1):
        if index == len(ids) or ids[index] - entry_id > _NEAR:
            yield ids[first], entry_id
            first = index


def _changed_column(row: Row, facts: JsonObject) -> str:
    recorded = datetime.fromisoformat(facts["at"]), *map(facts.get, _FACTS)
    return next(name for name, now, was in zip(_COLUMNS, row[3:], recorded, strict=True) if now != was)


def _check_nodes(completed: list[merkle.Node]) -> None:
    nodes = [node for node in completed if node[0] >= LOWEST_STORED_HEIGHT]
    stored = set(bulk.fetch(_NODES, [node[0] for node in nodes], [node[1] for node in nodes]))
    for height, number, _ in (node for node in nodes if node not in stored):
        first, last = number << height, (number + 1 << height) - 1
        raise Tampered(f"The tree's hash of positions {first} to {last} does not match their leaves.")
