"""Walking the tree from its first leaf, and checking each entry against all that vouches for it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from connectors import JsonObject
from reach_admin.audit.proof import bulk, merkle
from reach_admin.audit.proof.findings import Findings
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


class Scan:
    """Each chunk is read by itself, so a long scan holds no lock and keeps nothing from being vacuumed.

    It goes on past damage. Where a leaf is lost or changed, the lowest stored hash above it stands in for its
    block, so that the rest of the tree is still checked against the signed root.
    """

    def __init__(self, findings: Findings) -> None:
        self.edge = merkle.Edge()
        self.erased = self.archived = self.lost_leaves = 0
        self._unsound: set[merkle.Place] = set()
        """The blocks that have a lost or changed leaf."""
        self._findings, self._voucher, self._removals = findings, Voucher(), Removals()
        self._writers: dict[str, tuple[int, int]] = {}
        """Each writer's last running number, and that entry's id."""

    def advance(self, end: int) -> None:
        """Checks the leaves up to `end`."""
        start, hashes = self.edge.size, []
        leaves = {leaf[0]: leaf for leaf in bulk.fetch(_LEAVES, start, end)}
        entries, digests = self._read(sorted(leaf[1] for leaf in leaves.values()))
        for position in range(start, end):
            if (leaf := leaves.get(position)) is None:
                self._lose(position)
            elif row := entries.get(leaf[1]):
                self._check(leaf, row, digests.get(leaf[1]))
            elif self._removals.excuses_entry(position):
                self.archived += 1
            else:
                self._damaged("was removed", leaf, None)
            hashes.append(leaf[2] if leaf else bytes(merkle.HASH_BYTES))
        self._check_nodes(self.edge.extend(hashes, _stored_nodes(list(self._unsound))))

    def makes(self, signed: merkle.Edge) -> bool:
        """The last block has no stored hash until it is full."""
        lowest = LOWEST_STORED_HEIGHT if _block_of(self.edge.size) in self._unsound else 0
        return self.edge.peaks_from(lowest) == signed.peaks_from(lowest)

    def _check(self, leaf: Row, row: Row, digest: bytes | None) -> None:
        (position, entry_id, hashed, tie), stored = leaf, row[1]
        facts = self._voucher.authentic(stored, row[2])
        if facts is None:
            return self._damaged(self._voucher.objection(stored), leaf, row)
        if merkle.leaf_hash(stored) != hashed:
            return self._damaged("is not the entry that was sealed in this place", leaf, row)
        if self._voucher.tie(facts["key"], position, entry_id, hashed) != tie:
            return self._damaged("was moved from the place where it was sealed", leaf, row)
        if row[3:] != (datetime.fromisoformat(facts["at"]), *map(facts.get, _FACTS)):
            problem = f"was changed: its column `{_changed_column(row, facts)}` differs from its facts"
            self._findings.add(problem, _plain(row), entry_id, position)
        if digest is None and self._removals.excuses_body(position):
            self.erased += 1
        elif digest is None:
            self._findings.add("has lost its body, and no erasure was recorded", None, entry_id, position)
        elif digest.hex() != facts["body"]:
            problem = "was changed: its body is not the one that was recorded"
            self._findings.add(problem, digest, entry_id, position)
        return self._check_number(facts, entry_id, position)

    def _lose(self, position: int) -> None:
        self.lost_leaves += 1
        self._unsound.add(_block_of(position))
        self._findings.add(f"The entry at position {position} was removed, with its leaf.", None)

    def _damaged(self, problem: str, leaf: Row, row: Row | None) -> None:
        position, entry_id, hashed, tie = leaf
        keys = self._voucher.key_ids.split()
        if all(self._voucher.tie(key, position, entry_id, hashed) != tie for key in keys):
            self._unsound.add(_block_of(position))
        self._findings.add(problem, (leaf, row and _plain(row)), entry_id, position)

    def _check_number(self, facts: JsonObject, entry_id: int, position: int) -> None:
        writer, number = facts["writer"], facts["n"]
        last, last_id = self._writers.get(writer, (0, 0))
        if number <= last or entry_id <= last_id:
            problem = f"is a copy or out of order: its writer's number {number} comes after number {last}"
            self._findings.add(problem, writer, entry_id, position)
            return
        self._writers[writer] = number, entry_id
        if number > (expected := max(last, self._removals.writers.get(writer, 0)) + 1):
            missing = (
                f"numbers {expected} to {number - 1} were"
                if number > expected + 1
                else f"number {expected} was"
            )
            problem = f"follows a gap: its writer's {missing} removed or changed"
            self._findings.add(problem, (writer, last), entry_id, position)

    def _read(self, ids: list[int]) -> tuple[dict[int, Row], dict[int, bytes]]:
        entries: dict[int, Row] = {}
        digests: dict[int, bytes] = {}
        for run in _runs(ids):
            for row in bulk.fetch(_ENTRIES, *run):
                if entries.setdefault(row[0], row) is not row:
                    both = sorted(ascii(_plain(one)) for one in (row, entries[row[0]]))
                    self._findings.add("was inserted a second time under the same id", both, row[0])
            digests.update(bulk.fetch(_BODIES, *run))
        return entries, digests

    def _check_nodes(self, completed: list[merkle.Node]) -> None:
        nodes = [node for node in completed if node[0] >= LOWEST_STORED_HEIGHT]
        stored = _stored_nodes([node[:2] for node in nodes])
        for height, number, hashed in nodes:
            first, last = number << height, (number + 1 << height) - 1
            found = stored.get((height, number))
            if found != hashed:
                problem = f"The tree's hash of positions {first} to {last} does not match their leaves."
                self._findings.add(problem, (found, hashed))


def _block_of(position: int) -> merkle.Place:
    return LOWEST_STORED_HEIGHT, position >> LOWEST_STORED_HEIGHT


def _stored_nodes(places: list[merkle.Place]) -> dict[merkle.Place, bytes]:
    rows = bulk.fetch(_NODES, [height for height, _ in places], [number for _, number in places])
    return {(height, number): hashed for height, number, hashed in rows}


def as_found(entry_id: int) -> list[Row]:
    return list(map(_plain, bulk.fetch(_ENTRIES, entry_id, entry_id)))


def _plain(row: Row) -> Row:
    """The same in any session's time zone."""
    return *row[:3], row[3].timestamp(), *row[4:]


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
