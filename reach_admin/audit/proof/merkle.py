"""The Merkle tree of RFC 9162, section 2.1, with SHA-256."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

HASH_BYTES = 32
Span = tuple[int, int]
"""The leaves from the first position up to, but without, the second."""
Place = tuple[int, int]
"""A full subtree's height, and its number among those of that height."""
Node = tuple[int, int, bytes]
"""Its place and its hash."""


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\0" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Edge:
    """All that it takes to extend a tree: the hashes of its largest full subtrees, from the left."""

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        self.size = size
        self._peaks = [packed[start : start + HASH_BYTES] for start in range(0, len(packed), HASH_BYTES)]

    def packed(self) -> bytes:
        return b"".join(self._peaks)

    def peaks_from(self, height: int) -> list[bytes]:
        return self._peaks[: (self.size >> height).bit_count()]

    def extend(self, hashes: Sequence[bytes], given: Mapping[Place, bytes] | None = None) -> list[Node]:
        """Adds leaves, and returns the subtrees that they complete, lowest first.

        A subtree whose hash is given takes that, in place of what its leaves make.
        """
        completed: list[Node] = []
        peaks, size = self._peaks, self.size
        for value in hashes:
            size += 1
            height = 0
            while not size >> height & 1:
                height += 1
                value = node_hash(peaks.pop(), value)
                if given:
                    value = given.get((height, (size >> height) - 1), value)
                completed.append((height, (size >> height) - 1, value))
            peaks.append(value)
        self.size = size
        return completed

    def root(self) -> bytes:
        if not self._peaks:
            return sha256().digest()
        value = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            value = node_hash(peak, value)
        return value


def split(start: int, end: int) -> int:
    """The left side takes the largest power of two that leaves something for the right."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def inclusion_spans(position: int, size: int) -> list[Span]:
    """The subtrees whose hashes prove a leaf, from the leaf upwards."""
    spans, start, end = [], 0, size
    while end - start > 1:
        middle = split(start, end)
        spans.append((middle, end) if position < middle else (start, middle))
        start, end = (start, middle) if position < middle else (middle, end)
    return spans[::-1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """The subtrees whose hashes prove that a tree extends an older one, from the bottom upwards."""
    spans, start, end = [], 0, size
    while old_size and end != old_size:
        middle = split(start, end)
        spans.append((middle, end) if old_size <= middle else (start, middle))
        start, end = (start, middle) if old_size <= middle else (middle, end)
    return (spans + [(start, end)] * (start > 0))[::-1]


def is_included(leaf: bytes, position: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    spans = inclusion_spans(position, size)
    if not 0 <= position < size or not _fits(proof, spans):
        return False
    for (start, _), sibling in zip(spans, proof, strict=True):
        leaf = node_hash(leaf, sibling) if start > position else node_hash(sibling, leaf)
    return leaf == root


def is_consistent(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 < old_size <= size:
        return old_size == 0 and not proof and old_root == Edge().root() and (size > 0 or root == old_root)
    spans = consistency_spans(old_size, size)
    if not _fits(proof, spans):
        return False
    steps = list(zip(spans, proof, strict=True))
    # An old tree that is itself a subtree of the new one is left out of the proof.
    old = new = steps.pop(0)[1] if steps and spans[0][1] == old_size else old_root
    for (start, _), sibling in steps:
        if start >= old_size:
            new = node_hash(new, sibling)
        else:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
    return (old, new) == (old_root, root)


def _fits(proof: Sequence[bytes], spans: list[Span]) -> bool:
    return len(proof) == len(spans) and all(len(one) == HASH_BYTES for one in proof)
