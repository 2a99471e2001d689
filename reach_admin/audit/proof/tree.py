"""Proofs from the stored tree. Whoever receives one checks it, so nothing here needs to be trusted."""

from functools import lru_cache

from reach_admin.audit.proof import bulk, merkle
from reach_admin.audit.proof.models import LOWEST_STORED_HEIGHT
from reach_admin.audit.proof.notes import Checkpoint
from reach_admin.errors import Conflict

UNPROVABLE = "`agent-reach audit verify` finds such damage, but acknowledging it mends no proof."
_BLOCK = 1 << LOWEST_STORED_HEIGHT


class Tree:
    """The tree as it stood at one checkpoint. Neighbouring proofs share most of their hashes."""

    def __init__(self, head: Checkpoint) -> None:
        self.head = head
        self._subtree = lru_cache(4096)(self._compute)
        self._block = lru_cache(16)(self._read_block)

    def inclusion(self, position: int) -> list[bytes]:
        return [self._subtree(*span) for span in merkle.inclusion_spans(position, self.head.size)]

    def consistency(self, old_size: int) -> list[bytes]:
        return [self._subtree(*span) for span in merkle.consistency_spans(old_size, self.head.size)]

    def departure_from(self, earlier: Checkpoint) -> str | None:
        """How it fails to extend an earlier checkpoint, if it does."""
        head = self.head
        if earlier.size <= head.size and merkle.is_consistent(
            earlier.size, earlier.root, head.size, head.root, self.consistency(earlier.size)
        ):
            return None
        if earlier.origin < head.origin:
            return "The ledger was restored from a backup that is older than the checkpoint."
        if earlier.size > head.size:
            return f"The ledger was cut short: it has {head.size} entries, and the checkpoint {earlier.size}."
        return f"The ledger's first {earlier.size} entries are not those that the checkpoint covers."

    def _compute(self, start: int, end: int) -> bytes:
        width = end - start
        if width == 1:
            return self._block(start // _BLOCK)[start]
        if width >= _BLOCK and width.bit_count() == 1:
            query = "SELECT hash FROM reach_node WHERE height = %s AND number = %s"
            for (stored,) in bulk.fetch(query, width.bit_length() - 1, start // width):
                return bytes(stored)
        middle = merkle.split(start, end)
        return merkle.node_hash(self._subtree(start, middle), self._subtree(middle, end))

    def _read_block(self, number: int) -> dict[int, bytes]:
        start, end = number * _BLOCK, min(self.head.size, (number + 1) * _BLOCK)
        query = "SELECT position, hash FROM reach_leaf WHERE position >= %s AND position < %s"
        hashes = dict(bulk.fetch(query, start, end))
        if len(hashes) < end - start:
            raise Conflict(f"The tree has lost a leaf near position {start}. {UNPROVABLE}")
        return hashes
