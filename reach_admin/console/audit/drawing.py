"""The geometry of a waterfall, and two texts side by side."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, zip_longest
from typing import NamedTuple

from reach_admin.audit.waterfall import Span

WAIT_SHARE = 0.15
"""An hour's wait for a person would leave no room for the milliseconds, so each wait is drawn this short."""
MOST_LINES = 3000
MOST_ROWS = 600
CONTEXT = 3


class Bar(NamedTuple):
    span: Span
    left: str
    width: str


class Row(NamedTuple):
    kind: str
    """same, changed, or gap for lines that are left out."""
    before: str | None
    after: str | None


def bars(spans: Sequence[Span]) -> list[Bar]:
    edges = sorted({edge for span in spans for edge in (span.start, span.end)})
    waits = [span for span in spans if span.kind in ("person", "queue")]
    work = [span for span in spans if span.kind not in ("person", "queue", "call")]
    stretches = [
        (end - start, _covered(start, end, waits) and not _covered(start, end, work))
        for start, end in pairwise(edges)
    ]
    longest_wait = max(1.0, sum(length for length, waiting in stretches if not waiting)) * WAIT_SHARE
    drawn_at, reached = dict.fromkeys(edges[:1], 0.0), 0.0
    for edge, (length, waiting) in zip(edges[1:], stretches, strict=True):
        reached += min(length, longest_wait) if waiting else length
        drawn_at[edge] = reached
    scale = 100 / (reached or 1)
    return [
        Bar(
            span,
            f"{drawn_at[span.start] * scale:.2f}",
            f"{(drawn_at[span.end] - drawn_at[span.start]) * scale:.2f}",
        )
        for span in spans
    ]


def totals(spans: Sequence[Span]) -> dict[str, float]:
    """The call's own time by kind."""
    kinds = ("stage", "upstream", "queue", "person")
    return {kind: sum(span.ms for span in spans if span.kind == kind and not span.depth) for kind in kinds}


def side_by_side(before: str, after: str) -> list[Row]:
    old, new = before.splitlines(), after.splitlines()
    rows = list(_rows(old[:MOST_LINES], new[:MOST_LINES]))
    cut = len(rows) > MOST_ROWS or max(len(old), len(new)) > MOST_LINES
    return (
        rows[:MOST_ROWS] + [Row("gap", "The rest is too long to show. An export has all of it.", None)] * cut
    )


def _rows(old: list[str], new: list[str]) -> Iterator[Row]:
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        pairs = zip_longest(old[old_from:old_to], new[new_from:new_to])
        rows = [Row("same" if change == "equal" else "changed", *pair) for pair in pairs]
        if change == "equal" and len(rows) > 10 * CONTEXT:
            rows[CONTEXT:-CONTEXT] = [Row("gap", f"{len(rows) - 2 * CONTEXT:,} lines are the same", None)]
        yield from rows


def _covered(start: float, end: float, spans: Sequence[Span]) -> bool:
    return any(span.start <= start and end <= span.end for span in spans)
