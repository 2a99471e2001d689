"""Which bodies and entries are meant to be gone. Only an authentic ledger entry can say so."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from connectors import JsonObject
from reach_admin.audit.models import LedgerEntry
from reach_admin.audit.proof.vouching import Voucher

ERASED, EXPIRED, ARCHIVED = "bodies.erased", "bodies.expired", "ledger.archived"


class Positions:
    """A set of leaf positions, kept as ranges that each leave out their end."""

    def __init__(self, ranges: Iterable[Sequence[int]] = ()) -> None:
        self._edges: list[int] = []
        for start, end in ranges:
            self.add(start, end)

    @classmethod
    def of(cls, positions: Iterable[int]) -> Self:
        return cls((position, position + 1) for position in sorted(positions))

    def add(self, start: int, end: int) -> None:
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._edges[low:high] = [start] * (low % 2 == 0) + [end] * (high % 2 == 0)

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._edges, position) % 2 == 1

    def __len__(self) -> int:
        return sum(end - start for start, end in self.ranges())

    def covers(self, start: int, end: int) -> bool:
        return start in self and bisect_right(self._edges, start) == bisect_left(self._edges, end)

    def ranges(self) -> list[tuple[int, int]]:
        return list(zip(self._edges[::2], self._edges[1::2], strict=True))


class Removals:
    def __init__(self) -> None:
        self.erased, self.archived = Positions(), Positions()
        self.writers: dict[str, int] = {}
        """The highest running number of each writer that is in an archive."""
        self.refresh()

    def refresh(self) -> None:
        for facts in recorded():
            self.note(facts)

    def note(self, facts: JsonObject) -> None:
        for name, positions in (("erased", self.erased), ("archived", self.archived)):
            for start, end in facts.get(name, ()):
                positions.add(start, end)
        for writer, number in facts.get("writers", {}).items():
            self.writers[writer] = max(number, self.writers.get(writer, 0))

    def excuses_body(self, position: int) -> bool:
        if position not in self.erased and position not in self.archived:
            self.refresh()  # It may have gone a moment ago.
        return position in self.erased or position in self.archived

    def excuses_entry(self, position: int) -> bool:
        if position not in self.archived:
            self.refresh()
        return position in self.archived


def recorded(*events: str) -> Iterator[JsonObject]:
    """The facts of each authentic entry of these events, or else of each erasure, expiry and archiving."""
    events = events or (ERASED, EXPIRED, ARCHIVED)
    entries = LedgerEntry.objects.filter(call_id=None, event__in=events).order_by("id")
    rows = entries.values_list("id", "facts", "mac")
    voucher, batch = Voucher(), list(rows[:500])
    while batch:
        for _, stored, mac in batch:
            facts = voucher.authentic(stored.encode(), bytes(mac))
            if facts and facts["event"] in events:
                yield facts
        batch = list(rows.filter(id__gt=batch[-1][0])[:500])
